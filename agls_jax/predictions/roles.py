"""Finds the scores, the labels and the rest among the columns of a table of predictions."""

import re
from pathlib import Path

import numpy as np

from agls_jax.errors import InputError
from agls_jax.predictions import cells, names
from agls_jax.predictions.columns import Columns, in_class_order
from agls_jax.predictions.saved import Labels, Saved, is_whole


def predictions_of(path: Path, scores_key: str | None, labels_key: str | None) -> Saved:
    """Reads a table of predictions, which may hold the labels too."""
    columns = Columns(path, scores_key, labels_key)
    table = columns.table
    saved = Saved(path, columns.ids, table.lines, columns.may_have_header)
    if table.skipped:
        lines = ", ".join(map(str, table.skipped[:9]))
        saved.note(f"skipped the titles and comments on line {lines}")
    if table.header and all(name.isdigit() for name in table.header):
        saved.note(f"read the first row, {names.listing(table.header)}, as the header")
    _refuse_long_form(columns)
    chosen = columns.take_chosen(scores_key) if scores_key else []
    labels = columns.take_chosen(labels_key) if labels_key else _take_labels(columns)
    predicted = columns.take(names.PREDICTED) if len(chosen) < 2 else None
    scores = chosen or _take_scores(columns, saved, paired=predicted is not None)
    if not table.header and not labels and not chosen:
        labels = _take_unnamed_labels(columns, scores)
    if predicted is None and len(scores) < 2 and not labels_key:
        predicted = _take_plain_prediction(columns, labels, scores)
    if not scores and predicted is None:
        held = columns.titles(range(table.width))
        raise InputError(f"{path} has the columns {held}: name the predictions with --scores-key")
    _read_scores(columns, saved, scores, predicted)
    if scores_key and saved.class_names:
        prefix = re.compile(rf"^{re.escape(scores_key.rstrip('_. '))}[_. ]", re.I)
        if all(map(prefix.match, saved.class_names)):
            saved.class_names = [prefix.sub("", name) for name in saved.class_names]
    if labels:
        saved.labels = columns.labels(labels)
        saved.labels.ids = None  # They share their rows with the scores.
        saved.labels.title = columns.titles(labels)
    elif len(saved.shape) == 1 and (correct := columns.take(names.CORRECT)) is not None:
        saved.correct = Labels(
            path, values=columns.values(correct), title=columns.titles([correct])
        )
    saved.unused = [columns.name(i) for i in columns.free if i not in (*scores, *labels)]
    return saved


def _refuse_long_form(columns: Columns) -> None:
    table = columns.table
    for i in table.find(names.MEMBER_NAMES):
        if len(set(columns.samples[i])) > 1 and is_whole(columns.numbers[i]):
            raise InputError(
                f"{table.path} has rows of several models in {table.title(i)}: save one file each"
            )


def _take_labels(columns: Columns) -> list[int]:
    if (label := columns.take(names.LABELS)) is not None:
        return [label]
    for name, group in columns.families().items():
        if name in names.LABELS and len(group) < len(columns.numeric()):
            values = np.array([columns.numbers[i] for i in group])
            if np.isin(values, (0, 1)).all():
                columns.free = [i for i in columns.free if i not in group]
                return group
    return []


def _named_as_scores(families: list[str]) -> list[str]:
    """Prefers logits, and a plain 'prob' to 'resnet_prob' and 'vit_prob', which are equals."""
    usual = (*names.SCORES, *names.CONFIDENCE)
    named = [name for name in families if names.kind_of(name) or name in usual]
    best = [name for name in named if names.kind_of(name) == "logits"] or named
    return [name for name in best if name in usual][:1] or best


def _refuse_several(saved: Saved, families: list[str]) -> None:
    if len(families) > 1:
        raise InputError(
            f"{saved.path} has several sets of columns ({names.listing(families)}): "
            "pick one with --scores-key=PREFIX, or save one file a member"
        )


