"""Pairs the rows of two files, by their ids if both have them."""

from typing import Any

import numpy as np

from agls_jax.errors import InputError
from agls_jax.predictions.path_matching import row_numbers
from agls_jax.predictions.raw import RawFile, RawLabels, RawPredictions, counts_up
from agls_jax.predictions.suggested_lists import DRAW_ONE, is_of_a_run


def label_rows(labels: RawLabels, file: RawPredictions) -> np.ndarray:
    """Returns the row of `labels` for each row of `file`, or -1: by id, or else in order."""
    if file.ids is not None and labels.ids is not None and not _share_index(file, labels):
        rows = positions(labels, file)
        if labels.are_ranked and is_of_a_run(labels.path) and (rows < 0).any():
            raise InputError(
                f"{labels.path} lists what a run learnt from, which is no fair sample of these "
                f"predictions. To measure accuracy, fill in and audit the list of: {DRAW_ONE}"
            )
        return rows
    if labels.are_ranked:
        return _by_row_number(labels, file)
    if len(labels.values) != file.shape[1]:
        raise InputError(
            f"{file.path} has {file.shape[1]:,} examples (shape {file.shape}) but {labels.path} "
            f"has {len(labels.values):,} labels: is one cut off, transposed, or from another split?"
        )
    check_indexes(file.path, file.index, labels.path, labels.index)
    return np.arange(file.shape[1])


def _by_row_number(labels: RawLabels, file: RawPredictions) -> np.ndarray:
    """The row of a list of suspects for each example, which it names as FILE[17]; or -1."""
    numbers = row_numbers([""] if labels.ids is None else labels.ids.tolist())
    if numbers.min() < 0 or numbers.max() >= file.shape[1] or np.bincount(numbers).max() > 1:
        raise InputError(
            f"{labels.path} is sorted by suspicion, and {file.path} has no ids by which to find "
            "its rows: give the predictions that the list was made from"
        )
    rows = np.full(file.shape[1], -1)
    rows[numbers] = np.arange(len(numbers))
    return rows


def _share_index(first: RawFile, second: RawFile) -> bool:
    """Whether they are parts of one pandas frame, whose index outranks a column of ids."""
    a, b = first.index, second.index
    tells_rows = a is not None and a.is_unique and (a.name is not None or a.dtype.kind not in "iu")
    return tells_rows and a.identical(b)


def check_indexes(first: object, a: Any, second: object, b: Any) -> None:
    """Refuses to pair by position two things whose pandas indexes would pair them otherwise."""
    if a is not None and b is not None and not a.equals(b) and a.symmetric_difference(b).empty:
        raise InputError(
            f"{first} and {second} have the same index in different orders: pair their "
            "rows by index with .sort_index() on both, or by position with .reset_index(drop=True)"
        )


def positions(source: RawFile, wanted: RawFile) -> np.ndarray:
    """Returns the row of `source` for each id of `wanted`, or -1."""
    assert source.ids is not None and wanted.ids is not None
    if np.array_equal(source.ids, wanted.ids):
        return np.arange(len(wanted.ids))
    if len(source.ids) == len(wanted.ids) and counts_up(source.ids) and counts_up(wanted.ids):
        raise InputError(
            f"the ids count from {wanted.ids[0]} in {wanted.path} and from {source.ids[0]} in "
            f"{source.path}: number them alike"
        )
    rows: dict[str, int] = {}
    for row, name in enumerate(source.ids.tolist()):
        if rows.setdefault(name, row) != row:
            raise InputError(f"{source.where(row)}: id '{name}' repeats, so rows cannot be joined")
    found = np.array([rows.get(name, -1) for name in wanted.ids.tolist()])
    if found.max() < 0:
        raise InputError(
            f"{wanted.path} and {source.path} share no id ('{wanted.ids[0]}', '{source.ids[0]}'): "
            "write the ids alike, or delete one file's id column to pair the rows in order"
        )
    return found
