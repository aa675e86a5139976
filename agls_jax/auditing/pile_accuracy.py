"""The pile's accuracy, from its predictions and a filled-in `check` list."""

import collections
import math
from collections.abc import Sequence

import numpy as np

from agls_jax.auditing import check_lists
from agls_jax.auditing.sample import Sample
from agls_jax.auditing.verdict import Result
from agls_jax.errors import InputError, suggest
from agls_jax.files.data_table import clean
from agls_jax.files.label_lists import NO_CLASS
from agls_jax.files.table_layout import name_key, to_number
from agls_jax.metrics.outputs import Scores
from agls_jax.posthoc.check_samples import CheckSample, checked_accuracy
from agls_jax.predictions import path_matching
from agls_jax.predictions.class_indices import NO_LABEL
from agls_jax.predictions.known_names import quoted
from agls_jax.predictions.suggested_lists import CheckList
from agls_jax.wording import count

WEIGHTED = "the labels are a weighted sample, from which only accuracy is estimated"

_BLANK, _NO_CLASS, _UNKNOWN = -1, -2, -3
_WHOLE_PILE = "run 'agls predict' on the pile that 'agls suggest' was given"


def _same_size(examples: int, pile: int) -> bool:
    return math.isclose(examples, pile, rel_tol=5e-6)  # A spreadsheet may keep six digits.


def _rows(sample: Sample, checks: CheckList) -> np.ndarray:
    """Each listed example's row of the predictions, or -1."""
    assert checks.ids is not None
    paths, examples, pile = checks.ids.tolist(), len(sample.labels), check_lists.pile_size(checks)
    if sample.ids is not None:
        rows = path_matching.find(paths, sample.ids.tolist())
        if 2 * np.count_nonzero(rows < 0) > len(rows):
            raise InputError(
                f"{np.count_nonzero(rows < 0):,} of the {len(rows):,} paths in {checks.path}, such "
                f"as '{paths[rows.argmin()]}', are not among the predictions, which start with "
                f"'{sample.ids[0]}'. They are of another pile, or only a part: {_WHOLE_PILE}"
            )
        return rows
    rows = path_matching.row_numbers(paths)
    if not _same_size(examples, pile) or rows.min() < 0 or rows.max() >= examples:
        raise InputError(
            f"{checks.path} names examples of a pile of {pile:,}, and the {examples:,} predictions "
            f"have no paths to find them by: {_WHOLE_PILE}"
        )
    return rows


def _spelling(text: str) -> object:
    """What stays of a class's name after a spreadsheet or a typist: 007 is 7, and Cat is cat."""
    return (name_key(text.casefold()) or text) if (number := to_number(text)) is None else number


def _encode(texts: np.ndarray, names: Sequence[str]) -> np.ndarray:
    exact = {clean(name): index for index, name in enumerate(names)}
    times = collections.Counter(map(_spelling, exact))
    loose = {_spelling(name): i for name, i in exact.items() if times[_spelling(name)] == 1}

    def index(text: str) -> int:
        if text in exact:
            return exact[text]
        if text.casefold() == NO_CLASS:
            return _NO_CLASS
        return _BLANK if text in NO_LABEL else loose.get(_spelling(text), _UNKNOWN)

    return np.array(list(map(index, texts.tolist())))


def _unknown_classes(
    sample: Sample, checks: CheckList, labels: np.ndarray, names: Sequence[str]
) -> list[str]:
    """Refuses a label that is no class of the model; only warns if its classes are not known."""
    if not len(unknown := np.flatnonzero(labels == _UNKNOWN)):
        return []
    text = str(checks.values[unknown[0]])
    hint = suggest(text, names[:30]) if sample.class_names else "name them with --class-names"
    if isinstance(sample.outputs, Scores) or len(unknown) == np.count_nonzero(labels != _BLANK):
        raise InputError(
            f"{checks.where(unknown[0])}: '{text}' is not one of the model's classes (write "
            f"{NO_CLASS} for an example of no class): {hint}"
        )
    hint = f"; if '{text}' is a slip, {hint.removesuffix('?')}" if sample.class_names else ""
    found = quoted(sorted(set(checks.values[unknown].tolist())))
    return [
        f"{count(len(unknown), 'label')} in {checks.path} counted as errors, for a class that is "
        f"never predicted ({found}){hint}"
    ]


