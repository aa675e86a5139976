"""The table that a CSV, Parquet or JSON Lines file, or a data frame, becomes."""

import abc
import dataclasses
import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files.table_layout import is_missing, name_key, to_number
from agls_jax.files.writing import unguard

_LIST = re.compile(r"(?:tensor|array)?\(?\[+(.*?)\]+(?:,\s*\w+=.*)?\)?", re.S)
_TYPE = re.compile(r"np\.\w+\(|\)")
_QUOTED = re.compile(r"""(['"])(.*?)(?<!\\)\1""")


@dataclasses.dataclass(frozen=True)
class DataTable(abc.ABC):
    """The data rows of a file, all of one width, without its titles, comments and empty rows."""

    path: Path
    header: list[str] | None  # As written; `find` matches names loosely.
    width: int
    lines: Sequence[int] | None  # Each row's line from 1, if the file is text.
    skipped: list[int]  # The lines of titles and comments.

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def take(self, rows: Sequence[int]) -> list[list[str]]:
        """Returns these rows' cells as text."""

    @abc.abstractmethod
    def column(self, column: int) -> list[str]:
        """Returns a column's cells as text, with '' where there is no value."""

    def row(self, row: int) -> list[str]:
        """Returns a row's cells as text."""
        return self.take([row % len(self)])[0]

    def where(self, row: int) -> str:
        """Returns the start of a message about a row: 'FILE, line N'."""
        return place(self.path, self.lines, row % len(self))

    def title(self, column: int) -> str:
        """Returns what a message calls a column."""
        name = self.header[column] if self.header else ""
        return f"column '{name}'" if name else f"column {column + 1}"

    def find(self, names: Collection[str]) -> list[int]:
        """Returns the columns whose header, as `name_key` spells it, is one of `names`."""
        return [i for i, name in enumerate(self.header or ()) if name_key(name) in names]

    def categories(self, column: int) -> list[str] | None:
        """Returns the values that a categorical column declares, in their order."""
        return None

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Returns these columns as float64 `[rows, columns]`, with NaN for missing values."""
        values = np.empty((len(self), len(columns)))
        for i in range(len(self)):
            cells = self.row(i)
            values[i] = [self._number(cells[column], i, column) for column in columns]
        return values

    def lists(self, column: int) -> np.ndarray:
        """Returns a column with a list in each cell as `[rows, items]`, numbers or text."""
        rows: list[np.ndarray] = []
        for i, cell in enumerate(self.column(column)):
            items = list_items(cell)
            if rows and len(items) != len(rows[0]):
                raise self._uneven(i, column, len(items), len(rows[0]))
            quoted = _QUOTED.match(cell.lstrip("[ "))
            rows.append(np.array(items) if quoted else self._list_of_numbers(items, i, column))
        return np.stack(rows)

    def _number(self, cell: str, row: int, column: int) -> float:
        number = np.nan if is_missing(cell) else to_number(cell)
        if number is None:
            raise InputError(f"{self.where(row)}: {cell!r} in {self.title(column)} is not a number")
        return number

    def _list_of_numbers(self, items: list[str], row: int, column: int) -> np.ndarray:
        try:
            return np.array(items, float)
        except ValueError:
            cause = "was shortened with '...'" if "..." in items else "is not a list of numbers"
            raise InputError(
                f"{self.where(row)}: the cell in {self.title(column)} {cause}; "
                "save one column a class"
            ) from None

    def _uneven(self, row: int, column: int, size: int, usual: int) -> InputError:
        return InputError(
            f"{self.where(row)}: the list in {self.title(column)} has length {size}, after rows "
            f"of {usual}; correct or delete the row"
        )


def place(path: Path, lines: Sequence[int] | None, row: int) -> str:
    """Returns the start of a message about a row: its line if it has one, or else its index."""
    if lines is not None and row < len(lines):
        return f"{path}, line {lines[row]}"
    return f"{path}, row {row} (counting from 0)"


def clean(cell: str) -> str:
    """Returns a cell's text in the one spelling in which cells are compared."""
    return unicodedata.normalize("NFC", unguard(cell.strip()))


def is_list(cell: str) -> bool:
    """Whether a cell holds a list, as pandas writes a column of arrays. '[0.5]' is a number."""
    return bool(_LIST.fullmatch(cell)) and to_number(cell) is None


def list_items(cell: str) -> list[str]:
    """Returns the items of a list as Python, NumPy or JSON writes it."""
    inside = match[1] if (match := _LIST.fullmatch(cell)) else cell
    if quoted := _QUOTED.findall(inside):
        return [clean(text) for _, text in quoted]
    return _TYPE.sub("", inside).replace(",", " ").split()
