"""Reads predictions and labels from a table."""

import re

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files.data_table import DataTable
from agls_jax.files.table_layout import name_key, to_number
from agls_jax.predictions import known_names, layouts, slice_columns
from agls_jax.predictions.class_indices import as_numbers
from agls_jax.predictions.columns import Columns
from agls_jax.predictions.known_names import quoted
from agls_jax.predictions.raw import RawFile, RawLabels, RawPredictions, Wanted, is_text, is_whole

_SUMMARIES = ("total", "totals", "sum", "mean", "average")


def predictions(table: DataTable, wanted: Wanted) -> RawPredictions:
    """Reads a table of predictions, which may hold the labels too."""
    columns, scores_key = _columns(table, wanted), wanted.scores
    file = RawPredictions(table.path, columns.ids, table.lines, _may_have_header(table))
    if table.skipped:
        lines = ", ".join(map(str, table.skipped[:9]))
        file.note(f"skipped the titles and comments on line {lines}")
    if table.header and all(name.isdigit() for name in table.header):
        file.note(f"read the first row, {quoted(table.header)}, as the header")
    for i in table.find(known_names.MEMBER_NAMES):
        if i in columns.free and len(set(columns.samples[i])) > 1 and is_whole(columns.numbers[i]):
            raise InputError(
                f"{table.path} has rows of several models in {table.title(i)}: save one file each"
            )
    if scores_key:
        columns.choose("scores", scores_key)
    if wanted.labels:
        columns.choose("labels", wanted.labels)
    layouts.assign_roles(columns)
    _read_scores(columns, file)
    if scores_key and file.class_names:
        prefix = re.compile(rf"^{re.escape(scores_key.rstrip('_. '))}[_. ]", re.I)
        if all(map(prefix.match, file.class_names)):
            file.class_names = [prefix.sub("", name) for name in file.class_names]
    if group := columns.roles["labels"]:
        file.labels = _read_labels(columns, group, ids=None)  # They share the rows of the scores.
    elif group := columns.roles["correct"]:
        file.correct = _read_labels(columns, group, ids=None)
    file.unused = columns.titles([i for i in columns.free if i not in columns.by.values()])
    _read_slices(columns, file)
    return file


def labels(table: DataTable, wanted: Wanted) -> RawLabels:
    """Reads a table of labels, which may hold other columns too."""
    columns = _columns(table, wanted)
    if wanted.labels and table.width > 1:
        columns.choose("labels", wanted.labels)
    others = [i for i in columns.free if columns.keys[i] not in known_names.OTHER]
    if len(others) > 1 and any(is_text(as_numbers(np.array(columns.samples[i]))) for i in others):
        others = []  # Several columns are labels only as one-hot rows.
    if group := columns.roles["labels"] or columns.named(known_names.LABELS) or others:
        columns.assign("labels", group)
        file = _read_labels(columns, group, columns.ids)
        _read_slices(columns, file)
        return file
    held = quoted(columns.titles(range(table.width)))
    raise InputError(f"{table.path} has the columns {held}: name the labels with --labels-key")


def _read_slices(columns: Columns, file: RawFile) -> None:
    """Reads the columns of `by`, and names the others that could serve."""
    file.is_table, file.held = True, [name for name in columns.header if name]
    for name, i in columns.by.items():
        cells = columns.text(i)
        file.slices[name] = cells if columns.table.categories(i) else slice_columns.typed(cells)
    for i in columns.free:
        name, unused = columns.header[i], i not in columns.by.values() and not columns.is_list(i)
        if name and unused and slice_columns.could_slice(name, columns.samples[i]):
            file.sliceable.append(name)


def _columns(table: DataTable, wanted: Wanted) -> Columns:
    last = name_key(table.row(-1)[0])
    if last in _SUMMARIES and [name_key(cell) for cell in table.column(0)].count(last) == 1:
        raise InputError(f"{table.where(-1)}: this row sums up the others; delete it")
    return Columns(table, wanted)


def _may_have_header(table: DataTable) -> bool:
    """Whether a lone column starts with pandas' header, 0, or with a word found nowhere else."""
    if table.header or table.width > 1:
        return False
    first = table.row(0)[0]
    return first == "0" or (to_number(first) is None and table.column(0).count(first) == 1)


def _read_scores(columns: Columns, file: RawPredictions) -> None:
    """Sets `file.scores`, to the predicted classes if there are no scores (see `shapes`)."""
    predicted = columns.roles["predicted"]
    group = columns.roles["scores"] or predicted
    if not group:
        held = quoted(columns.titles(range(columns.table.width)))
        raise InputError(
            f"{file.path} has the columns {held}: name the predictions with --scores-key"
        )
    if len(group) > 1:
        group, file.class_names = columns.in_class_order(group)
        file.scores = columns.scores(group)
    elif columns.is_numeric(group[0]):
        file.scores = columns.scores(group)[:, 0]
    else:
        file.scores = columns.values(group[0])
        file.rows = len(columns.table)
        if file.scores.ndim == 3:
            file.scores = file.scores.swapaxes(0, 1)
    if predicted and predicted != group and file.scores.ndim == 1:
        file.predicted = columns.values(predicted[0])
        file.note(f"the predicted class is {quoted(columns.titles(predicted))}")
    if columns.table.header:
        file.columns = [columns.header[i] for i in group]
        file.title = file.columns[0]


def _read_labels(columns: Columns, group: list[int], ids: np.ndarray | None) -> RawLabels:
    """Reads one column of classes, or one-hot columns."""
    table, title = columns.table, quoted(columns.titles(group))
    if len(group) > 1:
        group, class_names = columns.in_class_order(group)
        values = as_numbers(np.column_stack([table.column(i) for i in group]))
        if class_names and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
            values = np.array(class_names)[values.argmax(1)]
    else:
        values = columns.values(group[0])
    file = RawLabels(table.path, ids, table.lines, _may_have_header(table), title, values=values)
    file.categories = table.categories(group[0])
    return file
