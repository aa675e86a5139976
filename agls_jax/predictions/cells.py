"""Reads a table's columns as scores, classes or ids."""

import re

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files.table_layout import is_missing, key, to_number
from agls_jax.files.tables import Table
from agls_jax.predictions import names
from agls_jax.predictions.saved import counts_up, is_whole

_SAMPLE = 50
_LIST = re.compile(r"(?:tensor|array)?\(?\[+(.*?)\]+(?:,\s*\w+=.*)?\)?", re.S)
_TYPE = re.compile(r"np\.\w+\(|\)")


def sample(table: Table) -> list[list[str]]:
    """Returns some cells of each column, from rows spread over the table."""
    rows = [table.row(i) for i in range(0, len(table), max(1, len(table) // _SAMPLE))]
    return [list(cells) for cells in zip(*rows, strict=True)]


def is_numeric(cells: list[str]) -> bool:
    """Whether a column is meant to hold numbers, though some may be missing or mistyped."""
    filled = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(to_number(cell) is not None for cell in filled) >= len(filled)


def is_list(cells: list[str]) -> bool:
    """Whether a column holds a list in each cell, as pandas writes a column of arrays."""
    return all(_LIST.fullmatch(cell) and to_number(cell) is None for cell in cells[:1])


def lists(table: Table, column: int) -> np.ndarray:
    """Returns a column of lists as `[rows, classes]`."""
    rows: list[np.ndarray] = []
    for i, cell in enumerate(table.column(column)):
        match = _LIST.fullmatch(cell)
        items = _TYPE.sub("", match[1]).replace(",", " ").split() if match else [cell]
        try:
            rows.append(np.array(items, float))
        except ValueError:
            cause = "was shortened with '...'" if "..." in items else "is not a list of numbers"
            raise InputError(
                f"{table.where(i)}: the cell in {table.title(column)} {cause}; "
                "save one column a class"
            ) from None
        if len(items) != len(rows[0]):
            raise InputError(f"{table.where(i)}: {len(items)} scores, after rows of {len(rows[0])}")
    return np.stack(rows)


def scores(table: Table, columns: list[int]) -> np.ndarray:
    """Returns `[rows, columns]`: integers if they were written as such, else floats."""
    values = table.numbers(columns)
    first = table.row(0)
    if all(first[i].isdigit() for i in columns) and is_whole(values) and values.max() < 2**31:
        return values.astype(np.int64) if values.min() >= 0 else values
    return values


def classes(table: Table, column: int) -> np.ndarray:
    """Returns a column of classes as text, `[rows]`."""
    return np.array(table.column(column))


def find_ids(table: Table, samples: list[list[str]]) -> tuple[np.ndarray | None, list[int]]:
    """Returns the rows' ids if they have any, and the columns that hold ids or row numbers."""
    keys = [key(name) for name in table.header or [""] * table.width]
    named = sorted(table.find(names.IDS), key=lambda i: names.IDS.index(keys[i]))
    named = [i for i in named if not _has_fractions(samples[i])]  # A class may be called 'file'.
    numbered = table.find(names.ROW_NUMBERS)
    first = samples[0]
    if table.width > 1 and keys[0] not in names.ALL and any(first) and not _has_fractions(first):
        if table.header and not keys[0]:
            numbered.append(0)
        elif _identifies(table, first):
            (named if table.header and not named else numbered).append(0)
    found = [classes(table, i) for i in named]
    found += [ids for i in numbered if not counts_up(ids := classes(table, i))]
    unique = (ids for ids in found if len(set(ids.tolist())) == len(ids))
    return next(unique, found[0] if named else None), named + numbered


def _has_fractions(cells: list[str]) -> bool:
    return is_list(cells) or any((to_number(cell) or 0) % 1 > 0 for cell in cells)


def _identifies(table: Table, cells: list[str]) -> bool:
    """Whether a first column of unknown meaning is different in every row, as ids are."""
    if len(set(cells)) < len(cells):
        return False
    ids = classes(table, 0)
    if not is_numeric(cells):
        return len(set(ids.tolist())) == len(ids)
    if counts_up(ids):
        return len(ids) > table.width
    many = len(ids) >= max(20, table.width)  # More than there could be classes.
    return many and all(map(str.isdigit, cells)) and len(set(ids.tolist())) == len(ids)
