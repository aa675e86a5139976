"""Predictions or labels that a program holds. Their libraries are known by their methods alone."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files.data_table import DataTable
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.predictions.containers import named_arrays
from agls_jax.predictions.known_names import split


@dataclasses.dataclass(frozen=True, eq=False)
class InMemory:
    """Stands wherever the readers take a path.

    Attributes:
      name: what messages call it.
      value: an array or a tensor, a list, a mapping of arrays, or a data frame or one column of it.
    """

    name: str
    value: Any = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return self.name


def open_memory(source: InMemory, is_labels: bool) -> DataTable | dict[str, np.ndarray]:
    """Returns the value as a file's content would be: a table, or named arrays."""
    path, value = Path(source.name), source.value
    if columns := _columns(value, is_labels):
        return _table(path, columns)
    if hasattr(value, "abstain") and dataclasses.is_dataclass(value):  # From `Model.predict`.
        value = {"predicted" if name == "labels" else name: x for name, x in vars(value).items()}
    elif isinstance(value, tuple):
        value = value._asdict() if hasattr(value, "_asdict") else list(value)
    arrays = named_arrays(path, value)
    if is_labels and (labels := arrays.get("arr_0")) is not None and labels.dtype.kind == "f":
        arrays["arr_0"] = np.where(np.isnan(labels), UNLABELLED, labels)  # As pandas means NaN.
    families = [parts[0] for name in arrays if (parts := split(name)) and parts[0] != "arr"]
    shapes = {array.shape for array in arrays.values()}
    if len(set(families)) < len(families) and [*map(len, shapes)] == [1]:  # prob_0, prob_1, ...
        return _table(path, list(arrays.items()))
    if not arrays:
        raise InputError(
            f"{path} is a {type(source.value).__name__} without an array of real numbers or text: "
            "give an array, a list, a dict of arrays, a DataFrame or a path"
        )
    return arrays


def pandas_index(source: object) -> Any:
    """Returns the index of a pandas object, and else None."""
    if isinstance(source, InMemory) and hasattr(source.value, "iloc"):
        return source.value.index
    return None


def _table(path: Path, columns: list[tuple[str, Any]]) -> DataTable:
    from agls_jax.files import arrow_tables  # Slow to import.

    return arrow_tables.from_columns(path, columns)


def _columns(value: Any, is_labels: bool) -> list[tuple[str, Any]]:
    """Returns the named columns of whatever is a table or one column, and else none."""
    if hasattr(value, "collect_schema"):  # A Polars frame, which may be lazy.
        return [(column.name, column) for column in value.lazy().collect()]
    if hasattr(value, "column_names") and hasattr(value, "columns"):  # Arrow's.
        return list(zip(value.column_names, value.columns, strict=True))
    if hasattr(value, "iloc") and value.ndim == 2:
        return [*_index(value), *((str(name), column) for name, column in value.items())]
    if any(hasattr(value, method) for method in ("iloc", "to_frame", "codes", "to_pylist")):
        name = "label" if is_labels else getattr(value, "name", None)
        return [*_index(value), (name if name and isinstance(name, str) else "output", value)]
    if getattr(getattr(value, "dtype", None), "names", None):
        return [(name, value[name].tolist()) for name in value.dtype.names]
    if isinstance(value, list) and value:
        if all(isinstance(row, Mapping) for row in value) and _is_row(value[0]):
            names = dict.fromkeys(name for row in value for name in row)
            return [(str(name), [row.get(name) for row in value]) for name in names]
        if isinstance(value[0], list) and value[0] and _is_row(value[0][0]):
            return [("output", value)]
    return []


def _is_row(item: Any) -> bool:
    """Whether this is one example's record, rather than a batch of tensors."""
    return isinstance(item, Mapping) and not any(
        hasattr(x, "shape") and x.shape for x in item.values()
    )


def _index(value: Any) -> list[tuple[str, Any]]:
    """Returns a pandas index as columns. Unnamed row numbers are no ids (see `row_ids`)."""
    if not hasattr(value, "iloc"):
        return []
    levels = map(value.index.get_level_values, range(value.index.nlevels))
    taken = list(getattr(value, "columns", ()))
    return [
        (str(level.name or ""), level)
        for level in levels
        if (level.name or level.dtype.kind not in "iu") and level.name not in taken
    ]
