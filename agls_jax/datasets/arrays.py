"""Data sets given as arrays: in memory, or in an .npz file."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agls_jax.datasets import labels, limits, pixels, vectors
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
    "train_features": ("train_features", "features", "train_embeddings", "embeddings"),
    "test_features": ("test_features", "test_embeddings"),
    "validation_features": ("validation_features", "val_features", "val_embeddings"),
    "unlabeled_features": ("unlabeled_features", "unlabelled_features", "unlabeled_embeddings"),
    "class_names": ("class_names", "classes"),
}


@dataclasses.dataclass(frozen=True)
class ArrayDataset(Dataset):
    """A data set that was given as arrays.

    Attributes:
      scale: on which the train images were read.
      origins: the given part that each part is; a test set without labels becomes `unlabeled`.
      file: the .npz that held them, if any.
    """

    scale: PixelScale = dataclasses.field(default_factory=PixelScale)
    origins: dict[str, str] = dataclasses.field(default_factory=dict)
    file: Path | None = None


def build(
    arrays: Mapping[str, Any], origin: str = "", reading: Reading | None = None
) -> ArrayDataset:
    """Checks and converts arrays that have the names of `KEYS`. `origin` starts each message."""
    examples: dict[str, np.ndarray] = {}
    given_labels, notes, reading, scale = {}, [], reading or Reading(), PixelScale()
    kind, noun = ("features", "vector") if "train_features" in arrays else ("images", "image")
    for part in PARTS:
        given: Any = arrays.get(f"{part}_{kind}")
        if part != "train" and (given is None or getattr(given, "size", None) == 0):
            continue
        if kind == "features":
            width = examples["train"].shape[1] if examples else None
            examples[part] = vectors.as_vectors(given, f"{origin}{part}_features", width)
        else:
            converted = pixels.as_images(given, f"{origin}{part}_images", reading.scale)
            examples[part] = converted.images
            notes += converted.notes + converted.warnings
            if part == "train":
                scale, reading = converted.scale, reading.following(converted.scale)
        if part != "unlabeled" and (key := f"{part}_labels") in arrays:
            size = len(examples[part])
            given_labels[part] = labels.as_vector(arrays[key], size, f"{origin}{key}", noun)
    class_names = arrays.get("class_names")
    indices, class_names = labels.encode(
        {f"{origin}{part}_labels": values for part, values in given_labels.items()},
        None if class_names is None else np.ravel(class_names).tolist(),
        noun,
    )
    parts: dict[str, Any] = {
        part: Split.from_arrays(examples[part], values)
        for part, values in zip(given_labels, indices, strict=True)
    }
    origins = {part: part for part in parts}
    for part in ("unlabeled", "test", "validation"):
        if part in examples and part not in given_labels:
            use = "are not used" if "unlabeled" in parts else f"are taken as unlabelled {noun}s"
            parts.setdefault("unlabeled", Split.from_arrays(examples[part]))
            origins.setdefault("unlabeled", part)
            if part != "unlabeled":
                notes.append(f"{origin}{part}_{kind} have no labels, so they {use}.")
    return ArrayDataset(
        **parts,
        class_names=class_names,
        notes=tuple(notes),
        scale=scale,
        origins=origins,
    )


def read_npz(path: Path, reading: Reading) -> ArrayDataset:
    """Reads a data set from an .npz file."""
    stored, keys = open_npz(path)
    kind = "features" if "train_features" in keys and "train_images" not in keys else "images"
    other = "_images" if kind == "features" else "_features"
    if kind == "features" and (images := [keys[name] for name in keys if name.endswith(other)]):
        raise InputError(
            f"{path} has feature vectors to train on, but also {some(images)}. Save images or "
            "vectors throughout."
        )
    keys = {name: key for name, key in keys.items() if not name.endswith(other)}
    for needed in (f"train_{kind}", "train_labels"):
        if needed not in keys:
            raise labels.NoLabelsError(
                f"{path} has no {needed}; it holds {some(list(stored), 8) or 'nothing'}. "
                "Save it with np.savez(path, train_images=..., train_labels=...), or with "
                "train_features for vectors."
            )
    arrays = {name: stored[key].load() for name, key in keys.items()}
    unused = [key for key in stored if key not in keys.values()]
    dataset = dataclasses.replace(build(arrays, f"{path}: ", reading), file=path)
    return dataset.noting(f"{path}: {some(unused)} not used.") if unused else dataset


def with_row_names(dataset: Dataset, source: str) -> Dataset:
    """The same, with a path for each example that has none. `fit`'s arrays have no `source`."""
    own = dataset if isinstance(dataset, ArrayDataset) else ArrayDataset(dataset.train)
    parts: dict[str, Any] = {
        part: dataclasses.replace(
            split, paths=row_names(own.file or source, own.origins.get(part, part), len(split))
        )
        for part, split in dataset.parts().items()
        if split.paths is None
    }
    return dataclasses.replace(dataset, **parts)


def row_names(path: Path | str, part: str, rows: int) -> np.ndarray:
    """Such as `data.npz:train[17]`; with no `part`, `pile.npy[17]`; with no `path`, `train[17]`."""
    prefix = ":".join(filter(None, (str(path), part)))
    return np.array([f"{prefix}[{row}]" for row in range(rows)], object)


def open_npz(path: Path) -> tuple[dict[str, numpy_files.StoredArray], dict[str, str]]:
    """Returns the arrays, not yet loaded, and the key for each name of `KEYS` that it has."""
    stored = numpy_files.open_npz(path)
    limits.require_memory(sum(array.nbytes for array in stored.values()), str(path))
    lower = {key.lower(): key for key in stored}
    found = {name: [lower[key] for key in keys if key in lower] for name, keys in KEYS.items()}
    chosen = {name: keys[0] for name, keys in found.items() if keys}
    for part in PARTS:
        # A key such as x_train does not say what it holds.
        key = chosen.get(f"{part}_images", "images")
        flat = "images" not in key.lower() and len(stored[key].shape) == 2
        if flat and stored[key].dtype.kind == "f":
            chosen.setdefault(f"{part}_features", chosen.pop(f"{part}_images"))
    return stored, chosen


def choose_part(
    path: Path,
    stored: list[str],
    keys: dict[str, str],
    kinds: Sequence[str],
    labelled: bool = False,
) -> tuple[str, str, str]:
    """Returns the part of an .npz to read, which of `kinds` it is, and its key."""
    parts = ["unlabeled", "test", "train", "validation"]
    if labelled:
        parts = ["test", "validation", "train", "unlabeled"]
        parts.sort(key=lambda part: f"{part}_labels" not in keys)
    for kind, part in itertools.product(kinds, parts):
        if f"{part}_{kind}" in keys:
            return part, kind, keys[f"{part}_{kind}"]
    if len(stored) == 1:
        return "", "", stored[0]
    kind = kinds[0]
    raise InputError(
        f"{path} has no unlabeled_{kind}, test_{kind} or {kind}, which the model takes; it holds "
        f"{some(stored, 8) or 'nothing'}."
    )
