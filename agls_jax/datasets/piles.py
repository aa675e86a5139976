"""Opens a pile in the train set's place, where all labels come from `data.labels`."""

import dataclasses
from pathlib import Path

from agls_jax.config import DataConfig
from agls_jax.datasets import (
    arrays,
    image_files,
    label_tables,
    list_columns,
    list_tables,
    manifests,
    pixels,
    vectors,
)
from agls_jax.datasets.dataset import Dataset, Split
from agls_jax.datasets.listing import Listing
from agls_jax.datasets.path_index import ARRAY_ROW
from agls_jax.datasets.reading import Reading
from agls_jax.errors import InputError
from agls_jax.files.numpy_files import open_npy


def as_meant(config: DataConfig, legacy: bool) -> DataConfig:
    """Moves a source that only labels the pile to `labels`; drops a pile that is the source."""
    if not legacy and _labels_a_pile(config):
        pile, labels = config.unlabeled or config.source, (config.source, *config.labels)
        config = dataclasses.replace(config, source="", unlabeled=pile, labels=labels)
    if config.labels and config.source and _path(config.source) == _path(config.unlabeled):
        return dataclasses.replace(config, unlabeled="")
    return config


def _path(name: str) -> Path | None:
    return Path(name).expanduser().resolve() if name else None


def _labels_a_pile(config: DataConfig) -> bool:
    """Whether the source is a list of `agls suggest`, or names rows of an array or an archive."""
    path = Path(config.source).expanduser()
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or not path.is_file():
        return False
    table = list_tables.read(path, Reading.of(config), need_labels=True)
    column = list_columns.path_column(table)
    cell = table.row(0)[next(iter(table.find(["path"])), column or 0)].replace("\\", "/")
    in_archive = ".zip/" in cell.lower() and not (
        Path(cell).exists() or (path.parent / cell).exists()
    )
    if not (in_archive or ARRAY_ROW.fullmatch(cell)):
        return any(label_tables.has_purpose(table))
    if not config.unlabeled:
        raise InputError(
            f"{path} only labels examples, such as {cell}. Give the file that holds them as "
            "data.unlabeled, and this list as data.labels."
        )
    return True


def read(path: Path, reading: Reading) -> Dataset | Listing:
    """Reads any input of `data.unlabeled`. All of it is `train`, with no labels or classes."""
    if image_files.is_tree(path):
        tree = image_files.search(path)
        return Listing(path, notes=tree.notes(), files={"train": tree.images})
    if path.name.lower().endswith(manifests.SUFFIXES):
        files = manifests.read(path, reading, need_labels=False).files
        return Listing(path, files={"train": files})
    if path.suffix.lower() not in (".npy", ".npz"):
        raise InputError(f"{path} is no pile: give a folder, a .zip, a list, an .npy or an .npz.")
    if path.suffix.lower() == ".npy":
        array, name, part, kind = open_npy(path).load(mapped=True), str(path), "", ""
    else:
        stored, keys = arrays.open_npz(path)
        part, kind, key = arrays.choose_part(path, list(stored), keys, ("images", "features"))
        array, name, part = stored[key].load(), f"{path}: {key}", part * ("train_labels" in keys)
    if kind == "features" or vectors.are_vectors(array):
        examples = vectors.as_vectors(array, name)
        return Dataset(Split.from_arrays(examples, paths=arrays.row_names(path, part, len(array))))
    converted = pixels.as_images(array, name, reading.scale)
    paths = arrays.row_names(path, part, len(converted.images))
    return arrays.ArrayDataset(
        Split.from_arrays(converted.images, paths=paths),
        notes=(*converted.notes, *converted.warnings),
        scale=converted.scale,
    )
