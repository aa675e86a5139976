"""Tells scores from predicted classes, and puts their axes in the order members, examples."""

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files.table_layout import name_key
from agls_jax.predictions import class_indices, outcomes
from agls_jax.predictions.known_names import CONFIDENCE, kind_of, says_predicted
from agls_jax.predictions.raw import RawLabels, RawPredictions, is_text, is_whole


def arrange(file: RawPredictions, rows: int | None, stated: str | None) -> None:
    """Leaves `scores` as `[members, examples, classes]`, or `predicted` as `[members, examples]`.

    Args:
      file: a file as it was loaded. A single column of scores keeps a last axis of one.
      rows: the number of examples, if labels or ids tell.
      stated: the kind of score that the user named.
    """
    values = file.scores
    assert values is not None
    if not values.size or not values.ndim:
        raise InputError(f"{file.path} holds no predictions: its array has shape {values.shape}")
    while values.ndim > 1 and values.shape[-1] == 1 and (values.ndim > 2 or rows != 1):
        values = values[..., 0]
    top1 = file.kind == "top1" or (file.predicted is not None and _is_top1(file, values))
    if (
        file.correct
        and _has_outcomes(file, file.correct, values)
        and (top1 or file.predicted is None)
    ):
        outcomes.to_top1(file, file.correct, _numbers(file, values))
    elif file.predicted is not None and top1:
        file.kind, file.scores = "top1", None
        file.confidence = _examples_last(file, _numbers(file, values), rows)
        file.predicted = _examples_last(file, file.predicted.reshape(values.shape), rows)
    elif file.kind == "classes" or _holds_classes(file, values, rows, stated):
        file.kind, file.scores = "classes", None
        file.predicted = _examples_last(file, values, rows)
        if file.columns and len(file.columns) > 1:
            file.member_names, file.class_names = file.columns, None
    else:
        file.predicted = None
        file.scores = _as_stack(file, _numbers(file, values), rows, stated)


def _numbers(file: RawPredictions, values: np.ndarray) -> np.ndarray:
    if is_text(values):
        raise InputError(f"{file.path} has text such as '{values.flat[0]}' in place of scores")
    single = values.dtype.kind == "f" and values.dtype.itemsize <= 4
    return values.astype(np.float32 if single else np.float64, copy=False)


def _has_outcomes(file: RawPredictions, correct: RawLabels, values: np.ndarray) -> bool:
    """Whether `values` are confidences that only `correct`, and no labels, can be checked by."""
    if file.labels or correct.values.shape != values.shape:
        return False
    return not says_predicted(file.title) and kind_of(file.title) != "logits"


def _is_top1(file: RawPredictions, values: np.ndarray) -> bool:
    """Whether the number beside each predicted class is its confidence, not class 1's score."""
    assert file.predicted is not None
    if file.predicted.size != values.size:
        return False
    predicted = class_indices.as_numbers(file.predicted.reshape(values.shape))
    found = np.unique(predicted).tolist()
    signed = set(found) == {-1, 1}
    if is_text(values) or len(found) > 2:
        return True
    if not (is_text(predicted) or set(found) <= {0, 1} or signed or set(found) == {1, 2}):
        return True
    if file.labels and class_indices.count_of(file.labels) > 2:
        return True
    if name_key(file.title) in CONFIDENCE and (values.size < 20 or len(found) == 1):
        return True  # There is too little to doubt the name.
    if is_text(predicted):
        found.sort(key=lambda name: values[predicted == name].mean())
    low, high = values[predicted == found[0]], values[predicted != found[0]]
    least_high = high.min() if high.size else np.inf
    if low.max() > least_high or values.min() >= 0.5:
        return True
    if len(found) == 2 and set(found) != {0, 1}:
        file.class_names = class_indices.as_names(found)
    file.note("the predicted class follows from the score, so the score is that of class 1")
    even = 0 if values.min() < 0 else 0.5 if values.max() <= 1 else 50
    if low.max() > even or least_high < even:
        file.warn(f"the predictions use another threshold than {even}, which these figures use")
    return False


