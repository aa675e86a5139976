"""Data sets given as arrays: in memory, or in an .npz file."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agls_jax.datasets import labels, limits, pixels
from agls_jax.datasets.dataset import PARTS, Dataset, Split
from agls_jax.datasets.pixel_scale import PixelScale
from agls_jax.datasets.reading import Reading
from agls_jax.errors import InputError
from agls_jax.files import numpy_files
from agls_jax.wording import some

# Our keys first, then those of Keras and MedMNIST files. Case does not matter.
KEYS = {
    "train_images": ("train_images", "x_train", "train_x", "images", "x"),
    "train_labels": ("train_labels", "y_train", "train_y", "labels", "y"),
    "test_images": ("test_images", "x_test", "test_x"),
    "test_labels": ("test_labels", "y_test", "test_y"),
    "validation_images": ("validation_images", "val_images", "x_val"),
    "validation_labels": ("validation_labels", "val_labels", "y_val"),
    "unlabeled_images": ("unlabeled_images", "unlabelled_images"),
    "unlabeled_labels": ("unlabeled_labels", "unlabelled_labels"),
    "class_names": ("class_names", "classes"),
}


@dataclasses.dataclass(frozen=True)
class ArrayDataset(Dataset):
    """A data set that was given as arrays, with the scale on which its train images were read."""

    scale: PixelScale = dataclasses.field(default_factory=PixelScale)


def build(
    arrays: Mapping[str, Any], origin: str = "", reading: Reading | None = None
) -> ArrayDataset:
    """Checks and converts arrays that have the names of `KEYS`. `origin` starts each message."""
    images, vectors, notes, reading = {}, {}, [], reading or Reading()
    for part in PARTS:
        given: Any = arrays.get(f"{part}_images")
        if part != "train" and (given is None or getattr(given, "size", None) == 0):
            continue
        converted = pixels.as_images(given, f"{origin}{part}_images", reading.scale)
        images[part] = converted.images
        notes += converted.notes + converted.warnings
        if part == "train":
            scale, reading = converted.scale, reading.following(converted.scale)
        if part != "unlabeled" and f"{part}_labels" in arrays:
            name = f"{origin}{part}_labels"
            vectors[part] = labels.as_vector(arrays[f"{part}_labels"], len(images[part]), name)
    class_names = arrays.get("class_names")
    indices, class_names = labels.encode(
        {f"{origin}{part}_labels": values for part, values in vectors.items()},
        None if class_names is None else np.ravel(class_names).tolist(),
    )
    parts = {
        part: Split.from_arrays(images[part], values)
        for part, values in zip(vectors, indices, strict=True)
    }
    for part in ("unlabeled", "test", "validation"):
        if part in images and part not in vectors:
            use = "are not used" if "unlabeled" in parts else "are taken as unlabelled images"
            parts.setdefault("unlabeled", Split.from_arrays(images[part]))
            if part != "unlabeled":
                notes.append(f"{origin}{part}_images have no labels, so they {use}.")
    return ArrayDataset(
        **parts, class_names=class_names, notes=tuple(notes), unreadable=(), scale=scale
    )


def read_npz(path: Path, reading: Reading) -> ArrayDataset:
    """Reads a data set from an .npz file."""
    stored, keys = open_npz(path)
    for needed in ("train_images", "train_labels"):
        if needed not in keys:
            raise InputError(
                f"{path} has no {needed}; it holds {some(list(stored), 8) or 'nothing'}. "
                "Save it with np.savez(path, train_images=..., train_labels=...)."
            )
    arrays = {name: stored[key].load() for name, key in keys.items()}
    unused = [key for key in stored if key not in keys.values()]
    dataset = build(arrays, f"{path}: ", reading)
    return dataset.noting(f"{path}: {some(unused)} not used.") if unused else dataset


def open_npz(path: Path) -> tuple[dict[str, numpy_files.StoredArray], dict[str, str]]:
    """Returns the arrays, not yet loaded, and the key for each name of `KEYS` that it has."""
    stored = numpy_files.open_npz(path)
    limits.require_memory(sum(array.nbytes for array in stored.values()), str(path))
    lower = {key.lower(): key for key in stored}
    found = {name: [lower[key] for key in keys if key in lower] for name, keys in KEYS.items()}
    return stored, {name: keys[0] for name, keys in found.items() if keys}
