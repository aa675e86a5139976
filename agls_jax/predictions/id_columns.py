"""Finds the columns of a table that identify or number its rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from agls_jax.predictions import known_names
from agls_jax.predictions.raw import counts_up

if TYPE_CHECKING:
    from agls_jax.predictions.columns import Columns


def find(columns: "Columns") -> tuple[np.ndarray | None, list[int]]:
    """Returns the rows' ids if they have any, and the columns that hold ids or row numbers."""
    table, keys = columns.table, columns.keys
    named = [i for name in known_names.IDS for i, key in enumerate(keys) if key == name]
    named = [i for i in named if not columns.has_fractions(i)]  # A class may be called 'file'.
    numbered = [i for i, key in enumerate(keys) if key in known_names.ROW_NUMBERS]
    numbered = [i for i in numbered if not columns.is_list(i)]
    unknown = keys[0] not in known_names.ALL and not columns.words(0) & known_names.ROLE_WORDS
    if unknown and table.width > 1 and any(columns.samples[0]) and not columns.has_fractions(0):
        if table.header and not keys[0]:
            numbered.append(0)
        elif _first_identifies(columns):
            (named if table.header and not named else numbered).append(0)
    found = [columns.text(i) for i in named]
    found += [ids for i in numbered if not counts_up(ids := columns.text(i))]
    repeating = found[0] if named and named[0] not in columns.by.values() else None
    return next(filter(_is_unique, found), repeating), named + numbered


def _first_identifies(columns: "Columns") -> bool:
    """Whether a first column of unknown meaning is different in every row, as ids are."""
    if not _is_unique(columns.samples[0]) or not _is_unique(ids := columns.text(0)):
        return False
    if counts_up(ids):
        return len(ids) > columns.table.width
    many = len(ids) >= max(20, columns.table.width)  # More than there could be classes.
    return not columns.is_numeric(0) or (many and all(map(str.isdigit, columns.samples[0])))


def _is_unique(cells: np.ndarray | Sequence[str]) -> bool:
    return len(set(np.asarray(cells).tolist())) == len(cells)
