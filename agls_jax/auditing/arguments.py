"""Turns the arguments of `agls_jax.audit`, which may take many forms, into those of `Inputs`."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from agls_jax.auditing.inputs import Sources
from agls_jax.predictions import InMemory
from agls_jax.predictions.slice_columns import typed

_SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".csv", ".tsv", ".txt", ".parquet", ".jsonl", ".gz")
_NO_VALUE = ("None", "nan", "<NA>", "NaT")


def _source(name: str, value: Any) -> str | InMemory:
    is_path = isinstance(value, str | os.PathLike)
    return os.path.expanduser(value) if is_path else InMemory(name, value)


def _is_whole(item: Any) -> bool:
    """Whether an item of a list is a file, a table or a matrix, rather than one example."""
    if isinstance(item, str):
        return item.lower().endswith(_SUFFIXES) or os.path.isfile(os.path.expanduser(item))
    return isinstance(item, os.PathLike) or len(getattr(item, "shape", ())) >= 2


def names_a_column(labels: Any) -> bool:
    return isinstance(labels, str) and not _is_whole(labels) and os.sep not in labels


def sources(name: str, value: Any, rivals: bool = False) -> Sources:
    """One source, or those in a list. A dict holds one's arrays, or else `rivals` by name."""
    if value is None:
        return []
    if rivals and isinstance(value, Mapping):
        return [_source(str(key), item) for key, item in value.items()]
    if isinstance(value, list | tuple) and not hasattr(value, "_asdict") and len(value):
        first = value[0]
        if _is_whole(first) or (rivals and not np.isscalar(first)):
            return [_source(f"{name}[{place}]", item) for place, item in enumerate(value)]
    return [_source(name, value)]


def _column(values: Any) -> np.ndarray:
    array = np.atleast_1d(np.asarray(values.tolist() if hasattr(values, "detach") else values))
    if array.dtype.kind not in "biufU":
        texts = [x.decode() if isinstance(x, bytes) else str(x) for x in array.ravel()]
        missing = [not isinstance(x, str) and str(x) in _NO_VALUE for x in array.ravel()]
        array = np.where(missing, "", texts).reshape(array.shape)
    return typed(array.ravel()).reshape(
        array.shape[:1] if array.size == len(array) else array.shape
    )


def slicing(by: Any) -> tuple[list[str], dict[str, np.ndarray]]:
    """Splits `by` into the names of the input's columns, and columns that are given outright."""
    if by is None or isinstance(by, str):
        return [] if by is None else [by], {}
    is_text = isinstance(by, list | tuple | set) and all(isinstance(name, str) for name in by)
    if is_text and len(set(by)) == len(by):
        return list(by), {}
    if isinstance(by, Mapping) or hasattr(by, "columns"):
        return [], {str(name): _column(by[name]) for name in getattr(by, "columns", by)}
    return [], {str(getattr(by, "name", None) or "slice"): _column(by)}