def _holds_classes(
    file: RawPredictions, values: np.ndarray, rows: int | None, stated: str | None
) -> bool:
    if is_text(values):
        return values.ndim <= 2
    if stated or kind_of(file.title) or values.ndim > 2 or not is_whole(values):
        return False
    if values.ndim == 1 or name_key(file.title) == "predicted":
        return not (values < -1).any()
    if (values < 0).any() or (values.max() == 1 and (values.sum(1) == 1).all()):
        return False
    integers = values.dtype.kind != "f"
    members = values if _is_wide(file, values, rows) else values.T
    if integers and members is values:
        return True
    agreement, chance = class_indices.agreement(members[0], members[-1])
    if agreement > chance or agreement == 1:
        return True
    as_scores = name_key(file.title).startswith(("score", "output"))
    if integers and file.columns and len(values) < 30 and np.ptp(values.sum(1)) and not as_scores:
        return True  # A few rows cannot show that the members agree.
    if integers and values.shape[1] > 2 and not as_scores:
        raise InputError(
            f"{file.path} holds whole numbers that are not the same examples' predicted classes: "
            "if they are scores pass --scores=logits; of top-k classes, save only the first"
        )
    return False


def _is_wide(file: RawPredictions, values: np.ndarray, rows: int | None) -> bool:
    """Whether a two-dimensional array has its examples along the second axis."""
    if file.is_table and len(values) > 1:
        return rows == values.shape[1] != len(values)
    if rows in values.shape:
        return rows == values.shape[1]
    return values.shape[1] >= len(values)


def _examples_last(file: RawPredictions, values: np.ndarray, rows: int | None) -> np.ndarray:
    if values.ndim == 1:
        return values[None]
    if values.ndim > 2:
        raise InputError(f"{file.path} has shape {values.shape}: save [members, examples]")
    return values if _is_wide(file, values, rows) else values.T


def _as_stack(
    file: RawPredictions, values: np.ndarray, rows: int | None, stated: str | None
) -> np.ndarray:
    if values.ndim == 1:
        binary = file.labels and class_indices.count_of(file.labels) <= 2 and values.min() < 0.5
        if name_key(file.title) in CONFIDENCE and not stated and not binary:
            raise InputError(
                f"{file.path} has '{file.title}' but no predicted class: add a column "
                "'prediction' (or 'correct', in place of the labels), name one with "
                "--scores-key=CLASS,CONFIDENCE, or pass --scores=probs if it is the probability "
                "of class 1"
            )
        return values[None, :, None]
    if values.ndim == 2:
        if rows in (None, values.shape[1]) and rows != len(values) and _sums_down(values):
            file.note("the array is [classes, examples], and was transposed")
            file.lines = None
            return values.T[None]
        return values[None]
    if values.ndim > 3:
        raise InputError(
            f"{file.path} has shape {values.shape}: save [examples, classes] or "
            "[members, examples, classes]"
        )
    return _members_first(file, values, rows)


def _sums_down(values: np.ndarray) -> bool:
    """Whether the columns are probabilities and the rows are not."""
    down, across = values[:, :100].sum(0), values[:100].sum(1)
    return np.allclose(down, 1, atol=1e-3) and not np.allclose(across, 1, atol=0.1)


def _members_first(file: RawPredictions, values: np.ndarray, rows: int | None) -> np.ndarray:
    first, second, _ = values.shape
    if rows == second or (rows is None and first <= second):
        return values
    if rows == first or (rows is None and second == 1):
        file.note("the array is [examples, members, classes], and was transposed")
        return values.swapaxes(0, 1)
    if rows == first * second:
        file.note(f"joined {first} batches of {second}")
        return values.reshape(1, first * second, -1)
    if rows is None:
        raise InputError(
            f"{file.path} has shape {values.shape}, more members than examples: save it as "
            "[members, examples, classes], or give --labels, whose length tells the axes apart"
        )
    raise InputError(
        f"{file.path} has shape {values.shape}, which is not [members, {rows:,} examples, "
        "classes] as its labels or ids need"
    )