def _take_scores(columns: Columns, saved: Saved, paired: bool) -> list[int]:
    """Finds a column for each class, or failing that one column."""
    families = columns.families()
    if named := _named_as_scores(list(families)):
        _refuse_several(saved, named)
        return families[named[0]]
    numeric = columns.numeric()
    if len(numeric) > 1 and columns.sum_to_one(numeric):
        return numeric
    fractional = [i for i in numeric if not is_whole(columns.numbers[i])]
    families = {n: g for n, g in families.items() if not fractional or set(g) & set(fractional)}
    _refuse_several(saved, list(families))
    for group in families.values():
        if 2 * len(group) > len(numeric):
            return group
    single = [i for i in columns.free if columns.keys[i] in names.SCORES]
    listed = [i for i in single + columns.free if cells.is_list(columns.samples[i])]
    if listed:
        return listed[:1]
    if len(fractional) < 2 or paired:
        one = columns.take((*names.CONFIDENCE, *names.SCORES))
        if one is not None:
            return [one]
    if paired and len(fractional) < 2:
        return [i for i in fractional if names.kind_of(columns.header[i])]
    if not numeric and not paired and len(columns.free) == 1:
        return [i for i in columns.free if columns.keys[i] not in names.ALL]
    return _without_strays(columns, numeric, fractional) if columns.table.header else numeric


def _without_strays(columns: Columns, numeric: list[int], fractional: list[int]) -> list[int]:
    """Leaves out of columns named after classes those that cannot be scores, such as an age."""
    if not fractional:
        return numeric
    unit = [i for i in numeric if np.nanmax(abs(columns.numbers[i]), initial=0) <= 1]
    if columns.sum_to_one(unit):
        return unit
    if len(columns.table) < 10 and len(fractional) > 1:  # Too few rows to tell.
        return numeric
    return [i for i in numeric if i in fractional or not columns.numbers[i].any()]


def _take_unnamed_labels(columns: Columns, scores: list[int]) -> list[int]:
    """Without a header, a first or last column of classes beside fractions is the labels."""
    if columns.sum_to_one(scores) and scores == columns.free:
        return []
    sampled = {i: columns.numbers[i] for i in columns.free}
    whole = [i for i, x in sampled.items() if is_whole(x) and not (x < -1).any()]
    if len(whole) in (0, len(sampled)):
        return []
    whole = [i for i in whole if sampled[i].any()] or whole
    if len(whole) > 1 and len(columns.table) >= 10:
        raise InputError(
            f"{columns.table.path} has no header, so its columns of whole numbers are unclear: "
            "add one, such as label,prediction,confidence"
        )
    if len(whole) > 1 or whole[0] not in (columns.free[0], columns.free[-1]):
        return []
    rest = [i for i in scores if i not in whole]
    if not sampled[whole[0]].any() and not columns.sum_to_one(rest):  # A logit fixed at 0.
        return []
    scores[:] = rest
    return whole


def _take_plain_prediction(columns: Columns, labels: list[int], scores: list[int]) -> int | None:
    """Finds a predicted class called 'label', as in a submission or a classifier's output."""
    if len(labels) != 1:
        return None
    if columns.keys[labels[0]] in names.TRUE_LABELS:
        return columns.take(names.PLAIN_LABELS[:2])
    if not columns.table.header:
        return None
    if scores:
        name = columns.keys[scores[0]]
        if name not in (*names.CONFIDENCE, "score") or np.isnan(columns.numbers[scores[0]]).all():
            return None
        values = columns.table.numbers(scores)  # All of them: a sample can miss a rare class.
        many = len(set(columns.samples[labels[0]]) - {"", "-1", "NA"}) > 2
        sure = values.min() >= 0.5 and (name in names.CONFIDENCE or len(values) >= 20)
        if not (many or sure):
            return None
    return labels.pop()


def _read_scores(columns: Columns, saved: Saved, scores: list[int], predicted: int | None) -> None:
    if not scores and predicted is not None:
        scores, predicted = [predicted], None
    if len(scores) > 1:
        scores, saved.class_names = in_class_order(columns, scores)
        saved.scores = cells.scores(columns.table, scores)
    elif cells.is_numeric(columns.samples[scores[0]]):
        saved.scores = cells.scores(columns.table, scores)[:, 0]
    else:
        saved.scores = columns.values(scores[0])
    if predicted is not None and saved.scores.ndim == 1:
        saved.predicted = columns.values(predicted)
        saved.note(f"the predicted class is {columns.titles([predicted])}")
    if columns.table.header:
        saved.columns = [columns.header[i] for i in scores]
        saved.title = saved.columns[0]
