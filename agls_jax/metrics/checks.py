"""Checks of the arrays that users pass in, each with a message that names the cause."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.errors import InputError

UNLABELLED = -1
# Probabilities printed to two decimals, or kept in bfloat16, miss a sum of 1 by about this much.
_ROUNDING = 0.05


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Returns a non-empty real NumPy array, in the dtype it came in where NumPy has that."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "OV":  # Python objects, and bfloat16.
            array = array.astype(np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be real numbers, not {array.dtype}")
    if array.size == 0:
        raise InputError(f"{name} is empty")
    return array


def as_stack(scores: Any, name: str) -> Any:
    """Gives `[examples, classes]` a member axis. Reads no value, so it can be traced."""
    if scores.ndim not in (2, 3) or scores.shape[-1] < 2:
        raise InputError(
            f"{name} must be [examples, classes] or [members, examples, classes] with two or more "
            f"classes, not {tuple(scores.shape)}; give a binary model a column for each class"
        )
    return scores[None] if scores.ndim == 2 else scores


def _refuse_rows(bad: np.ndarray, problem: str) -> None:
    if bad.any():
        raise InputError(f"{problem} (first at example {np.argwhere(bad)[0][-1]}, counting from 0)")


def as_logits(logits: ArrayLike) -> np.ndarray:
    """Returns `[members, examples, classes]`. A logit of -inf rules a class out."""
    stack = as_stack(as_numbers(logits, "logits"), "logits")
    _refuse_rows(~np.isfinite(stack.max(-1)), "logits hold NaN, +inf or a whole row of -inf")
    return stack


def as_probs(probs: ArrayLike) -> np.ndarray:
    """Returns `[members, examples, classes]`, never renormalised."""
    stack = as_stack(as_numbers(probs, "probs"), "probs")
    totals = stack.sum(-1, dtype=np.float64)
    _refuse_rows(~np.isfinite(totals), "probs hold NaN or infinity")
    _refuse_rows(stack.min(-1) < 0, "probs hold a negative value: are they logits?")
    _refuse_rows(abs(totals - 1) > _ROUNDING, "probs do not sum to 1: are they logits or percent?")
    return stack


def as_vector(values: ArrayLike, name: str, length: int | None = None) -> np.ndarray:
    """Returns `[examples]` in float64, without NaN. A column counts as a vector."""
    vector = as_numbers(values, name).astype(np.float64, copy=False)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise InputError(f"{name} must hold one value an example, not shape {vector.shape}")
    if length is not None and len(vector) != length:
        raise InputError(f"{name} has {len(vector):,} values for {length:,} examples")
    _refuse_rows(np.isnan(vector), f"{name} holds NaN")
    return vector


def as_fractions(values: ArrayLike, name: str, length: int | None = None) -> np.ndarray:
    """Returns `[examples]` from 0 to 1; rounding may leave a value a hair above 1."""
    vector = as_vector(values, name, length)
    _refuse_rows((vector < 0) | (vector > 1 + _ROUNDING), f"{name} must lie between 0 and 1")
    return vector


def as_correct(correct: ArrayLike, length: int | None = None) -> np.ndarray:
    """Returns `[examples]` booleans."""
    vector = as_vector(correct, "correct", length)
    _refuse_rows((vector != 0) & (vector != 1), "correct must be true or false: pass pred == label")
    return vector == 1


def as_labels(labels: ArrayLike, examples: int, classes: int) -> np.ndarray:
    """Returns `[examples]` class indices, from indices or one-hot rows; -1 is unlabelled."""
    array = as_numbers(labels, "labels")
    if array.ndim == 2 and array.shape[1] == classes > 1:
        ones = (array == 1).sum(-1)
        _refuse_rows((ones != 1) | ((array != 0).sum(-1) != 1), "labels are not one-hot")
        array = array.argmax(-1)
    vector = as_vector(array, "labels", examples)
    _refuse_rows(vector != np.round(vector), "labels must be whole numbers")
    if vector.min() >= 1 and vector.max() == classes:
        raise InputError(f"labels run from 1 to {classes}, but classes count from 0: subtract 1")
    _refuse_rows(
        (vector < UNLABELLED) | (vector >= classes),
        f"labels must be classes from 0 to {classes - 1}, or -1 for unlabelled",
    )
    return vector.astype(np.int64)


def check_fraction(value: float, name: str) -> None:
    """Refuses a risk, coverage or level that is not strictly between 0 and 1."""
    if not 0 < value < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1 (5% is 0.05), not {value:g}")
