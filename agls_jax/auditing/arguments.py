"""Turns the arguments of `agls_jax.audit`, which may take many forms, into those of `Inputs`."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from agls_jax.auditing.inputs import GivenColumn, Sources
from agls_jax.predictions import InMemory

_SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".csv", ".tsv", ".txt", ".parquet", ".jsonl", ".gz")
_NO_VALUE = ("None", "nan", "<NA>", "NaT")
_MOST_COLUMNS = 10  # A longer list holds a value for each example.


def _source(name: str, value: Any) -> str | InMemory:
    is_path = isinstance(value, str | os.PathLike)
    return os.path.expanduser(value) if is_path else InMemory(name, value)


def _is_file(item: Any) -> bool:
    if isinstance(item, str):
        return item.lower().endswith(_SUFFIXES) or os.path.isfile(os.path.expanduser(item))
    return isinstance(item, os.PathLike)


def names_a_column(labels: Any) -> bool:
    return isinstance(labels, str) and not _is_file(labels) and os.sep not in labels


def sources(name: str, value: Any, rivals: bool = False) -> Sources:
    """One source, or a list's files, tables or `rivals`. The readers make sense of other lists."""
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
    return "" if str(value) in _NO_VALUE else str(value).removesuffix(" 00:00:00")


def _column(values: Any) -> GivenColumn:
    """Text and categories name slices as they are; only numbers may be cut into ranges."""
    is_category = "categor" in str(getattr(values, "dtype", "")).lower()
    items = values.to_list() if hasattr(values, "to_list") else values
    array = np.ravel(items.tolist() if hasattr(items, "detach") else items)
    if array.dtype.kind == "M":
        array = np.datetime_as_string(array, unit="auto").astype(object)
        array[array == "NaT"] = None
    if is_category:
        array = np.array(list(items), object)
    if array.dtype.kind in "iuf" and not (array.dtype.kind != "f" and (abs(array) > 2**53).any()):
        array = array.astype(float)
    elif array.dtype.kind != "U":
        texts = list(map(_text, array.tolist()))
        given = (value for value, text in zip(array.tolist(), texts, strict=True) if text)
        numeric = array.dtype == object and all(type(value) in (int, float) for value in given)
        array = np.array(
            [float(t or "nan") for t in texts] if numeric and not is_category else texts
        )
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
