"""Checks a file's scores, and decides once whether they are logits or probabilities."""

import numpy as np

from agls_jax.errors import InputError
from agls_jax.predictions import known_names
from agls_jax.predictions.known_names import quoted
from agls_jax.predictions.raw import MAX_CLASSES, RawPredictions

_TOLERANCE = 1e-3
_ROUNDOFF = 1e-6  # 1 - p can come out this far below zero.
# Base, significant digits and the error of a sum, for float16, bfloat16, '%.3g' and '%.2g'.
_SHORT_FLOATS = ((2.0, 11, 2e-3), (2.0, 8, 8e-3), (10.0, 3, 5e-3), (10.0, 2, 5e-2))
_WORDS = {"logits": "logits", "probs": "probabilities"}


def decide_kind(file: RawPredictions, stated: str | None) -> None:
    """Sets the kind of a file whose axes are in order, and says so in a note."""
    title = quoted(file.columns or ([file.title] if file.title else []), most=12)
    if file.confidence is not None:
        file.confidence = _confidence(file, file.confidence, stated)
        what = "the confidence of the predicted class"
    elif file.scores is None:
        what = "predicted classes"
    elif file.scores.shape[-1] == 1:
        file.scores = _two_classes(file, file.scores[..., 0], stated)
        what = f"the {'logit' if file.kind == 'logits' else 'probability'} of class 1, of two"
        if (parts := known_names.split(file.title)) and parts[0] and parts[1] == "0":
            file.warn(f"{title} alone is read as class 1's: if it is class 0's, add the other")
    else:
        file.scores = _all_classes(file, file.scores, stated)
        what = f"{_WORDS[file.kind]} of {file.scores.shape[-1]:,} classes"
    file.note(f"read {title or 'the values'} as {what}")


def _refuse_first(file: RawPredictions, bad: np.ndarray, values: np.ndarray, problem: str) -> None:
    """Names the first row that is `bad`, `[members, examples]`, with its entry in `values`."""
    if bad.any():
        member, row = np.unravel_index(bad.argmax(), bad.shape)
        of = f" of member {member}" if len(bad) > 1 else ""
        raise InputError(f"{file.where(int(row))}{of}: {problem.format(values[member, row])}")


def _check_finite(file: RawPredictions, values: np.ndarray) -> None:
    fix = "correct or delete the row"
    _refuse_first(file, np.isnan(values), values, f"a score is missing or NaN; {fix}")
    _refuse_first(file, np.isinf(values), values, f"the top score is {{}}; {fix}")


def _check_range(file: RawPredictions, low: np.ndarray, high: np.ndarray, fix: str) -> None:
    problem = f"{{:g}} is not a probability; {fix}"
    _refuse_first(file, low < -_ROUNDOFF, low, problem)
    _refuse_first(file, high > 1 + _TOLERANCE, high, problem)


def _percentages(file: RawPredictions, values: np.ndarray, stated: str | None) -> np.ndarray:
    if stated != "probs":
        raise InputError(
            f"{file.path} seems to hold percentages: pass --scores=probs to divide them by 100"
        )
    file.note("divided the percentages by 100")
    return values / 100


def _in_percent(values: np.ndarray) -> bool:
    return bool(values.min() >= 0 and values.max() <= 100.1 and np.mean(values > 1.5) > 0.25)


def _confidence(file: RawPredictions, values: np.ndarray, stated: str | None) -> np.ndarray:
    _check_finite(file, values)
    if stated == "logits" or known_names.kind_of(file.title) == "logits":
        raise InputError(f"{file.path} has only the top logit: save the logits of all classes")
    if _in_percent(values):
        values = _percentages(file, values, stated)
    _check_range(file, values, values, "a confidence lies between 0 and 1")
    return values


