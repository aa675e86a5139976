"""Data sets given as arrays: in memory, or in an .npz file."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agls_jax.datasets import labels, limits, pixels
from agls_jax.datasets.dataset import PARTS, Dataset, Split
from agls_jax.errors import InputError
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


def build(arrays: Mapping[str, Any], origin: str = "") -> Dataset:
    """Checks and converts arrays that have the names of `KEYS`. `origin` starts each message."""
    images, vectors, notes = {}, {}, []
    for part in PARTS:
        given = arrays.get(f"{part}_images")
        if given is None or (part != "train" and getattr(given, "size", None) == 0):
            continue
        images[part], converted = pixels.as_images(given, f"{origin}{part}_images")
        notes += converted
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
    return Dataset.of(parts, class_names, notes)


def read_npz(path: Path) -> Dataset:
    """Reads a data set from an .npz file."""
    with open_npz(path) as (archive, keys):
        for needed in ("train_images", "train_labels"):
            if needed not in keys:
                raise InputError(
                    f"{path} has no {needed}; it holds {some(archive.files, 8) or 'nothing'}. "
                    "Save it with np.savez(path, train_images=..., train_labels=...)."
                )
        arrays = {name: archive[key] for name, key in keys.items()}
        unused = [key for key in archive.files if key not in keys.values()]
    dataset = build(arrays, f"{path}: ")
    return dataset.noting(f"{path}: {some(unused)} not used.") if unused else dataset


@contextlib.contextmanager
def open_npz(path: Path) -> Iterator[tuple[np.lib.npyio.NpzFile, dict[str, str]]]:
    """Yields the archive, and its key for each name of `KEYS` that it has."""
    with numpy_errors(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        assert archive.zip is not None
        limits.require_memory(sum(info.file_size for info in archive.zip.infolist()), str(path))
        stored = {key.lower(): key for key in archive.files}
        keys = {
            name: stored[spelling]
            for name, spellings in KEYS.items()
            for spelling in reversed(spellings)
            if spelling in stored
        }
        yield archive, keys


@contextlib.contextmanager
def numpy_errors(path: Path) -> Iterator[None]:
    """Turns a failure to read a NumPy file into a message."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if "object" in str(error).lower():
            raise InputError(
                f"{path} holds pickled Python objects, which are not safe to load. Save images as "
                "one uint8 array, and names with np.array(names, dtype=str)."
            ) from None
        raise InputError(
            f"{path} cannot be read as a NumPy file ({str(error).split('. ')[0]}). If it is cut "
            "off or of another format, copy or save it again."
        ) from None
