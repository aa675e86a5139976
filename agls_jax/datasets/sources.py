"""Loads the source and the pile, brings all examples to one shape, and applies `data.labels`."""

import dataclasses
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from agls_jax.config import DataConfig
from agls_jax.datasets import (
    arrays,
    label_tables,
    listing,
    opening,
    outsiders,
    piles,
    pixels,
    relabelling,
    shifted,
    vectors,
)
from agls_jax.datasets.dataset import Dataset, Unreadable
from agls_jax.datasets.decoding import Target
from agls_jax.datasets.embedder import Embedder
from agls_jax.datasets.label_tables import LabelTable
from agls_jax.datasets.listing import Listing
from agls_jax.datasets.named import OFFICIAL
from agls_jax.datasets.pixel_scale import PixelScale
from agls_jax.datasets.reading import Reading
from agls_jax.datasets.unlabeled_images import read_images
from agls_jax.errors import InputError
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.progress import Progress, silent
from agls_jax.wording import count, dimensions, some

_IMAGE_KEYS = ("image_size", "resize", "pixel_scale", "augment")


def load(
    config: DataConfig,
    progress: Progress = silent,
    *,
    rgb: bool = False,
    legacy: bool = False,
    embedder: Embedder | None = None,
) -> Dataset:
    """Reads `config.source`, `config.unlabeled`, `config.labels` and `config.shifted`.

    With `rgb`, grey images get three channels. `legacy` is that of `Reading`. With an `embedder`,
    images become feature vectors.
    """
    if config.unlabeled and not Path(config.unlabeled).expanduser().exists():
        raise InputError(f"data.unlabeled: {config.unlabeled} does not exist.")
    shifted.by_name(config)  # Refuses a bad path before any long wait.
    config = piles.as_meant(config, legacy)
    tables = [label_tables.read(name) for name in config.labels]
    named = OFFICIAL.get(config.source)
    if named and config.image_size is None and not embedder:
        config = dataclasses.replace(config, image_size=named.image_size)
    reading = Reading.of(config, legacy)
    if tables and config.unlabeled and not config.source:
        found = piles.read(Path(config.unlabeled).expanduser(), reading)
        config = dataclasses.replace(config, source=config.unlabeled, unlabeled="")
    else:
        found = opening.open_source(config, reading, tables, progress)
    if isinstance(found, Listing):
        if config.unlabeled and "unlabeled" in found.files:
            del found.files["unlabeled"]
            found.notes.append("data.unlabeled takes the place of the source's unlabelled images.")
        size = (config.image_size, config.image_size) if config.image_size else None
        target = Target(size, 3 if rgb else None, config.resize)
        found = listing.decode(found, target, config.dir, progress, embedder)
    if named and (sizes := (len(found.train), len(found.test or ()))) != named.sizes:
        found = found.noting(
            f"This copy of {config.source} has {sizes[0]:,} train and {sizes[1]:,} test images; "
            f"the official one has {named.sizes[0]:,} and {named.sizes[1]:,}."
        )
    dataset = _finish(found, config, reading, rgb, progress, embedder)
    return _add_labelled(dataset, config, tables, reading, progress, embedder)


def from_arrays(
    images: ArrayLike,
    labels: ArrayLike,
    unlabeled: ArrayLike | None,
    config: DataConfig,
    *,
    rgb: bool = False,
    legacy: bool = False,
    embedder: Embedder | None = None,
) -> Dataset:
    """Makes a data set of the user's arrays, which are checked as those of an .npz file are."""
    kind = "features" if vectors.are_vectors(images) else "images"
    given = {f"train_{kind}": images, "train_labels": labels, f"unlabeled_{kind}": unlabeled}
    reading, tables = Reading.of(config, legacy), list(map(label_tables.read, config.labels))
    dataset = _finish(arrays.build(given, "", reading), config, reading, rgb, silent, embedder)
    config = dataclasses.replace(config, source="")
    return _add_labelled(dataset, config, tables, reading, silent, embedder)


def array_scale(dataset: Dataset) -> PixelScale:
    """How the train images were read, if they were an array."""
    return dataset.scale if isinstance(dataset, arrays.ArrayDataset) else PixelScale()


def _add_labelled(
    dataset: Dataset,
    config: DataConfig,
    tables: list[LabelTable],
    reading: Reading,
    progress: Progress,
    embedder: Embedder | None,
) -> Dataset:
    """Applies `data.labels`, and then reads `data.shifted` by the classes that result.

    It comes after decoding, so that no label has a say in what the caches hold.
    """
    reading, reported = reading.following(array_scale(dataset)), len(dataset.unreadable)
    embedder = embedder if dataset.backbone else None
    if tables:
        dataset = arrays.with_row_names(dataset, config.source)
        joined = outsiders.add(dataset, tables, config.resize, reading, progress, embedder)
        added = len(joined.train) - len(dataset.train)
        dataset = relabelling.apply(joined, tables, outsiders=added)
    dataset = shifted.add(dataset, config, reading, progress, embedder)
    return dataset.noting(*_unreadable_notes(dataset.unreadable[reported:], config))


