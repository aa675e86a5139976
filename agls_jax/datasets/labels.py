"""Turns labels, as users store them, into indices and class names."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.datasets.conversion import to_numpy
from agls_jax.errors import InputError, suggest
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.wording import some


class NoLabelsError(InputError):
    """A source has no labels of its own. With `data.labels`, it may still serve as a pile."""


def clean_name(name: object) -> str:
    """A class name in one spelling: macOS stores accents decomposed, and HDF5 gives bytes."""
    text = name.decode(errors="backslashreplace") if isinstance(name, bytes) else str(name)
    return unicodedata.normalize("NFC", text).strip()


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key under which "2" comes before "10"."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], name


def as_vector(labels: ArrayLike, length: int, name: str, noun: str = "image") -> np.ndarray:
    """Returns `[length]` int64 or strings from integers, floats, a column, one-hot rows or text."""
    ragged = f"has rows of different lengths; give each {noun} exactly one class."
    values = to_numpy(labels, name, ragged)
    if values.dtype.kind == "O":
        values = to_numpy(values.tolist(), name, ragged)
    if values.ndim == 2 and values.shape in ((length, 1), (1, length)):
        values = values.reshape(length)
    if values.ndim == 0 or len(values) != length:
        raise InputError(f"{name} has shape {values.shape}, but there are {length:,} {noun}s.")
    if values.ndim == 1 and values.dtype.kind in "US":
        return np.array([clean_name(value) for value in values.tolist()])
    if values.ndim > 2 or values.dtype.kind not in "buif":
        raise InputError(f"{name} must hold one class number or class name for each {noun}.")
    if values.ndim == 2:
        one_hot = np.isin(values, (0, 1)).all(axis=1) & (values.sum(axis=1) == 1)
        _require(one_hot, values, name, f"is not one-hot; give each {noun} exactly one class")
        return values.argmax(axis=1)
    if values.dtype.kind == "f":
        whole = np.isfinite(values) & (values == np.round(values))
        _require(whole, values, name, f"is not a whole number; give each {noun} a class")
    return values.astype(np.int64)


def _require(valid: np.ndarray, values: np.ndarray, name: str, problem: str) -> None:
    if not valid.all():
        row = int(valid.argmin())
        shown = np.array2string(np.asarray(values[row]), threshold=6, max_line_width=200)
        raise InputError(f"{name}, row {row}: {shown} {problem}.")


def encode(
    vectors: Mapping[str, np.ndarray],
    class_names: Iterable[object] | None = None,
    noun: str = "image",
) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """Gives every vector of labels the same classes.

    Args:
      vectors: results of `as_vector`, the train set's first, by the name to use in a message.
      class_names: the classes in order, if the source states them.
      noun: what a message calls an example.

    Returns:
      The indices for each vector, and the class names. Integers stay as they are, unless they are
      so sparse that they must be codes; then they become names, as text does.
    """
    names = None if class_names is None else tuple(map(clean_name, class_names))
    if names is not None and len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise InputError(f"class_names repeats {some(repeated)}; give each class its own name.")
    for name, values in vectors.items():
        present = values != "" if values.dtype.kind == "U" else values >= 0
        fix = f"is not a class; give {noun}s that have no label as unlabelled {noun}s"
        _require(present, values, name, fix)
    if all(values.dtype.kind != "U" for values in vectors.values()):
        seen = np.unique(np.concatenate(list(vectors.values())))
        if names is None and 2 * len(seen) > seen[-1]:
            names = tuple(map(str, range(seen[-1] + 1)))
    if names is None:
        train = next(iter(vectors.values()))
        names = tuple(sorted(map(str, np.unique(train)), key=natural_order))
        vectors = {name: values.astype(str) for name, values in vectors.items()}
    return [_indices(values, names, name) for name, values in vectors.items()], names


def _indices(values: np.ndarray, class_names: tuple[str, ...], name: str) -> np.ndarray:
    if values.dtype.kind != "U":
        classes = len(class_names)
        from_one = values.min() >= 1 and values.max() == classes
        fix = "they seem to count from 1, so subtract 1" if from_one else "name every class"
        _require(values < classes, values, name, f"is beyond the {classes} class names; {fix}")
        return values
    indices = look_up(values, class_names)
    if (indices == UNLABELLED).any():
        stranger = str(values[indices.argmin()])
        hint = suggest(stranger, class_names) if len(class_names) <= 20 else "check its spelling."
        raise InputError(f"{name} has the class '{stranger}', which the train set lacks; {hint}")
    return indices


def look_up(names: Iterable[str], class_names: Sequence[str]) -> np.ndarray:
    """The index of each name, or `UNLABELLED`."""
    index = {name: i for i, name in enumerate(class_names)}
    return np.array([index.get(name, UNLABELLED) for name in names], np.int32)


def look_up_in_any_case(names: Iterable[str], class_names: Sequence[str]) -> np.ndarray:
    """As `look_up`, for labels from elsewhere. Case counts only if it tells two classes apart."""
    folded = [name.casefold() for name in class_names]
    if len(set(folded)) < len(folded):
        return look_up(names, class_names)
    return look_up((name.casefold() for name in names), folded)
