"""Arrays and columns that were not used. Each that could change the figures earns a warning."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from agls_jax.errors import InputError
from agls_jax.files.table_layout import name_key
from agls_jax.predictions import class_indices, known_names, outcomes, slice_columns
from agls_jax.predictions.known_names import quoted
from agls_jax.predictions.raw import Echo, RawPredictions, Wanted, is_text, is_whole

_PROBABILITIES = (*known_names.CONFIDENCE, *known_names.SCORES)
_CLOSE = 0.011  # Probabilities may have been rounded to two decimals.


def review(
    file: RawPredictions,
    samples: dict[str, np.ndarray],
    load: Callable[[str], np.ndarray],
    wanted: Wanted,
) -> None:
    """Warns of what the unused columns may mean, and keeps those that repeat the reading.

    Args:
      file: a file whose predictions and labels have been loaded.
      samples: some values of each unused column or vector, by its name.
      load: returns all the values of one of them.
      wanted: what the user named, which is not questioned.
    """
    values = {name: class_indices.as_numbers(sample) for name, sample in samples.items()}
    classes = [name for name, each in values.items() if is_text(each) or is_whole(each)]
    unknown = [name for name in samples if name_key(name) not in known_names.ALL]
    if file.unused:
        ask = not (file.labels or wanted.has_labels) and set(classes) & set(unknown)
        hint = "; if one holds the labels, name it with --labels-key" if ask else ""
        file.note(f"did not use {quoted(file.unused)}{hint}")
    for name, sample in samples.items():
        if (role := _role(name, name in classes, wanted)) and (len(file.shape) < 3):
            file.echoes.append(Echo(role, name, load(name)))
        if slice_columns.could_slice(name, sample.tolist()) and role in (None, "labels"):
            file.sliceable.append(name)
        if len(set(sample.tolist())) > 1 and (doubt := _mixture(name, sample)):
            file.warn(f"'{name}' {doubt}")
    if not wanted.scores and file.scores is not None:
        fractions = [name for name in values if name not in classes]
        repeating = [n for n in classes if n in unknown and len(set(values[n])) < len(values[n])]
        _doubt_scores(file, {name: values[name] for name in fractions}, repeating, wanted)


def _role(name: str, holds_classes: bool, wanted: Wanted) -> str | None:
    key = name_key(name)
    if key in known_names.CORRECT:
        return "correct"
    if key in known_names.LABELS:
        return None if wanted.labels or wanted.has_labels else "labels"
    if wanted.scores:
        return None
    if holds_classes:
        return "predicted" if known_names.says_predicted(name) else None
    return "confidence" if key in _PROBABILITIES and known_names.kind_of(key) != "logits" else None


def _mixture(name: str, sample: np.ndarray) -> str | None:
    """Says why rows that differ in this column are not one test set of equal examples."""
    key = name_key(name)
    if key in ("weight", "weights", "sample_weight", "sample_weights"):
        return "is not used: every row counts the same"
    trains = key in ("split", "set", "subset") and any("train" in str(x).lower() for x in sample)
    if trains or key == "epoch":
        return f"has several values, which are pooled: keep the rows of one, or pass --by={name}"
    return None


def _doubt_scores(
    file: RawPredictions, fractions: dict[str, np.ndarray], classes: list[str], wanted: Wanted
) -> None:
    """Warns of a column that may be the missing half of a class and its confidence."""
    assert file.scores is not None
    if file.predicted is not None or file.correct:
        return
    if file.scores.ndim == 1 and (is_text(file.scores) or is_whole(file.scores)):
        unit = [
            name
            for name, each in fractions.items()
            if each[each != -1].min() >= 0 and each.max() <= 1
        ]
        if unit := [name for name in unit if name_key(name) not in known_names.OTHER]:
            file.warn(
                f"'{unit[0]}' is not used: if it is the confidence, pass --scores-key='{unit[0]}'"
                if file.is_table
                else f"'{unit[0]}' is not used: if it is the confidence, call it 'confidence'"
            )
    elif file.scores.ndim == 1:
        plain = name_key(file.title) in known_names.TOP_SCORES
        if classes and plain and file.is_table and not (file.labels or wanted.has_labels):
            file.warn(
                f"'{file.title}' is read as class 1's: if it is the confidence of a class in "
                f"'{classes[0]}', pass --scores-key='{classes[0]},{file.title}'"
            )


def compare(
    file: RawPredictions, labels: np.ndarray | None, names: list[str] | None, count: int | None
) -> None:
    """Warns of each unused column that disagrees with what was read, in the file's row order."""
    if file.shape[0] > 1 or file.kind == "outcomes":
        return
    for echo in file.echoes:
        if len(echo.values) != file.shape[1]:
            continue
        with contextlib.suppress(InputError):  # Values that are no classes say something else.
            differs, what = _differences(file, echo, labels, names, count)
            if differs.any():
                file.warn(
                    f"'{echo.title}' is not used, and differs in {differs.sum():,} of "
                    f"{len(differs):,} rows from {what}"
                )


def _differences(
    file: RawPredictions,
    echo: Echo,
    labels: np.ndarray | None,
    names: Sequence[str] | None,
    count: int | None,
) -> tuple[np.ndarray, str]:
    predicted, nothing = file.member_predicted[0], (np.zeros(0, bool), "")
    if echo.role in ("confidence", "probs"):
        return _other_probabilities(file, echo) or nothing
    if echo.role == "correct":
        if labels is None:
            return nothing
        said = outcomes.as_numbers(echo.values)
        differs = np.isin(said, (0, 1)) & (labels >= 0) & (said != (predicted == labels))
        return differs, "what the labels and the predictions give: check both"
    classes = class_indices.encode(file, echo.values, list(names or ()), count)
    if echo.role == "predicted":
        differs = (classes >= 0) & (classes != predicted)
        if file.scores is None:
            return differs, f"the predicted class: to audit it, pass --scores-key='{echo.title}'"
        scores = file.scores[0]
        differs &= scores[np.arange(len(scores)), classes] < scores.max(-1)  # A tie is no fault.
        return differs, f"the top score's class: to audit it, pass --scores-key='{echo.title}'"
    if labels is None or (classes == predicted).all() or np.mean(classes == labels) < 0.5:
        return nothing
    differs = (classes >= 0) & (classes != labels)
    return differs, f"the labels: if it holds them, pass --labels-key='{echo.title}'"


def _other_probabilities(file: RawPredictions, echo: Echo) -> tuple[np.ndarray, str] | None:
    values = class_indices.as_numbers(echo.values)
    if file.scores is None or is_text(values) or not (values <= 1 + _CLOSE).all():
        return None
    probs = special.softmax(file.scores[0], -1) if file.kind == "logits" else file.scores[0]
    if echo.role == "probs":
        if values.shape != probs.shape:
            return None
        differs = abs(np.sort(values) - np.sort(probs)).max(-1) > _CLOSE
        return differs, f"the logits' softmax: to audit it, pass --scores-key='{echo.title}'"
    differs = (values >= 0) & (abs(values - probs.max(-1)) > _CLOSE)
    if probs.shape[1] == 2 and np.allclose(values, probs[:, 1], atol=_CLOSE):
        return None
    if not file.is_table:
        return differs, "the top probability: to audit it, save it with the predicted class alone"
    return differs, f"the top probability: to audit it, pass --scores-key='{echo.title}'"
