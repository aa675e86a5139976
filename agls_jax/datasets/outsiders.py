"""Reads the examples that `data.labels` names outside the source and the pile."""

import collections
import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agls_jax.datasets import image_files
from agls_jax.datasets.dataset import Dataset, Split
from agls_jax.datasets.embedder import Embedder
from agls_jax.datasets.label_tables import Entry, LabelTable
from agls_jax.datasets.list_paths import path_key
from agls_jax.datasets.path_index import PathIndex, holder_of
from agls_jax.datasets.reading import Reading
from agls_jax.datasets.unlabeled_images import UnlabeledImages, read_files, read_images
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.progress import Progress
from agls_jax.wording import count

_CONTAINERS = (".npy", ".npz", ".zip")


def add(
    dataset: Dataset,
    tables: Sequence[LabelTable],
    resize: str,
    reading: Reading,
    progress: Progress,
    embedder: Embedder | None,
) -> Dataset:
    """Appends to `train`, with no labels yet, the examples of `tables` that `dataset` lacks."""
    shape = dataset.train.shape
    files, inside = _locate(PathIndex.of(dataset), tables)
    batches = []
    for path, entries in inside.items():
        whole = read_images(
            path, shape=shape, resize=resize, reading=reading, progress=progress, embedder=embedder
        )
        batches.append(UnlabeledImages(whole.split.take(_named(entries, whole.split)), (), ()))
    if files and (embedder or not dataset.train.holds_vectors):
        decoded = read_files(files, shape, resize, progress, embedder)
        batches.append(UnlabeledImages(decoded.split, tuple(decoded.unreadable), ()))
    if embedder:
        batches = [b.embedded(embedder, Path("data.labels")) if b.split else b for b in batches]
    unreadable = [file for batch in batches for file in batch.unreadable]
    dataset = dataclasses.replace(dataset, unreadable=(*dataset.unreadable, *unreadable))
    if not (splits := [batch.split for batch in batches if len(batch.split)]):
        return dataset
    blank = (dataclasses.replace(split, labels=None) for split in splits)
    train = functools.reduce(Split.joined, map(_with_labels, (dataset.train, *blank)))
    added = count(sum(map(len, splits)), train.noun)
    return dataclasses.replace(dataset, train=train).noting(
        f"data.labels brings in {added} from outside the source and the pile, such as "
        f"{np.asarray(train.paths)[-1]}."
    )


def _locate(
    index: PathIndex, tables: Sequence[LabelTable]
) -> tuple[list[image_files.ImageFile], dict[Path, list[tuple[Entry, Path]]]]:
    """The image files that `index` lacks, and by array or archive, the entries that it lacks."""
    files, inside = {}, collections.defaultdict(list)
    for table in tables:
        home = table.path.parent
        for entry in (each for each in table.entries if not index.look_up(each, home)):
            path = os.path.expanduser(path_key(entry.path))
            holder = holder_of(path) or holder_of(os.path.join(home, path))
            if holder and holder.suffix.lower() in _CONTAINERS:
                inside[holder].append((entry, home))
            elif holder and image_files.has_image_suffix(holder.name):
                files[os.path.realpath(holder)] = image_files.on_disk(str(holder))
    return list(files.values()), inside


def _named(entries: list[tuple[Entry, Path]], split: Split) -> np.ndarray:
    index = PathIndex([np.asarray(split.paths).tolist()])
    return np.unique([row for each in entries for row in index.look_up(*each)]).astype(int)


def _with_labels(split: Split) -> Split:
    blank = np.full(len(split), UNLABELLED, np.int32)
    return dataclasses.replace(split, labels=blank if split.labels is None else split.labels)
