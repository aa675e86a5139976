"""Reads the table of an image list, with what its file names reveal about cells and header."""

import collections
import dataclasses
import re
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from agls_jax.datasets.image_files import IMAGE_SUFFIXES, has_image_suffix
from agls_jax.errors import InputError
from agls_jax.files import table_layout
from agls_jax.files.data_table import DataTable
from agls_jax.files.tables import read_table

_PATH_THEN_CELLS = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))\s+(.+)", re.I)


def read(path: Path, names: Collection[str], *, needs_two_columns: bool) -> DataTable:
    """As `read_table`, but spaces separate a path from its label in a file of any name."""
    try:
        table = read_table(path, names)
    except InputError:
        if path.suffix.lower() not in (".txt", ".tsv") or not path.is_file():
            raise
        # The paths may hold spaces, at which a .csv is not split.
        table = read_copy(path, path.read_bytes(), names, ".csv")
    if (
        table.header
        or table.lines is None
        or any(any(table.column(i)) for i in range(1, table.width))
    ):
        return table
    lines = table.column(0)
    if not needs_two_columns and 2 * sum(map(_starts_with_path, lines)) <= len(lines):
        return table
    text = [""] * table.lines[-1]
    for number, cells in zip(table.lines, _split_at_spaces(lines), strict=True):
        text[number - 1] = "\t".join(cells)
    return read_copy(path, "\n".join(text).encode(), names, ".tsv")


def read_copy(path: Path, data: bytes, names: Collection[str], suffix: str) -> DataTable:
    """Reads `data` as a file with this suffix, which messages call `path`."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"list{suffix}")
        copy.write_bytes(data)
        try:
            return dataclasses.replace(read_table(copy, names), path=path)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(path))) from None


def _starts_with_path(line: str) -> bool:
    return not has_image_suffix(line) and bool(_PATH_THEN_CELLS.fullmatch(line))


def _split_at_spaces(lines: list[str]) -> list[list[str]]:
    """In a row with more cells than the others, the spaces are taken to be in the path."""
    rows = [line.split() for line in lines]
    widths = collections.Counter(len(row) for row in rows if any(map(has_image_suffix, row)))
    for i, line in enumerate(lines):
        if table_layout.is_comment([line]):
            rows[i] = []
        elif len(widths) > 1 and (match := _PATH_THEN_CELLS.fullmatch(line)):
            rows[i] = [match[1], *match[2].split()]
    return rows


def with_header(table: DataTable, row: int) -> DataTable:
    """The rows below `row`, which was taken for data and is their header."""
    assert table.lines is not None
    rows = table.take(range(row + 1, len(table)))
    return _from_rows(table, table.row(row), rows, table.lines[row + 1 :])


def without_header(table: DataTable) -> DataTable:
    """The same rows below a first one, which was taken for their header."""
    assert table.header and table.lines is not None
    rows, lines = [table.header, *table.take(range(len(table)))], [table.lines[0] - 1, *table.lines]
    return dataclasses.replace(_from_rows(table, table.header, rows, lines), header=None)


def _from_rows(
    table: DataTable, header: list[str], rows: list[list[str]], lines: Sequence[int]
) -> DataTable:
    from agls_jax.files.arrow_tables import from_columns  # Slow to import.

    columns = zip(header, zip(*rows, strict=True), strict=True)
    return dataclasses.replace(from_columns(table.path, columns, lines), skipped=table.skipped)
