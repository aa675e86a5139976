"""Finds the scores, the labels and the rest among the columns of a table."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agls_jax.data.predictions import cells, classes, names
from agls_jax.data.predictions.saved import Labels, Saved, is_text, is_whole
from agls_jax.data.table_layout import key, to_number
from agls_jax.data.tables import Table, read_table
from agls_jax.errors import InputError, suggest

_SUMMARIES = ("total", "totals", "sum", "mean", "average")


class Columns:
    """A table whose columns are given their roles one at a time."""

    def __init__(self, path: Path, *keys: str | None) -> None:
        self.table = table = read_table(path, names.ALL | {key(k) for k in keys if k})
        self.samples = cells.sample(table)
        self.header = table.header or [""] * table.width
        self.ids, taken = cells.find_ids(table, self.samples)
        self.free = [i for i in range(table.width) if self.header[i] or any(self.samples[i])]
        self.free = [i for i in self.free if i not in taken]
        self.may_have_header = not table.header and table.width == 1 and _may_be_header(table)
        last = key(table.row(-1)[0])
        if last in _SUMMARIES and [key(cell) for cell in table.column(0)].count(last) == 1:
            raise InputError(f"{table.where(-1)}: this row sums up the others; delete it")

    def take(self, wanted: Sequence[str]) -> int | None:
        """Takes the free column with the best of these names, if there is one."""
        found = [i for i in self.free if key(self.header[i]) in wanted]
        if not found:
            return None
        best = min(found, key=lambda i: wanted.index(key(self.header[i])))
        if sum(key(self.header[i]) == key(self.header[best]) for i in found) > 1:
            raise InputError(f"{self.table.path} has {self.table.title(best)} twice: delete one")
        self.free.remove(best)
        return best

    def take_chosen(self, chosen: str) -> list[int]:
        """Takes what the user named: a column, several with commas, or all with one prefix."""
        header = self.table.header or [str(i + 1) for i in range(self.table.width)]
        keys = [key(name) for name in header]
        parts = [key(chosen)] if key(chosen) in keys else [key(part) for part in chosen.split(",")]
        if all(part in keys for part in parts):
            found = [keys.index(part) for part in parts]
        else:
            found = [i for i in self.free if header[i].lower().startswith(chosen.lower())]
        if not found:
            raise InputError(
                f"{self.table.path} has no column '{chosen}': {suggest(chosen, header[:30])}"
            )
        self.free = [i for i in self.free if i not in found]
        return found

    def numeric(self) -> list[int]:
        """Returns the free columns of numbers that have no other known meaning."""
        free = [i for i in self.free if key(self.header[i]) not in names.ALL]
        return [i for i in free if cells.is_numeric(self.samples[i])]

    def families(self) -> dict[str, list[int]]:
        """Groups columns such as prob_0, prob_1 under the name that they share."""
        groups = collections.defaultdict(list)
        for i in self.numeric():
            if parts := names.split(self.header[i]):
                groups[parts[0]].append(i)
        return {name: group for name, group in groups.items() if len(group) > 1}

    def labels(self, columns: list[int]) -> Labels:
        """Reads one column of classes, or one-hot columns."""
        table = self.table
        if len(columns) > 1:
            columns, class_names = _in_class_order(self, columns)
            values = classes.as_numbers(np.column_stack([table.column(i) for i in columns]))
            if class_names and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
                values = np.array(class_names)[values.argmax(1)]
        else:
            values = self.values(columns[0])
        return Labels(table.path, self.ids, table.lines, self.may_have_header, values=values)

    def values(self, column: int) -> np.ndarray:
        """Reads one column: `[rows, classes]` if its cells are lists, else text, `[rows]`."""
        read = cells.lists if cells.is_list(self.samples[column]) else cells.classes
        return read(self.table, column)

    def name(self, column: int) -> str:
        return self.header[column] or f"column {column + 1}"

    def titles(self, columns: Sequence[int]) -> str:
        return names.listing([self.name(i) for i in columns])


def _may_be_header(table: Table) -> bool:
    """Whether a lone column starts with pandas' header, 0, or with a word found nowhere else."""
    first = table.row(0)[0]
    return first == "0" or (to_number(first) is None and table.column(0).count(first) == 1)


def labels_of(path: Path, labels_key: str | None) -> Labels:
    """Reads a table of labels, which may hold other columns too."""
    columns = Columns(path, labels_key)
    if labels_key and columns.table.width > 1:
        return columns.labels(columns.take_chosen(labels_key))
    if (label := columns.take(names.LABELS)) is not None:
        return columns.labels([label])
    free = [i for i in columns.free if key(columns.header[i]) not in names.OTHER]
    if free and not any(is_text(classes.as_numbers(np.array(columns.samples[i]))) for i in free):
        return columns.labels(free)
    if len(free) == 1:
        return columns.labels(free)
    held = columns.titles(range(columns.table.width))
    raise InputError(f"{path} has the columns {held}: name the labels with --labels-key")


def predictions_of(path: Path, scores_key: str | None, labels_key: str | None) -> Saved:
    """Reads a table of predictions, which may hold the labels too."""
    columns = Columns(path, scores_key, labels_key)
    table = columns.table
    saved = Saved(path, columns.ids, table.lines, columns.may_have_header)
    if table.skipped:
        lines = ", ".join(map(str, table.skipped[:9]))
        saved.note(f"skipped the titles and comments on line {lines}")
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
    if labels:
        saved.labels = columns.labels(labels)
        saved.labels.ids = None  # They share their rows with the scores.
        saved.labels.title = columns.titles(labels)
    saved.unused = [columns.name(i) for i in columns.free if i not in (*scores, *labels)]
    return saved