def _finish(
    dataset: Dataset,
    config: DataConfig,
    reading: Reading,
    rgb: bool,
    progress: Progress,
    embedder: Embedder | None,
) -> Dataset:
    from_file = isinstance(dataset, arrays.ArrayDataset) and dataset.file
    if from_file and (embedder or dataset.train.holds_vectors):
        dataset = arrays.with_row_names(dataset, config.source)
    if dataset.train.holds_vectors:
        return _finish_vectors(dataset, config, reading, progress)
    if not embedder:
        dataset = _reshape(dataset, config, rgb)
    scale = array_scale(dataset)
    others = (config.unlabeled, *config.shifted)
    has_array = scale.stated or any(path.lower().endswith((".npy", ".npz")) for path in others)
    if config.pixel_scale and not has_array:
        dataset = dataset.noting(
            "data.pixel_scale was not used: it is the scale of your own arrays."
        )
    if config.unlabeled:
        dataset = _add_unlabeled(dataset, config, reading.following(scale), progress, embedder)
    if embedder:
        _unreadable_notes(dataset.unreadable, config)  # Refuses these before the long wait.
        dataset = _embed(dataset, config, embedder)
    return dataset.noting(*_unreadable_notes(dataset.unreadable, config))


def _unreadable_notes(files: tuple[Unreadable, ...], config: DataConfig) -> list[str]:
    if not files:
        return []
    number, names = count(len(files), "image"), listing.describe(files, 5)
    if not config.skip_unreadable:
        raise InputError(
            f"Cannot read {number}: {names}. Mend or remove such files, or set "
            "data.skip_unreadable=True; `agls check` lists them all."
        )
    return [f"Left out {number} that cannot be read: {names}."]


def _finish_vectors(
    dataset: Dataset, config: DataConfig, reading: Reading, progress: Progress
) -> Dataset:
    if config.unlabeled:
        dataset = _add_unlabeled(dataset, config, reading, progress, None)
    changed = (key for key in _IMAGE_KEYS if getattr(config, key) != getattr(DataConfig, key))
    if unused := [f"data.{key}" for key in changed]:
        dataset = dataset.noting(f"Not used, since the data are feature vectors: {some(unused)}.")
    vectors.statistics([dataset.train])  # Refuses train vectors that are all the same.
    seen = [split for split in (dataset.train, dataset.unlabeled) if split is not None]
    return dataset.noting(*vectors.statistics(seen).notes())


def _embed(dataset: Dataset, config: DataConfig, embedder: Embedder) -> Dataset:
    images = {name: split for name, split in dataset.parts().items() if not split.holds_vectors}
    results = dict(zip(images, embedder.embed(images), strict=True))
    listing.require_some(results["train"].split, results["train"].unreadable, config.source)
    parts: dict[str, Any] = {name: each.split or None for name, each in results.items()}
    failed = (file for each in results.values() for file in each.unreadable)
    spec, width, _ = embedder.extractor
    how = "cropped to its central square and resized" if spec.resize == "crop" else "stretched"
    notes = [
        f"Each image was {how} to {spec.side}x{spec.side} (data.image_size, data.resize), and "
        f"{spec.name} made {width:,} features of it."
    ]
    if config.augment:
        notes.append("data.augment has no effect: a frozen backbone sees each image once.")
    if dataset.train.array.dtype == object:
        notes += listing.darkness_notes(results["train"].brightest)
    unreadable = (*dataset.unreadable, *failed)
    return dataclasses.replace(dataset, **parts, unreadable=unreadable, backbone=spec).noting(
        *notes
    )


def _reshape(dataset: Dataset, config: DataConfig, rgb: bool) -> Dataset:
    height, width, channels = dataset.train.shape
    shape = (config.image_size or height, config.image_size or width, 3 if rgb else channels)
    parts: dict[str, Any] = {}
    notes = []
    for name, split in dataset.parts().items():
        fitted = pixels.fit_images(split.array, shape, config.resize, f"The {name} set")
        parts[name] = dataclasses.replace(split, array=fitted)
        if split.shape != dataset.train.shape:
            notes.append(
                f"The {name} images are {dimensions(split.shape)}, unlike the train images; they "
                f"were brought to {dimensions(shape)}."
            )
    return dataclasses.replace(dataset, **parts).noting(*notes)


def _add_unlabeled(
    dataset: Dataset,
    config: DataConfig,
    reading: Reading,
    progress: Progress,
    embedder: Embedder | None,
) -> Dataset:
    inputs = read_images(
        config.unlabeled,
        shape=(embedder.extractor.width,) if embedder else dataset.train.shape,
        resize=config.resize,
        class_names=dataset.class_names,
        data_dir=config.dir,
        reading=reading,
        progress=progress,
        embedder=embedder,
    )
    split = inputs.split
    if split.labels is not None and UNLABELLED in split.labels:
        split = dataclasses.replace(split, labels=None)
    unreadable = dataset.unreadable + inputs.unreadable
    dataset = dataclasses.replace(dataset, unlabeled=split, unreadable=unreadable)
    return dataset.noting(*inputs.notes, *inputs.warnings)