def _predicted(
    sample: Sample, checks: CheckList, names: Sequence[str]
) -> tuple[np.ndarray, bool, list[str]]:
    """Each listed example's class, or -1; whether another model drew the list; and warnings."""
    rows, found = _rows(sample, checks), []
    examples, pile = len(sample.labels), check_lists.pile_size(checks)
    if not _same_size(examples, pile):
        found.append(
            f"the list was drawn from {pile:,} examples, and the accuracy is theirs, but there are "
            f"{examples:,} predictions"
        )
    predicted = np.where(rows < 0, _BLANK, sample.outputs.predicted[rows])
    suggested = np.full(len(rows), _BLANK)
    if checks.suggested is not None:
        suggested = _encode(checks.suggested, names)
    if other := np.count_nonzero((rows >= 0) & (suggested != _BLANK) & (suggested != predicted)):
        found.append(
            f"the list suggests another class than is predicted in {other:,} of its "
            f"{len(rows):,} rows, so it was drawn with another model. The accuracy is of these "
            "predictions, and holds if the pile is the same and the model has not learnt from "
            "the list's labels"
        )
    else:  # A run's unlabeled.npz lacks the part of the pile that has been labelled.
        predicted = np.where(rows < 0, suggested.clip(_BLANK), predicted)
    if lacking := int((rows < 0).sum()):
        fate = "count as unanswered" if predicted.min() < 0 else "are scored by 'suggested'"
        found.append(
            f"{lacking:,} of the list's rows have no prediction, and {fate}: {_WHOLE_PILE}"
        )
    return predicted, bool(other), found


def _if_skipped_at_random(drawn: CheckSample, correct: np.ndarray) -> list[float] | None:
    known = ~np.isnan(correct)
    rest = CheckSample(drawn.rows[known], drawn.strata[known], drawn.copies[known], drawn.sizes)
    if known.all() or not rest.draws.all():
        return None
    return list(checked_accuracy(rest, correct[known])[1:])


def measure(sample: Sample, checks: CheckList) -> tuple[Result, list[str]]:
    """Returns the JSON's `checks`, and warnings."""
    if not sample.has_classes:
        raise InputError(f"{checks.path} needs predictions that name a class for each example")
    names = sample.all_class_names
    predicted, other_model, warnings = _predicted(sample, checks, names)
    labels = _encode(checks.values, names)
    if ((labels == _BLANK) | (predicted < 0)).all():
        raise InputError(
            f"no label is filled in in {checks.path}: write each example's true class in the "
            f"column 'label', or {NO_CLASS} if it has none"
        )
    warnings += _unknown_classes(sample, checks, labels, names)
    drawn = check_lists.restore(checks, _once_each(checks, labels))
    labels = np.append(np.where(predicted < 0, _BLANK, labels), _BLANK)[drawn.rows]
    is_correct = (labels >= 0) & (labels == predicted[drawn.rows])
    correct = np.where(labels == _BLANK, np.nan, is_correct)
    accuracy, answered = checked_accuracy(drawn, correct), int((labels != _BLANK).sum())
    facts: Result = {
        "accuracy": accuracy.value,
        "interval": [accuracy.low, accuracy.high],
        "pile": check_lists.pile_size(checks),
        "listed": int(checks.design["list_size"][0]),
        "answered": answered,
        "other_model": other_model,
        "errors": answered - np.count_nonzero(is_correct),
        "no_class": np.count_nonzero(labels == _NO_CLASS),
        "interval_if_skipped_at_random": _if_skipped_at_random(drawn, correct),
    }
    if checks.others:
        warnings.append(
            f"left out {count(checks.others, 'row')} of {checks.path} that are not of purpose=check"
        )
    if skipped := facts["listed"] - answered:
        warnings.append(
            f"{skipped:,} of the {facts['listed']:,} checks are blank or missing. The hard ones "
            "tend to be skipped, so the estimate may be too high, and the interval allows for any "
            f"answer to them. Fill them in, with {NO_CLASS} for an example of no class"
        )
    return facts, warnings


def _once_each(checks: CheckList, labels: np.ndarray) -> np.ndarray:
    """The list's rows without repeats, as pasting a list twice leaves. An answer beats a blank."""
    assert checks.ids is not None
    kept: dict[str, int] = {}
    for row, path in enumerate(checks.ids.tolist()):
        if labels[before := kept.setdefault(path, row)] == _BLANK:
            kept[path] = row
        elif labels[row] not in (_BLANK, labels[before]):
            raise InputError(f"{checks.where(row)}: '{path}' has another label above; keep one")
    return np.array(list(kept.values()))
