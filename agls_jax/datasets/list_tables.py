"""Reads the table of an image list, with what its file names reveal about cells and header."""

import dataclasses
import re
from pathlib import Path

from agls_jax.datasets import list_columns
from agls_jax.datasets.image_files import IMAGE_SUFFIXES, has_image_suffix
from agls_jax.datasets.reading import Reading
from agls_jax.errors import InputError
from agls_jax.files.data_table import DataTable
from agls_jax.files.table_layout import is_comment, name_key
from agls_jax.files.tables import parse_table, read_table
from agls_jax.wording import some

_PATH_THEN_CELLS = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))\s+(.+)", re.I)


def read(path: Path, reading: Reading, need_labels: bool, data: bytes | None = None) -> DataTable:
    """Reads the file, or `data` in its place. Spaces may separate cells, whatever its suffix."""
    names = list_columns.header_names(reading)
    try:
        table = (
            read_table(path, names) if data is None else parse_table(path, data, names, path.name)
        )
    except InputError:
        if path.suffix.lower() not in (".txt", ".tsv") or not path.is_file():
            raise
        # Some paths may hold spaces, at which a .csv is not split.
        table = parse_table(path, path.read_bytes(), names, "list.csv")
    if list_columns.is_typed(table) or table.lines is None:
        return table
    if _is_spaced(table, need_labels):
        table = parse_table(path, _with_tabs(table), names, "list.tsv")
    return table if table.header and reading.legacy else _with_true_header(table)


def skipped_notes(table: DataTable) -> list[str]:
    lines = some(list(map(str, table.skipped)))
    note = f"{table.path}: these lines were taken for titles or comments: {lines}."
    return [note] if lines else []


def _is_spaced(table: DataTable, need_labels: bool) -> bool:
    """Whether the lines were read as one cell each, but hold cells separated by spaces."""
    if table.header or any(any(table.column(i)) for i in range(1, table.width)):
        return False
    return need_labels or not any(map(has_image_suffix, table.column(0)))


def _with_tabs(table: DataTable) -> bytes:
    """The lines with tabs for spaces. If rows would then differ in width, paths keep theirs."""
    lines = dict(zip(table.lines or (), table.column(0), strict=True))
    rows = {number: line.split() for number, line in lines.items() if not is_comment([line])}
    widths = {len(row) for row in rows.values() if any(map(has_image_suffix, row))}
    for number in rows if len(widths) > 1 else ():
        if match := _PATH_THEN_CELLS.fullmatch(lines[number]):
            rows[number] = [match[1], *match[2].split()]
    return "\n".join("\t".join(rows.get(i + 1, ())) for i in range(max(lines))).encode()


def _with_true_header(table: DataTable) -> DataTable:
    """Finds the header: the row above the first file, or else a row that names an id column."""
    column, rows = list_columns.path_column(table), list_columns.sample(table)
    if table.header:
        is_data = column is not None and has_image_suffix(table.header[column])
        return _from_row(table, 0) if is_data else table  # Its label is blank, or such as 'y'.
    if column is None:
        names = set(list_columns.ID)
        starts = [i + 1 for i, row in enumerate(rows[:-1]) if names & set(map(name_key, row))]
    else:
        starts = [i for i, row in enumerate(rows) if set(row[column]) & set("./\\")]
    return _from_row(table, starts[0]) if starts and starts[0] else table


def _from_row(table: DataTable, start: int) -> DataTable:
    """The rows from `start`, counting any header, with the one above them as their header."""
    from agls_jax.files.arrow_tables import from_columns  # Slow to import.

    rows, lines = table.take(range(len(table))), list(table.lines or ())
    if table.header:
        rows, lines = [table.header, *rows], [lines[0] - 1, *lines]
    columns = [("", cells) for cells in zip(*rows[start:], strict=True)]
    rebuilt = from_columns(table.path, columns, lines[start:])
    header = rows[start - 1] if start else None
    return dataclasses.replace(rebuilt, header=header, skipped=table.skipped)
