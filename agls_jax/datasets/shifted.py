"""Reads `data.shifted`: further labelled test sets, whose labels never reach a model."""

import dataclasses
from pathlib import Path

from agls_jax.config import DataConfig
from agls_jax.datasets.dataset import Dataset
from agls_jax.datasets.embedder import Embedder
from agls_jax.datasets.reading import Reading
from agls_jax.datasets.unlabeled_images import read_images
from agls_jax.errors import InputError
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.progress import Progress
from agls_jax.wording import count, some


def by_name(config: DataConfig) -> dict[str, Path]:
    """The sets' paths, by a file's stem or a folder's name."""
    found: dict[str, Path] = {}
    for given in config.shifted:
        path = Path(given).expanduser()
        if not path.exists():
            raise InputError(f"data.shifted: {given} does not exist.")
        name = path.stem if path.is_file() else path.name.strip(".") or path.resolve().name
        if name in found:
            raise InputError(
                f"data.shifted: {found[name]} and {path} would both be reported as '{name}'. "
                "Rename one, or give a link to it that has another name."
            )
        found[name] = path
    return found


def add(
    dataset: Dataset,
    config: DataConfig,
    reading: Reading,
    progress: Progress,
    embedder: Embedder | None,
) -> Dataset:
    """Brings each set to the shape and the classes of `dataset`, whose vectors `embedder` made."""
    for name, path in by_name(config).items():
        read = read_images(
            path,
            shape=dataset.train.shape,
            resize=config.resize,
            class_names=dataset.class_names,
            data_dir=config.dir,
            reading=reading,
            progress=progress,
            embedder=embedder,
            labelled=True,
        )
        if read.split.labels is None:
            raise InputError(
                f"data.shifted: nothing in {path} is labelled with one of the run's classes "
                f"({some(list(dataset.class_names))}). Give class folders, a list of path,label, "
                "or an .npz with test_images and test_labels."
            )
        known, notes = read.split.labels != UNLABELLED, [*read.notes, *read.warnings]
        read = dataclasses.replace(read, split=read.split.take(known))
        read = read.embedded(embedder, path) if embedder else read
        note = f"The shifted set {name} has {count(len(read.split), read.split.noun)}"
        if unknown := int((~known).sum()):
            note += f", without {unknown:,} that have none of the run's classes"
        dataset = dataclasses.replace(
            dataset,
            shifted=dataset.shifted | {name: read.split},
            unreadable=dataset.unreadable + read.unreadable,
        ).noting(*notes, f"{note}.")
    return dataset