def _refuse_long_form(columns: Columns) -> None:
    table = columns.table
    for i in table.find(names.MEMBER_NAMES):
        if len(set(columns.samples[i])) > 1 and is_whole(_sampled(columns, i)):
            raise InputError(
                f"{table.path} has rows of several models in {table.title(i)}: save one file each"
            )


def _sampled(columns: Columns, column: int) -> np.ndarray:
    """Returns a column's sampled numbers, with NaN for text."""
    return np.array([to_number(cell) for cell in columns.samples[column]], float)


def _take_labels(columns: Columns) -> list[int]:
    if (label := columns.take(names.LABELS)) is not None:
        return [label]
    for name, group in columns.families().items():
        if name in names.LABELS and len(group) < len(columns.numeric()):
            values = np.array([_sampled(columns, i) for i in group])
            if np.isin(values, (0, 1)).all():
                columns.free = [i for i in columns.free if i not in group]
                return group
    return []


def _take_scores(columns: Columns, saved: Saved, paired: bool) -> list[int]:
    """Finds a column for each class, or failing that one column."""
    families = columns.families()
    for name in sorted(families, key=lambda name: names.kind_of(name) != "logits"):
        if names.kind_of(name) or name in (*names.SCORES, *names.CONFIDENCE):
            return families[name]
    numeric = columns.numeric()
    fractional = [i for i in numeric if not is_whole(_sampled(columns, i))]
    families = {n: g for n, g in families.items() if not fractional or set(g) & set(fractional)}
    if len(families) > 1:
        raise InputError(
            f"{saved.path} has several sets of columns ({names.listing(list(families))}): "
            "pick one with --scores-key=PREFIX, or save one file a member"
        )
    for group in families.values():
        if 2 * len(group) > len(numeric):
            return group
    single = [i for i in columns.free if key(columns.header[i]) in names.SCORES]
    listed = [i for i in single + columns.free if cells.is_list(columns.samples[i])]
    if listed:
        return listed[:1]
    if len(fractional) < 2 or (paired and not _sum_to_one(columns, numeric)):
        one = columns.take((*names.CONFIDENCE, *names.SCORES))
        if one is not None:
            return [one]
    if paired and len(fractional) < 2:
        return [i for i in fractional if names.kind_of(columns.header[i])]
    if not numeric and not paired and len(columns.free) == 1:
        return [i for i in columns.free if key(columns.header[i]) not in names.ALL]
    return _without_strays(columns, numeric, fractional) if columns.table.header else numeric


def _sum_to_one(columns: Columns, group: list[int]) -> bool:
    sums = sum((_sampled(columns, i) for i in group), np.zeros(1))
    return bool(np.mean(abs(sums - 1) < 0.02) > 0.5)


def _without_strays(columns: Columns, numeric: list[int], fractional: list[int]) -> list[int]:
    """Leaves out of columns named after classes those that cannot be scores, such as an age."""
    if not fractional or _sum_to_one(columns, numeric):
        return numeric
    unit = [i for i in numeric if np.nanmax(abs(_sampled(columns, i)), initial=0) <= 1]
    if _sum_to_one(columns, unit):
        return unit
    if len(columns.table) < 10 and len(fractional) > 1:  # Too few rows to tell.
        return numeric
    return [i for i in numeric if i in fractional or not _sampled(columns, i).any()]


def _take_unnamed_labels(columns: Columns, scores: list[int]) -> list[int]:
    """Without a header, a first or last column of classes beside fractions is the labels."""
    if _sum_to_one(columns, scores) and scores == columns.free:
        return []
    sampled = {i: _sampled(columns, i) for i in columns.free}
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
    if not sampled[whole[0]].any() and not _sum_to_one(columns, rest):  # A logit fixed at 0.
        return []
    scores[:] = rest
    return whole


def _take_plain_prediction(columns: Columns, labels: list[int], scores: list[int]) -> int | None:
    """Finds a predicted class called 'label', as in a submission or a classifier's output."""
    if len(labels) != 1:
        return None
    if key(columns.header[labels[0]]) in names.TRUE_LABELS:
        return columns.take(names.PLAIN_LABELS[:2])
    if not columns.table.header:
        return None
    if scores:
        name, values = key(columns.header[scores[0]]), _sampled(columns, scores[0])
        many = len(set(columns.samples[labels[0]]) - {"", "-1", "NA"}) > 2
        sure = values.min() >= 0.5 and (name in names.CONFIDENCE or len(values) >= 20)
        if name not in (*names.CONFIDENCE, "score") or np.isnan(values).all() or not (many or sure):
            return None
    return labels.pop()


def _read_scores(columns: Columns, saved: Saved, scores: list[int], predicted: int | None) -> None:
    if not scores and predicted is not None:
        scores, predicted = [predicted], None
    if len(scores) > 1:
        scores, saved.class_names = _in_class_order(columns, scores)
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


def _in_class_order(columns: Columns, group: list[int]) -> tuple[list[int], list[str] | None]:
    """Returns the columns, sorted if they are numbered, and the classes that their names give."""
    titles = [columns.header[i] for i in group]
    if not all(titles):
        return group, None
    if twice := [title for title, count in collections.Counter(titles).items() if count > 1]:
        raise InputError(f"{columns.table.path} has column '{twice[0]}' twice: delete one")
    parts = [part for title in titles if (part := names.split(title))]
    if len(parts) == len(titles) and len({family for family, _ in parts}) == 1:
        titles = [name for _, name in parts]
    numbers = names.numbers_of(titles)
    if numbers is None:
        return group, titles
    group = [i for _, i in sorted(zip(numbers, group, strict=True))]
    numbers.sort()
    return group, None if numbers == list(range(len(group))) else [str(n) for n in numbers]