def _two_classes(file: RawPredictions, values: np.ndarray, stated: str | None) -> np.ndarray:
    values = values.astype(np.float64)
    _check_finite(file, np.where(values == -np.inf, 0, values))
    named = known_names.kind_of(file.title)
    if (stated or named) != "logits" and _in_percent(values) and (stated or values.max() > 20):
        values = _percentages(file, values, stated)
    inside = np.mean((values >= -_ROUNDOFF) & (values <= 1 + _TOLERANCE))
    file.kind = stated or named or ("probs" if inside > 0.9 else "logits")
    if file.kind == "logits":
        return np.stack([np.zeros_like(values), values], axis=-1)
    _check_range(file, values, values, "correct the row, or pass --scores=logits")
    if values.size >= 5 and values.min() >= 0.5 and not stated:
        file.warn(
            "no probability of class 1 is below 0.5: if these are the confidence of a predicted "
            "class, name both with --scores-key=CLASS,CONFIDENCE, and else pass --scores=probs"
        )
    return np.stack([np.maximum(1 - values, 0), np.maximum(values, 0)], axis=-1)


def _all_classes(file: RawPredictions, scores: np.ndarray, stated: str | None) -> np.ndarray:
    if scores.shape[-1] > MAX_CLASSES:
        raise InputError(
            f"{file.path} has {scores.shape[-1]:,} classes, and the limit is {MAX_CLASSES:,}: "
            "is it [classes, examples]? Save it as [examples, classes]"
        )
    high = scores.max(-1)
    _check_finite(file, high)
    file.kind = "logits"
    if stated == "logits":
        return scores
    low, sums = scores.min(-1), scores.sum(-1, dtype=np.float64)
    if low.min() >= 0 and np.all(abs(sums / 100 - 1) <= _rounding(scores[0, :1000] / 100)):
        scores, low, high = (_percentages(file, scores, stated), low / 100, high / 100)
        sums /= 100
    tolerance = _rounding(scores[0, :1000])
    valid = (low >= -_ROUNDOFF) & (abs(sums - 1) <= tolerance)
    if stated or valid.all():
        file.kind = "probs"
        _check_range(file, low, high - tolerance, "correct the row, or pass --scores=logits")
        if not valid.all():
            file.note(f"{np.sum(~valid):,} rows do not sum to 1, and are used as they are")
        return np.maximum(scores, 0) if low.min() < 0 else scores
    _refuse_near_probabilities(file, valid, low, high, sums)
    return scores


def _refuse_near_probabilities(
    file: RawPredictions, valid: np.ndarray, low: np.ndarray, high: np.ndarray, sums: np.ndarray
) -> None:
    named, ask = known_names.kind_of(file.title), "pass --scores=probs or --scores=logits"
    if len(valid) > 1 and valid.all(1).any() and not valid.any(1).all():
        raise InputError(f"{file.path} mixes probabilities and logits: save one file a member")
    if valid.mean() >= 0.5 and (named != "logits" or valid.size > 10):
        _check_range(file, low, high, f"the other rows are, so correct this one, or {ask}")
        problem = f"the probabilities sum to {{:.4g}}, not 1; correct the row, or {ask}"
        _refuse_first(file, ~valid, sums, problem)
    if named != "logits" and low.min() >= 0 and (high.max() <= 1 or named == "probs"):
        problem = (
            "the scores look like probabilities but sum to {:.4g}, not 1 (sigmoids, a missing "
            f"or extra column, or classes not on the last axis?); to use them as they are, {ask}"
        )
        _refuse_first(file, ~valid, sums, problem)


def _rounding(rows: np.ndarray) -> float:
    """Returns how far from 1 probabilities may sum, given how coarsely these rows were stored."""
    values = rows[rows > 1e-30][:20_000].astype(np.float64)
    tolerance = _TOLERANCE
    for decimals in range(1 if len(rows) >= 20 or rows.shape[1] > 2 else 2, 7):
        if np.any(values % 1) and _are_multiples(values, 10.0**-decimals):
            tolerance = max(tolerance, min(0.5, rows.shape[1] * 0.5 * 10.0**-decimals))
    for base, digits, error in _SHORT_FLOATS:
        exponents = np.floor(np.log(values) / np.log(base))
        if len(values) >= 20 and _are_multiples(values, base ** (exponents + 1 - digits)):
            tolerance = max(tolerance, error)
    return tolerance + _ROUNDOFF


def _are_multiples(values: np.ndarray, unit: np.ndarray | float) -> bool:
    return np.allclose(values / unit, (values / unit).round(), rtol=2e-7, atol=0)
