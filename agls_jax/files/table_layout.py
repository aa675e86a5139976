"""Tells from the first rows of delimited text its separator, its titles and its header."""

import collections
import contextlib
import csv
import re
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

Row = list[str]

SAMPLE_ROWS = 60
_MAX_TITLES = 20
_NO_DELIMITER = "\x1e"
_MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "?"})
_WRAPPED = re.compile(r"(?:tensor|array|np\.\w+)\(([^,()]+)(?:, \w+=.*)?\)|\[([^,]+)\]")
_INTEGER = re.compile(r"\d+|-1")
_DECIMAL_COMMAS = re.compile(r"(-?\d+(,\d+)?([eE][+-]?\d+)?%?(\s+|$))+")


class TableStart(NamedTuple):
    """How a table starts: `titles` rows to skip, a header if any, then rows of `width` cells."""

    titles: int
    header: Row | None
    width: int


def name_key(name: str) -> str:
    """Returns a name in lower case with underscores: 'True Label' and 'trueLabel' are the same."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return re.sub(r"[\W_]+", "_", name).strip("_").casefold()


def is_missing(cell: str) -> bool:
    """Whether a cell is one of the usual ways to write that there is no value."""
    return cell.strip().lower() in _MISSING


def is_comment(row: Row) -> bool:
    """Whether a row starts with '# '. An id such as '#12' is not a comment."""
    return row[0] == "#" or row[0].startswith("# ")


def to_number(cell: str) -> float | None:
    """Reads 0.5, 0,5, 50%, tensor(0.5) and the like; returns None for other text."""
    text = cell.strip().lstrip("'").replace("\N{MINUS SIGN}", "-")
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[1] or wrapped[2]
    if "_" in text:  # Python reads 1_2 as twelve.
        return None
    try:
        number = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        return None
    return number / 100 if text.endswith("%") else number


def split(lines: Iterable[str], delimiter: str) -> Any:
    """Returns a `csv.reader`. A space as the delimiter stands for any run of white space."""
    if delimiter == " ":
        lines = (" ".join(line.split()) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def split_names(text: str) -> list[str]:
    """Reads a flag such as a,b,c as a row of CSV, so that a quoted name may hold a comma."""
    return [name.strip() for row in split(text.splitlines(), ",") for name in row]


def find_delimiter(lines: list[str], suffix: str) -> str:
    """Returns the separator that splits most rows. Commas come late, as they may be decimal."""
    for delimiter in "\t;|, ":
        if delimiter == "," and _commas_are_decimal(lines):
            continue
        with contextlib.suppress(csv.Error):
            rows = _tail(list(split(lines, delimiter)))
            if delimiter == " ":  # Spaces in a name, as in 'Class 1', separate nothing.
                enough = all if suffix == ".csv" else any
                rows = [row if enough(map(_is_value, row)) else [] for row in rows]
            if 2 * sum(len(row) > 1 for row in rows) > len(rows):
                return delimiter
    return _NO_DELIMITER


def _commas_are_decimal(lines: list[str]) -> bool:
    """Whether rows such as '0,93' are one number rather than two."""
    numeric = [bool(_DECIMAL_COMMAS.fullmatch(line.strip())) for line in lines]
    if True not in numeric or not all(numeric[numeric.index(True) :]):
        return False
    start = numeric.index(True)
    if start:
        return "," not in lines[start - 1]
    return any(re.search(r",0\d|,\d{6}|\d +-?\d", line) for line in lines)


def find_start(rows: list[Row], names: Container[str]) -> TableStart:
    """Finds the header among the first rows that are not empty (see `tables.read_table`)."""
    tail = _tail(rows)
    width = collections.Counter(map(len, tail)).most_common(1)[0][0]
    tail = [row for row in tail if len(row) == width]
    numeric = [
        i for i in range(width) if 2 * sum(to_number(r[i]) is not None for r in tail) >= len(tail)
    ]
    headers = [_as_header(row, width) for row in rows[:_MAX_TITLES]]
    known = [sum(name_key(cell) in names for cell in header or ()) for header in headers]
    if numeric:
        lead = 0
        while lead < len(headers) and not _is_data(rows[lead], rows[lead + 1 :], numeric, names):
            lead += 1
        candidates = [i for i in range(lead) if headers[i]]
    else:
        lead = next(i for i, row in enumerate(rows) if len(row) == width)
        full = next((i for i, row in enumerate(rows) if len(row) == width and all(row)), 0)
        candidates = [i for i, n in enumerate(known) if n >= (1 if i <= full else min(2, width))]
        listed = [i for i in range(width) if all(row[i].startswith("[") for row in tail)]
        if listed and not candidates and lead < len(headers) and "[" not in rows[lead][listed[0]]:
            candidates = [lead] if headers[lead] and rows[lead][listed[0]] else []
    if not candidates:
        return TableStart(lead, None, width)
    best = max(candidates, key=lambda i: (_filled(rows[i]), known[i]))
    header = headers[best] or []
    return TableStart(best, header, len(header))


def _tail(rows: list[Row]) -> list[Row]:
    """Returns the later half of the rows, where there are no titles, without comments."""
    rows = [row for row in rows if not is_comment(row)] or rows
    return rows[len(rows) // 2 :]


def _filled(row: Row) -> int:
    """Counts a row's cells with text, and an empty first one, which heads an index column."""
    return 1 + sum(bool(cell.strip()) for cell in row[1:])


def _as_header(row: Row, width: int) -> Row | None:
    """Returns the row as a header of at least `width` cells, or None if it cannot be one."""
    if row[0] == "#" and len(row) > width:  # np.savetxt writes its header as a comment.
        row = row[1:]
    row = [row[0].removeprefix("# "), *row[1:]]
    while len(row) > width and not row[-1].strip():
        row.pop()
    if len(row) == width - 1:  # R gives the column of row names no header.
        return ["", *row]
    return row if len(row) == width and 2 * _filled(row) >= width else None


def _is_value(cell: str) -> bool:
    return to_number(cell) is not None or (bool(cell.strip()) and is_missing(cell))


def _is_data(row: Row, below: list[Row], numeric: list[int], names: Container[str]) -> bool:
    """Whether a row is data rather than a title or a header, which may hold class numbers."""
    cells = [row[i].strip() for i in numeric if i < len(row)]
    values = [cell for cell in cells if _is_value(cell)]
    if not values or is_comment(row):
        return False
    named = any(name_key(cell) in names for cell in row)
    if all(map(is_missing, values)):  # A header may name a class 'none'.
        return len(values) == len(cells) and not (named and all(cells))
    if named:
        values = [value for value in values if not is_missing(value)]
    if not _is_value(row[0]) and any(
        _filled(other) > _filled(row) and not any(map(_is_value, other)) for other in below
    ):
        return False  # A title such as 'Seed,3', above a header.
    if not all(map(_INTEGER.fullmatch, values)):
        return True
    numbers = [int(value) for value in values]
    if numbers != sorted(set(numbers)):
        return True
    counts_up = numbers == list(range(numbers[0], numbers[0] + len(numbers))) and numbers[0] <= 1
    if counts_up and len(values) < len(cells) and (named or not row[0].strip()):
        return False
    columns = [i for i in numeric if i < len(row) and row[i].strip() in values]
    whole = (all(_INTEGER.fullmatch(r[i].strip()) for i in columns if i < len(r)) for r in below)
    return not below or any(whole) or (len(numbers) == 1 and numbers != [0])
