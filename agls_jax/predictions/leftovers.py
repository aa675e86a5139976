"""Arrays and columns that were not used. Each that could change the figures earns a warning."""

from collections.abc import Callable

import numpy as np
from scipy import special

from agls_jax.errors import InputError
from agls_jax.files.table_layout import name_key
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.predictions import class_indices, known_names, outcomes, slice_columns
from agls_jax.predictions.known_names import quoted
from agls_jax.predictions.raw import Echo, RawPredictions, Wanted, is_text, is_whole

_CLOSE = 0.011  # Probabilities may have been rounded to two decimals.
_WEIGHTS = ("weight", "weights", "sample_weight", "sample_weights")
# For each role of an `Echo`, what it should repeat, and how to use it instead.
_READINGS = {
    "predicted": "the predicted class: to audit it, pass --scores-key='{}'",
    "confidence": "the top probability: to audit it with a predicted class, pass --scores-key='{}'",
    "probs": "the logits' softmax: to audit it, pass --scores-key='{}'",
    "labels": "the labels: if it holds them, pass --labels-key='{}'",
    "correct": "what the labels and the predictions give: check both",
}


def review(
    file: RawPredictions,
    unused: list[str],
    samples: dict[str, np.ndarray],
    load: Callable[[str], np.ndarray],
    wanted: Wanted,
) -> None:
    """Warns of what the unused columns may mean, and keeps those that should repeat the reading.

    Args:
      file: a file whose predictions and labels have been loaded.
      unused: the columns or arrays to name in a note.
      samples: some values of each unused column or vector, by its name.
      load: returns all the values of one of them.
      wanted: what the user named, which is not questioned.
    """
    values = {name: class_indices.as_numbers(sample) for name, sample in samples.items()}
    fractions = {name: each for name, each in values.items() if not _are_classes(each)}
    unknown = [n for n in values if n not in fractions and name_key(n) not in known_names.ALL]
    unlabelled = not (file.labels or wanted.given)
    if unused:
        hint = "; if one holds the labels, name it with --labels-key"
        file.note(f"did not use {quoted(unused)}{hint if unknown and unlabelled else ''}")
    file.sliceable = slice_columns.offered(samples)
    for name, sample in samples.items():
        if role := _role(name, name not in fractions, wanted):
            file.echoes.append(Echo(role, name, load(name)))
        if len(set(sample.tolist())) > 1 and (doubt := _mixture(name, sample)):
            file.warn(f"'{name}' {doubt}")
    if not (wanted.scores or file.correct or file.predicted is not None) and len(file.shape) == 1:
        repeating = [name for name in unknown if len(set(values[name])) < len(values[name])]
        _doubt_half(file, fractions, repeating if unlabelled else [])


def _are_classes(values: np.ndarray) -> bool:
    return is_text(values) or is_whole(values)


def _role(name: str, holds_classes: bool, wanted: Wanted) -> str | None:
    key = name_key(name)
    if key in known_names.CORRECT:
        return "correct"
    if key in known_names.LABELS:
        return None if wanted.labels or wanted.given else "labels"
    if wanted.scores:
        return None
    if holds_classes:
        return "predicted" if known_names.says_predicted(name) else None
    usual = key in (*known_names.CONFIDENCE, *known_names.SCORES) or "confidence" in key
    return "confidence" if usual and known_names.kind_of(key) != "logits" else None


def _mixture(name: str, sample: np.ndarray) -> str | None:
    """Says why rows that differ in this column are not one test set of equal examples."""
    key = name_key(name)
    trains = key in ("split", "set", "subset") and any("train" in str(x).lower() for x in sample)
    if trains or key == "epoch":
        return f"has several values, which are pooled: keep the rows of one, or pass --by={name}"
    return "is not used: every row counts the same" if key in _WEIGHTS else None


def _doubt_half(file: RawPredictions, fractions: dict[str, np.ndarray], classes: list[str]) -> None:
    """Warns of a column that may be the missing half of a class and its confidence."""
    assert file.scores is not None
    if _are_classes(file.scores):
        unit = (n for n, x in fractions.items() if np.all((x == -1) | ((x >= 0) & (x <= 1))))
        if name := next((n for n in unit if name_key(n) not in known_names.OTHER), None):
            fix = f"pass --scores-key='{name}'" if file.is_table else "call it 'confidence'"
            file.warn(f"'{name}' is not used: if it is the confidence, {fix}")
    elif classes and file.is_table and name_key(file.title) in known_names.TOP_SCORES:
        file.warn(
            f"'{file.title}' is read as class 1's: if it is the confidence of a class in "
            f"'{classes[0]}', pass --scores-key='{classes[0]},{file.title}'"
        )


def compare(
    file: RawPredictions, labels: np.ndarray | None, names: list[str] | None, count: int | None
) -> None:
    """Warns of each unused column that disagrees with what was read, in the file's row order."""
    echoes = [echo for echo in file.echoes if len(echo.values) == file.shape[1]]
    if not echoes or file.kind == "outcomes" or (file.scores is None and file.shape[0] > 1):
        return
    probs = file.final_probs
    if probs is None and file.scores is not None:
        probs = (special.softmax(file.scores, -1) if file.kind == "logits" else file.scores).mean(0)
    predicted = file.member_predicted[0] if probs is None else probs.argmax(-1)
    truth = np.full(len(predicted), UNLABELLED) if labels is None else labels
    for role, title, values in echoes:
        if role in ("predicted", "labels"):
            try:
                values = class_indices.encode(file, values, names, count)
            except InputError:  # Values that are no classes say something else.
                continue
        if differ := np.sum(_differs(role, values, predicted, probs, truth)):
            file.warn(
                f"'{title}' is not used, and differs in {differ:,} of {len(values):,} rows from "
                + _READINGS[role].format(title)
            )


def _differs(
    role: str, values: np.ndarray, said: np.ndarray, probs: np.ndarray | None, truth: np.ndarray
) -> np.ndarray | bool:
    if role == "correct":
        values = outcomes.as_numbers(values)
        return np.isin(values, (0, 1)) & (truth >= 0) & (values != (said == truth))
    if role == "labels":
        related = (values != said).any() and np.mean(values == truth) >= 0.5
        return bool(related) and (values >= 0) & (values != truth)
    if role == "predicted":
        tied = probs is not None and probs[np.arange(len(probs)), values] == probs.max(-1)
        return (values >= 0) & (values != said) & np.logical_not(tied)
    values = class_indices.as_numbers(values)
    if probs is None or is_text(values) or values.max() > 1 + _CLOSE:
        return False
    of_class_1 = probs.shape[1] == 2 and np.allclose(values, probs[:, 1], atol=_CLOSE)
    return not of_class_1 and (values >= 0) & (abs(values - probs.max(-1)) > _CLOSE)
