"""Reads delimited text as people and spreadsheets save it."""

import contextlib
import csv
import dataclasses
import gzip
import io
import itertools
import unicodedata
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes
from charset_normalizer.utils import identify_sig_or_bom

from agls_jax.errors import InputError
from agls_jax.files import table_layout
from agls_jax.files.table_layout import Row, is_missing, to_number
from agls_jax.files.writing import unguard

MAX_BYTES = 1_500_000_000

# A row is kept as one string of cells joined by this, which takes a quarter of a list's memory.
_JOIN = "\x1f"


@dataclasses.dataclass(frozen=True)
class DataTable:
    """The data rows of a file, all of one width, without its titles, comments and empty rows."""

    path: Path
    header: list[str] | None  # As written; `find` matches names loosely.
    width: int
    lines: list[int]  # Each row's line in the file, from 1.
    skipped: list[int]  # The lines of titles and comments.
    _rows: list[str]

    def __len__(self) -> int:
        return len(self._rows)

    def where(self, row: int) -> str:
        """Returns the start of a message about a row: 'FILE, line N'."""
        return f"{self.path}, line {self.lines[row]}"

    def title(self, column: int) -> str:
        """Returns what a message calls a column."""
        name = self.header[column] if self.header else ""
        return f"column '{name}'" if name else f"column {column + 1}"

    def find(self, names: Collection[str]) -> list[int]:
        """Returns the columns whose header, as `name_key` spells it, is one of `names`."""
        return [
            i for i, name in enumerate(self.header or ()) if table_layout.name_key(name) in names
        ]

    def row(self, row: int) -> list[str]:
        """Returns a row's cells as text."""
        return [_clean(cell) for cell in self._rows[row].split(_JOIN)]

    def column(self, column: int) -> list[str]:
        """Returns a column's cells as text."""
        return [_clean(row.split(_JOIN, column + 1)[column]) for row in self._rows]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Returns these columns as float64 `[rows, columns]`, with NaN for missing values."""
        for rows in (self._rows, (row.replace(",", ".") for row in self._rows)):
            with contextlib.suppress(ValueError):
                return np.loadtxt(rows, delimiter=_JOIN, usecols=columns, comments=None, ndmin=2)
        values = np.empty((len(self), len(columns)))
        for i in range(len(self)):
            cells = self.row(i)
            values[i] = [self._number(cells[column], i, column) for column in columns]
        return values

    def _number(self, cell: str, row: int, column: int) -> float:
        number = np.nan if is_missing(cell) else to_number(cell)
        if number is None:
            raise InputError(f"{self.where(row)}: {cell!r} in {self.title(column)} is not a number")
        return number


def read_table(path: str | Path, names: Collection[str] = ()) -> DataTable:
    """Reads a CSV, TSV or space-separated file, which may be gzipped.

    Args:
      path: the file.
      names: column names (lower case, with underscores) that mark a row as the header. Without
        one of them, a header is known by being text above numbers.
    """
    path = Path(path)
    text = _open_text(path)
    sample = list(itertools.islice(filter(str.strip, text), table_layout.SAMPLE_ROWS))
    delimiter = table_layout.find_delimiter(sample, path.suffix.lower())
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
    header = start.header and [_clean(name) for name in start.header]
    return DataTable(path, header, width, lines, skipped, rows)


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", unguard(cell.strip()))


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


def _open_text(path: Path) -> io.TextIOWrapper:
    data = _read_bytes(path)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive, not text: save the table as CSV")
    encoding = _encoding(data)
    if "\0" in data[:4096].decode(encoding, "replace"):
        raise InputError(f"{path} is not a text file: save the table as CSV")
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace")


def _encoding(data: bytes) -> str:
    """A table is no prose, so the library gets few candidates and may call none too messy.

    Given every encoding at once, it takes some short UTF-8 tables for Windows-1252 or UTF-16.
    """
    if (marked := identify_sig_or_bom(data)[0]) in ("utf_16", "utf_32"):
        return marked
    candidates = ["utf_16_le", "utf_16_be"] if b"\0" in data[:4] else ["utf_8"]
    match = from_bytes(data, cp_isolation=candidates, threshold=np.inf).best()
    return match.encoding.replace("utf_8", "utf_8_sig") if match else "cp1252"


def _read_bytes(path: Path) -> bytes:
    too_large = InputError(f"{path} holds more than {MAX_BYTES / 1e9:g} GB of text: use an .npz")
    if not path.exists() or path.is_dir():
        raise InputError(f"there is no file {path}")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path} is cut off or damaged ({error}): copy it again") from None
    if len(data) > MAX_BYTES:
        raise too_large
    return data
