"""Turns the arguments of `agls_jax.audit`, which may take many forms, into those of `Inputs`."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from agls_jax.auditing.inputs import GivenColumn, Sources
from agls_jax.files.locations import local_path
from agls_jax.predictions import InMemory
from agls_jax.predictions.containers import dates_as_text, has_no_value

_SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".csv", ".tsv", ".txt", ".parquet", ".jsonl", ".gz")
_MOST_COLUMNS = 10  # A longer list holds a value for each example.


def _source(name: str, value: Any) -> str | InMemory:
    is_path = isinstance(value, str | os.PathLike)
    return local_path(name, value) if is_path else InMemory(name, value)


def _is_file(item: Any) -> bool:
    if isinstance(item, str):
        return item.lower().endswith(_SUFFIXES) or os.path.isfile(os.path.expanduser(item))
    return isinstance(item, os.PathLike)


def names_a_column(labels: Any) -> bool:
    return isinstance(labels, str) and not _is_file(labels) and os.sep not in labels


def sources(name: str, value: Any, rivals: bool = False) -> Sources:
    """Makes a source of each item in a list of files, tables or `rivals`; else one of `value`."""
    if value is None:
        return []
    if rivals and isinstance(value, Mapping):
        return [_source(str(key), item) for key, item in value.items()]
    if isinstance(value, list | tuple) and not hasattr(value, "_asdict") and len(value):
        first = value[0]
        if _is_file(first) or hasattr(first, "columns") or (rivals and not np.isscalar(first)):
            return [_source(f"{name}[{place}]", item) for place, item in enumerate(value)]
    return [_source(name, value)]


def _text(value: Any) -> str:
    if isinstance(value, str | bytes):
        return value.decode(errors="replace") if isinstance(value, bytes) else value
    return "" if has_no_value(value) else str(value).removesuffix(" 00:00:00")


def _values(items: Any) -> np.ndarray:
    """Floats if the items are numbers that floats can hold, and else text."""
    array = np.ravel(items.tolist() if hasattr(items, "detach") else items)
    kind = array.dtype.kind
    if kind == "U":
        return array
    if kind == "M":
        return dates_as_text(array)
    if kind == "f" or (kind in "iu" and not (abs(array) > 2**53).any()):
        return array.astype(float)
    texts = list(map(_text, array.tolist()))
    given = (value for value, text in zip(array.tolist(), texts, strict=True) if text)
    if kind == "O" and all(type(value) in (int, float) for value in given):
        return np.array([float(text or "nan") for text in texts])
    return np.array(texts)


def _column(values: Any) -> GivenColumn:
    """A column to slice by. Categories become text, so that they are never cut into ranges."""
    items = values.to_list() if hasattr(values, "to_list") else values
    is_category = "categor" in str(getattr(values, "dtype", "")).lower()
    array = np.array(list(map(_text, items))) if is_category else _values(items)
    return GivenColumn(array, values.index if hasattr(values, "iloc") else None)


def slicing(by: Any) -> tuple[list[str], dict[str, GivenColumn]]:
    """Splits `by` into the names of the input's columns, and columns that are given outright."""
    if isinstance(by, Mapping) or hasattr(by, "columns"):
        return [], {str(name): _column(by[name]) for name in getattr(by, "columns", by)}
    is_list = isinstance(by, list | tuple | set) and len(by) <= _MOST_COLUMNS
    parts = [] if by is None else [by]
    if is_list and all(isinstance(part, str) or hasattr(part, "__len__") for part in by):
        parts = list(by)
    columns: dict[str, GivenColumn] = {}
    for values in (part for part in parts if not isinstance(part, str)):
        name = str(getattr(values, "name", None) or "slice")
        columns[f"{name} {len(columns) + 1}" if name in columns else name] = _column(values)
    return [part for part in parts if isinstance(part, str)], columns
