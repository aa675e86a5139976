"""Finds what `data.source` names and brings all of its images to one shape."""

import dataclasses
from pathlib import Path

from numpy.typing import ArrayLike

from agls_jax.config import DataConfig
from agls_jax.data import arrays, digits, pixels
from agls_jax.data.dataset import Dataset
from agls_jax.data.wording import dimensions
from agls_jax.errors import InputError
from agls_jax.progress import Progress, silent


def load(config: DataConfig, progress: Progress = silent, *, rgb: bool = False) -> Dataset:
    """Reads `config.source`. With `rgb`, grey images get three channels."""
    if config.source == "digits":
        return _reshape(digits.read(), config, rgb)
    path = Path(config.source).expanduser()
    if not path.exists():
        raise InputError(f"data.source: {path} does not exist.")
    return _reshape(arrays.read_npz(path), config, rgb)


def from_arrays(
    images: ArrayLike,
    labels: ArrayLike,
    unlabeled: ArrayLike | None,
    config: DataConfig,
    *,
    rgb: bool = False,
) -> Dataset:
    """Makes a data set of the user's arrays, which are checked as those of an .npz file are."""
    given = {"train_images": images, "train_labels": labels, "unlabeled_images": unlabeled}
    return _reshape(arrays.build(given), config, rgb)


def _reshape(dataset: Dataset, config: DataConfig, rgb: bool) -> Dataset:
    height, width, channels = dataset.train.shape
    shape = (config.image_size or height, config.image_size or width, 3 if rgb else channels)
    for name, split in dataset.parts().items():
        if split.shape == shape:
            continue
        fitted = pixels.fit_images(split.pixels, shape, config.resize, f"The {name} set")
        dataset = dataclasses.replace(dataset, **{name: dataclasses.replace(split, pixels=fitted)})
        if split.shape != (height, width, channels):
            dataset = dataset.noting(
                f"The {name} images are {dimensions(split.shape)}, unlike the train images; they "
                f"were converted to {dimensions(shape)}."
            )
    return dataset
