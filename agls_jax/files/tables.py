"""Reads a table: delimited text as people and spreadsheets save it, Parquet or JSON Lines."""

import contextlib
import csv
import dataclasses
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from types import ModuleType

import numpy as np
from charset_normalizer import from_bytes
from charset_normalizer.utils import identify_sig_or_bom

from agls_jax.errors import InputError
from agls_jax.files import table_layout
from agls_jax.files.data_table import DataTable, clean
from agls_jax.files.table_layout import Row

MAX_BYTES = 1_500_000_000
PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")

_JSON_LINE = re.compile(r'\[?\{\s*".*\}\]?')
# A row is kept as one string of cells joined by this, which takes a quarter of a list's memory.
_JOIN = "\x1f"


@dataclasses.dataclass(frozen=True)
class _TextTable(DataTable):
    _rows: list[str]

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, rows: Sequence[int]) -> list[list[str]]:
        return [[clean(cell) for cell in self._rows[row].split(_JOIN)] for row in rows]

    def column(self, column: int) -> list[str]:
        return [clean(row.split(_JOIN, column + 1)[column]) for row in self._rows]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        for rows in (self._rows, (row.replace(",", ".") for row in self._rows)):
            with contextlib.suppress(ValueError):
                return np.loadtxt(rows, delimiter=_JOIN, usecols=columns, comments=None, ndmin=2)
        return super().numbers(columns)


def read_table(path: str | Path, names: Container[str] = ()) -> DataTable:
    """Reads Parquet, JSON Lines, or a CSV, TSV or space-separated file. Any may be gzipped.

    Args:
      path: the file.
      names: column names (lower case, with underscores) that mark a row of delimited text as the
        header. Without one of them, a header is known by being text above numbers.
    """
    path = Path(path)
    if not path.exists() or path.is_dir():
        raise InputError(f"there is no file {path}")
    _check_size(path, path.stat().st_size)
    return parse_table(path, path.read_bytes(), names, path.name)


def parse_table(path: Path, data: bytes, names: Container[str], file_name: str) -> DataTable:
    """Reads `data` as `read_table` would a file called `file_name`. Messages call it `path`."""
    data, file_name = _unpack(path, data), file_name.lower()
    suffix = Path(file_name.removesuffix(".gz")).suffix
    if data.startswith(b"PAR1\x15") or suffix in PARQUET_SUFFIXES:
        return _arrow().read_parquet(path, data)
    text = _open_text(path, data)
    first, second, *_ = *itertools.islice(filter(None, map(str.strip, text)), 2), "", ""
    text.seek(0)
    if suffix in JSON_LINES_SUFFIXES or (_JSON_LINE.fullmatch(first) and _JSON_LINE.match(second)):
        return _arrow().read_json_lines(path, text)
    if suffix == ".json":
        raise InputError(
            f"{path} is JSON, but not JSON Lines: save one object a line, as pandas does with "
            "to_json(path, orient='records', lines=True)"
        )
    return _read_delimited(path, text, names, Path(file_name).suffix)


def _arrow() -> ModuleType:
    """Imports `arrow_tables`, so that only the formats that need pyarrow wait for it."""
    from agls_jax.files import arrow_tables

    return arrow_tables


def _read_delimited(
    path: Path, text: io.TextIOWrapper, names: Container[str], suffix: str
) -> DataTable:
    sample = list(itertools.islice(filter(str.strip, text), table_layout.SAMPLE_ROWS))
    delimiter = table_layout.find_delimiter(sample, suffix)
    text.seek(0)
    rows = _split(path, text, delimiter)
    head = list(itertools.islice(rows, table_layout.SAMPLE_ROWS))
    if not head:
        raise InputError(f"{path} is empty")
    start = table_layout.find_start([cells for _, cells in head], names)
    titles = [line for line, _ in head[: start.titles]]
    body = itertools.chain(head[start.titles + (start.header is not None) :], rows)
    return _collect(path, start, titles, body)


def _collect(
    path: Path, start: table_layout.TableStart, skipped: list[int], body: Iterator[tuple[int, Row]]
) -> DataTable:
    """Checks the width of every row, and leaves out comments and repeats of the header."""
    lines, rows, width = [], [], start.width
    for line, cells in body:
        if cells == start.header or (len(cells) != width and table_layout.is_comment(cells)):
            skipped.append(line)
        elif len(cells) < width or "".join(cells[width:]).strip():
            raise InputError(
                f"{path}, line {line}: other rows have {width} cells and this has {len(cells)}. "
                "Is the file cut off, or is a separator missing or stray?"
            )
        else:
            lines.append(line)
            rows.append(_JOIN.join(cells[:width]))
            if rows[-1].count(_JOIN) >= width:
                raise InputError(f"{path}, line {line}: a control character; is the file damaged?")
    if not rows:
        raise InputError(f"{path} has a header but no rows")
    header = start.header and [clean(name) for name in start.header]
    return _TextTable(path, header, width, lines, skipped, rows)


def _split(path: Path, text: io.TextIOWrapper, delimiter: str) -> Iterator[tuple[int, Row]]:
    """Yields the line and the cells of each row that is not empty."""
    reader = table_layout.split(text, delimiter)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip(" \t\xa0\x1a") for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quote is not closed ({error})") from None


def _open_text(path: Path, data: bytes) -> io.TextIOWrapper:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive, not text: save the table as CSV")
    encoding = _encoding(data)
    if "\0" in data[:4096].decode(encoding, "replace"):
        raise InputError(f"{path} is not a text file: save the table as CSV")
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace")


def _encoding(data: bytes) -> str:
    """The text's encoding. The library gets few candidates, and may reject none as too messy.

    Given every encoding at once, it takes some short UTF-8 tables for Windows-1252 or UTF-16.
    """
    if (marked := identify_sig_or_bom(data)[0]) in ("utf_16", "utf_32"):
        return marked
    candidates = ["utf_16_le", "utf_16_be"] if b"\0" in data[:4] else ["utf_8"]
    match = from_bytes(data, cp_isolation=candidates, threshold=np.inf).best()
    return match.encoding.replace("utf_8", "utf_8_sig") if match else "cp1252"


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds more than {MAX_BYTES / 1e9:g} GB: use an .npz")


def _unpack(path: Path, data: bytes) -> bytes:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path} is cut off or damaged ({error}): copy it again") from None
    _check_size(path, len(data))
    return data
