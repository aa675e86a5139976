"""Tables whose columns have types: Parquet, JSON Lines and data frames. Importing loads pyarrow."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet, types
from pyarrow import json as arrow_json

from agls_jax.errors import InputError
from agls_jax.files import memory
from agls_jax.files.data_table import DataTable, clean

MAX_VALUES = 500_000_000

_RULES = "JSON Lines needs an object a line, one type for each key, and null for a missing value"
_NOT_FINITE = re.compile(r'"(?:\\.|[^"\\])*"|NaN|-?Infinity')  # Strings match, to be left alone.
_FINITE = {"NaN": "null", "Infinity": "null", "-Infinity": "-3e38"}  # The last, for masked logits.
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


@dataclasses.dataclass(frozen=True)
class ArrowTable(DataTable):
    """A table of Arrow columns. Cells become text only when they are asked for as text."""

    _columns: list[pa.Array]

    def __len__(self) -> int:
        return len(self._columns[0])

    def take(self, rows: Sequence[int]) -> list[list[str]]:
        indices = pa.array(rows, pa.int64())
        columns = [_texts(column.take(indices)) for column in self._columns]
        return list(map(list, zip(*columns, strict=True)))

    def column(self, column: int) -> list[str]:
        cells = self._columns[column]
        is_text = types.is_string(cells.type) or types.is_large_string(cells.type)
        return _texts(cells.dictionary_encode() if is_text else cells)  # Cleans each value once.

    def categories(self, column: int) -> list[str] | None:
        cells = self._columns[column]
        return _texts(cells.dictionary) if types.is_dictionary(cells.type) else None

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        values = np.empty((len(self), len(columns)))
        for i, column in enumerate(columns):
            if _is_number(self._columns[column]):
                values[:, i] = self._columns[column].to_numpy(zero_copy_only=False)
            else:
                cells = enumerate(self.column(column))
                values[:, i] = [self._number(cell, row, column) for row, cell in cells]
        return values

    def lists(self, column: int) -> np.ndarray:
        """Returns a column of lists as `[rows, items]`. Nested lists give further axes."""
        cells, shape = self._columns[column], [len(self)]
        if not isinstance(cells.type, _LISTS):
            return super().lists(column)
        while isinstance(cells.type, _LISTS):
            sizes = _sizes(cells)
            if (first := int(np.argmax(sizes != sizes[0]))) or not sizes[0]:
                row = first * len(self) // len(sizes)
                raise self._uneven(row, column, sizes[first], sizes[0])
            cells = cells.flatten()
            shape.append(sizes[0])
        values = cells.to_numpy(zero_copy_only=False) if _is_number(cells) else _texts(cells)
        return np.reshape(values, shape)


def read_parquet(path: Path, data: bytes) -> DataTable:
    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = sum(each.column(i).num_values for each in groups for i in range(each.num_columns))
        if size > MAX_VALUES:
            raise InputError(
                f"{path} holds {size:,} values, and the limit is {MAX_VALUES:,}: "
                "save fewer columns, or a random sample of the rows"
            )
        table = file.read()
    except (pa.ArrowException, OSError, UnicodeError) as error:
        memory.reraise(error)
        raise InputError(
            f"{path} cannot be read as Parquet ({_cause(error)}): it is cut off, damaged or of "
            "another format, so save or copy it again"
        ) from None
    return from_columns(path, zip(table.column_names, table.columns, strict=True))


def read_json_lines(path: Path, text: Iterable[str]) -> DataTable:
    """Reads an object a line. Lines that are lists make one column, 'output'."""
    rows = {number: row for number, line in enumerate(text, 1) if (row := line.strip(" \t\n\x1a"))}
    if not rows:
        raise InputError(f"{path} is empty")
    records = map(_strict_object, rows.values())
    data = pa.py_buffer("\n".join(records).encode())
    # In one block, pyarrow counts the rows of its messages from the start of the file.
    options = arrow_json.ReadOptions(block_size=min(data.size + 1, 2**31 - 1))
    try:
        table = arrow_json.read_json(pa.BufferReader(data), options)
        if any(types.is_timestamp(field.type) for field in table.schema):  # Dates stay as written.
            schema = [
                field.with_type(pa.string()) if types.is_timestamp(field.type) else field
                for field in table.schema
            ]
            typed = arrow_json.ParseOptions(explicit_schema=pa.schema(schema))
            table = arrow_json.read_json(pa.BufferReader(data), options, typed)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise _json_error(path, rows, error) from None
    columns = zip(table.column_names, table.columns, strict=True)
    return from_columns(path, columns, list(rows) if len(rows) == len(table) else None)


def _strict_object(line: str) -> str:
    """The line as a strict JSON object, without the NaN and Infinity that Python writes."""
    if "NaN" in line or "Infinity" in line:
        line = _NOT_FINITE.sub(lambda match: _FINITE.get(match[0], match[0]), line)
    return f'{{"output":{line}}}' if line[0] == "[" else line


def _json_error(path: Path, rows: dict[int, str], error: Exception) -> InputError:
    """The error, with its line. pyarrow names a row whose type differs, but no malformed one."""
    for number, row in rows.items():
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(json.loads(row), dict | list):
                continue
        return InputError(f"{path}, line {number}: this is not a whole object. {_RULES}")
    cause, _, row = _cause(error).partition(" in row ")
    line = f", line {list(rows)[min(int(row), len(rows) - 1)]}" if row.isdigit() else ""
    return InputError(f"{path}{line}: {cause.rstrip('.')}. {_RULES}")


def from_columns(
    path: Path, columns: Iterable[tuple[str, Any]], lines: Sequence[int] | None = None
) -> DataTable:
    """Makes a table of named columns: Arrow's, a data frame's, or lists.

    Each field of a record becomes a column, such as 'image.path'. An index that pandas stored
    comes first and has no name, as in a CSV.
    """
    flat = [part for name, cells in columns for part in _flatten(clean(name), _to_arrow(cells))]
    flat.sort(key=lambda part: not _PANDAS_INDEX.fullmatch(part[0]))
    if not flat or not len(flat[0][1]):
        raise InputError(f"{path} has no rows")
    header = [_PANDAS_INDEX.sub("", name) for name, _ in flat]
    return ArrowTable(path, header, len(header), lines, [], [cells for _, cells in flat])


def _to_arrow(cells: Any) -> pa.Array:
    if hasattr(cells, "to_arrow"):  # Of Polars' types, only an Enum declares its values' order.
        cells = (cells.cast(str) if str(cells.dtype).startswith("Categ") else cells).to_arrow()
    if not isinstance(cells, pa.Array | pa.ChunkedArray):
        try:
            cells = pa.array(cells, from_pandas=True)
        except (ValueError, TypeError, OverflowError, NotImplementedError):
            # Tensors or mixed types are read as the text that a CSV would hold.
            plain = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells)
            texts = ("" if cell is None else str(cell) for cell in plain)
            cells = pa.array(["" if text == "nan" else text for text in texts])
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _flatten(name: str, cells: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Yields columns without records. A list that always has one item is that item."""
    if isinstance(cells, pa.ExtensionArray):
        yield from _flatten(name, cells.storage)
    elif types.is_struct(cells.type):
        for field, part in zip(cells.type, cells.flatten(), strict=True):
            yield from _flatten(f"{name}.{field.name}", part)
    elif not isinstance(cells.type, _LISTS):
        yield name, cells
    elif ((sizes := _sizes(cells)) == 1).all():
        yield from _flatten(name, cells.flatten())
    elif types.is_struct(cells.type.value_type):
        offsets = np.r_[0, sizes.cumsum()]
        for title, part in _flatten(name, cells.flatten()):
            yield title, pa.LargeListArray.from_arrays(offsets, part)
    else:
        yield name, cells


def _sizes(lists: pa.Array) -> np.ndarray:
    return compute.list_value_length(lists).fill_null(0).to_numpy()


def _is_number(cells: pa.Array) -> bool:
    return types.is_integer(cells.type) or types.is_floating(cells.type)


def _texts(cells: pa.Array) -> list[str]:
    """Returns the cells as a CSV would have them. Bytes that are no text, as of images, are ''."""
    if types.is_dictionary(cells.type):
        names = [*_texts(cells.dictionary), ""]
        indices = cells.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return np.array(names, object)[indices].tolist()
    if types.is_integer(cells.type):
        return cells.cast(pa.string()).fill_null("").to_pylist()
    if types.is_floating(cells.type):
        values = cells.to_numpy(zero_copy_only=False)
        return np.where(np.isnan(values), "", values.astype(str)).tolist()
    if not types.is_nested(cells.type) and not types.is_boolean(cells.type):
        try:
            cells = cells.cast(pa.large_string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return [""] * len(cells)
    return ["" if cell is None else clean(str(cell)) for cell in cells.to_pylist()]


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0].removeprefix("JSON parse error: ")
