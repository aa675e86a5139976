"""Finds what `data.source` names, and reads its arrays or lists its files."""

from collections.abc import Sequence
from pathlib import Path

from agls_jax.config import DataConfig
from agls_jax.datasets import (
    arrays,
    folders,
    image_files,
    manifests,
    official,
    piles,
    tfds,
)
from agls_jax.datasets.dataset import Dataset
from agls_jax.datasets.label_spelling import label_key
from agls_jax.datasets.label_tables import Entry, LabelTable
from agls_jax.datasets.labels import NoLabelsError
from agls_jax.datasets.listing import Listing
from agls_jax.datasets.named import OFFICIAL, read_digits
from agls_jax.datasets.reading import Reading
from agls_jax.errors import InputError, suggest
from agls_jax.progress import Progress
from agls_jax.wording import some


def open_source(
    config: DataConfig, reading: Reading, tables: Sequence[LabelTable], progress: Progress
) -> Dataset | Listing:
    """Opens `data.source`. With `tables` of labels, one without classes is opened as a pile."""
    source, root = config.source, Path(config.dir).expanduser()
    if source == "digits":
        return read_digits()
    if named := OFFICIAL.get(source):
        official.clear_abandoned(root)
        if not named.is_present(root) and (builder := tfds.find(named.tfds_name, root)):
            return tfds.read(builder, with_unlabeled=False)
        return named.read(root, progress)
    if source.startswith("tfds:"):
        name = source.removeprefix("tfds:")
        builder = tfds.find(name, root) or tfds.prepare(name, root, progress)
        return tfds.read(builder, with_unlabeled=True)
    path = Path(source).expanduser()
    try:
        found = _open_path(source, config.unlabeled, reading)
    except NoLabelsError:
        if not tables:
            raise
        return piles.read(path, reading)
    entries = [entry for table in tables for entry in table.entries]
    if config.unlabeled or not isinstance(found, Listing) or not _shares_no_class(found, entries):
        return found
    classes = sorted(set(map(str, found.labels.get("train", ()))))
    if len(classes) < 2 or all(entry.picked for entry in entries):
        return piles.read(path, reading)
    found.notes.append(
        f"data.labels names none of the source's classes ({some(classes)}). If those are no "
        f"classes, give {source} as data.unlabeled, with no data.source."
    )
    return found


def _shares_no_class(found: Listing, entries: Sequence[Entry]) -> bool:
    """Whether the entries name several classes and none of the folders, which may be dates."""
    own = {label_key(str(label)) for label in found.labels.get("train", ())}
    given = {label_key(label) for label in {entry.label for entry in entries}}
    return len(found.files) == 1 and len(given) > 1 and own.isdisjoint(given)


def _open_path(source: str, unlabeled: str, reading: Reading) -> Dataset | Listing:
    path = Path(source).expanduser()
    kinds = (
        "a folder of class folders, a .zip of one, a list of paths and labels "
        "(.csv, .parquet or .jsonl), or an .npz of images or of train_features"
    )
    if not source:
        raise InputError(f"data.source is not set. Give --config.data.source=PATH: {kinds}.")
    if not path.exists():
        bare = path.name == source and not path.suffix
        hint = f", and no data set has that name; {suggest(source, ['digits', *OFFICIAL])}"
        raise InputError(f"data.source: {source} does not exist{hint if bare else '.'}")
    if image_files.is_tree(path):
        return folders.read(path, reading, Path(unlabeled).expanduser() if unlabeled else None)
    if path.name.lower().endswith(manifests.SUFFIXES):
        return manifests.read(path, reading, need_labels=True).listing(path)
    if path.suffix.lower() == ".npz":
        return arrays.read_npz(path, reading)
    raise NoLabelsError(f"data.source: cannot train on {source}. Give {kinds}.")
