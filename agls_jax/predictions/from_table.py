"""Reads predictions and labels from a table."""

import ast
import contextlib
import re

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files.data_table import DataTable
from agls_jax.files.table_layout import name_key, to_number
from agls_jax.predictions import (
    known_names,
    layouts,
    leftovers,
    own_columns,
    slice_columns,
    suggested_lists,
)
from agls_jax.predictions.class_indices import as_numbers
from agls_jax.predictions.columns import Columns
from agls_jax.predictions.known_names import quoted
from agls_jax.predictions.raw import (
    Echo,
    RawFile,
    RawLabels,
    RawPredictions,
    Wanted,
    is_text,
    is_whole,
)
from agls_jax.predictions.table_scores import read_numbers, read_scores

_RECORDS = re.compile(r"""\[*\{\s*['"](label|score)['"]""")
_SUMMARIES = ("total", "totals", "sum", "mean", "average")


def predictions(table: DataTable, wanted: Wanted) -> RawPredictions:
    """Reads a table of predictions, which may hold the labels too."""
    columns, scores_key = _columns(_expand_records(table), wanted), wanted.scores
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
    file.foreign = own_columns.take_foreign(columns)
    layouts.assign_roles(columns)
    read_scores(columns, file)
    if scores_key and file.class_names:
        prefix = re.compile(rf"^{re.escape(scores_key.rstrip('_. '))}[_. ]", re.I)
        if all(map(prefix.match, file.class_names)):
            file.class_names = [prefix.sub("", name) for name in file.class_names]
    if group := columns.roles["labels"]:
        file.labels = _read_labels(columns, group, ids=None)  # They share the rows of the scores.
    elif group := columns.roles["correct"]:
        file.correct = _read_labels(columns, group, ids=None)
    _read_slices(columns, file)
    _review_unused(columns, file)
    own_columns.drop_unreadable(columns, file)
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
        file.are_ranked = suggested_lists.are_suspects(table)
        if not file.are_ranked:
            file.sliceable = slice_columns.offered(_unused_samples(columns))
        return file
    held = quoted(columns.titles(range(table.width)))
    raise InputError(f"{table.path} has the columns {held}: name the labels with --labels-key")


def _read_slices(columns: Columns, file: RawFile) -> None:
    file.is_table, file.held = True, [name for name in columns.header if name]
    file.slices = {name: _slice_values(columns, i) for name, i in columns.by.items()}


def _slice_values(columns: Columns, column: int) -> np.ndarray:
    if columns.table.categories(column):
        return columns.text(column)
    if columns.fractional([column]):
        with contextlib.suppress(InputError):  # Some cell is text, and so then is the column.
            numbers = columns.table.numbers([column])[:, 0]
            if len(np.unique(numbers)) > slice_columns.FEW:
                return numbers
    return slice_columns.typed(columns.text(column))


def _unused_samples(columns: Columns) -> dict[str, np.ndarray]:
    vectors = (i for i in columns.unused() if columns.header[i] and not columns.is_list(i))
    return {columns.header[i]: np.array(columns.samples[i]) for i in vectors}


def _review_unused(columns: Columns, file: RawPredictions) -> None:
    def load(name: str) -> np.ndarray:
        return columns.text(columns.header.index(name))

    titles = columns.titles(columns.unused())
    leftovers.review(file, titles, _unused_samples(columns), load, columns.wanted)
    if known_names.kind_of(file.title) == "logits" and not columns.wanted.scores:
        lists = {columns.header[i]: [i] for i in columns.free if columns.is_list(i)}
        for name, group in (columns.families() | lists).items():
            if known_names.kind_of(name) == "probs":
                file.echoes.append(Echo("probs", name, read_numbers(columns, group).max(-1)))


def _expand_records(table: DataTable) -> DataTable:
    """Gives a column to each field of cells such as [{'label': 'cat', 'score': 0.9}, ...]."""
    records = [i for i, cell in enumerate(table.row(0)) if _RECORDS.match(cell)]
    if not records or not table.header:
        return table
    from agls_jax.files import arrow_tables

    cells: list[list] = [table.column(i) for i in range(table.width)]
    for i in records:
        for row, cell in enumerate(cells[i]):
            try:
                cells[i][row] = ast.literal_eval(cell)
            except (ValueError, SyntaxError, TypeError, RecursionError):
                raise InputError(
                    f"{table.where(row)}: the cell in {table.title(i)} is cut off, or is not "
                    "labels and scores as in the first row"
                ) from None
    return arrow_tables.from_columns(table.path, zip(table.header, cells, strict=True), table.lines)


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


def _read_labels(columns: Columns, group: list[int], ids: np.ndarray | None) -> RawLabels:
    """Reads one column of classes, or one-hot columns."""
    table, title = columns.table, quoted(columns.titles(group))
    if len(group) > 1:
        group, class_names = columns.in_class_order(group)
        values = as_numbers(columns.values(group))
        if class_names and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
            values = np.array(class_names)[values.argmax(1)]
    else:
        values = columns.values(group)
    file = RawLabels(table.path, ids, table.lines, _may_have_header(table), title, values=values)
    file.categories = table.categories(group[0])
    return file
