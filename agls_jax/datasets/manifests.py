"""Reads a list of images: a row for each, and optionally its label and its split."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

from agls_jax.datasets import image_files, list_columns, list_paths, list_tables
from agls_jax.datasets.image_files import ImageFile
from agls_jax.datasets.list_columns import LabelCells
from agls_jax.datasets.listing import Listing
from agls_jax.datasets.reading import Reading
from agls_jax.errors import InputError
from agls_jax.files.data_table import DataTable
from agls_jax.files.table_layout import name_key
from agls_jax.files.tables import JSON_LINES_SUFFIXES, PARQUET_SUFFIXES
from agls_jax.wording import count, some

_PLAIN = (".csv", ".tsv", ".txt", *JSON_LINES_SUFFIXES, *PARQUET_SUFFIXES)
SUFFIXES = (*_PLAIN, *(f"{suffix}.gz" for suffix in _PLAIN))


@dataclasses.dataclass(frozen=True)
class Manifest:
    """A list's rows. `parts` is None if it has no column of splits."""

    files: list[ImageFile]
    labels: LabelCells
    parts: list[str] | None
    notes: list[str]


def read(path: Path, reading: Reading) -> Listing:
    """Lists a data set."""
    manifest = read_rows(path, reading, need_labels=True)
    parts = manifest.parts or ["train"] * len(manifest.files)
    return as_listing(path, manifest.files, manifest.labels.cells, parts, manifest.notes)


def as_listing(
    source: Path,
    files: Sequence[ImageFile],
    cells: Sequence[str],
    parts: Sequence[str],
    notes: list[str],
) -> Listing:
    """Rows without a label become the unlabelled images."""
    listing, labels = Listing(source, notes=notes), list_columns.as_labels(cells)
    for part, file, label in zip(parts, files, labels, strict=True):
        listing.add(part, file, label)
    if missing := labels.count(None):
        notes.append(f"{source}: {count(missing, 'row')} without a label taken as unlabelled.")
    return listing


def read_rows(path: Path, reading: Reading, *, need_labels: bool) -> Manifest:
    """Reads the rows. Without `need_labels`, only a column that is named so gives labels."""
    table = _read_table(path, reading, need_labels)
    located = list_paths.locate(table, need_labels)
    if not table.header and located.files[0] is None and _is_header(table, located.columns[0]):
        table = list_tables.with_header(table, 0)
        located = list_paths.locate(table, need_labels)
    names = table.column(located.columns[0])
    files = [
        file or image_files.missing(name, f"no image beside {path.name} has this name")
        for file, name in zip(located.files, names, strict=True)
    ]
    manifest = describe(table, files, located.columns, reading, need_labels)
    notes = [*located.notes, *manifest.notes]
    if table.skipped and not table.header:
        lines = some(list(map(str, table.skipped)))
        notes.append(f"{path}: these lines were taken for titles or comments: {lines}.")
    return dataclasses.replace(manifest, notes=notes)


def describe(
    table: DataTable,
    files: list[ImageFile],
    taken: Sequence[int],
    reading: Reading,
    need_labels: bool,
) -> Manifest:
    """Adds labels and splits to the files, which the `taken` columns named."""
    stated = list_columns.stated_column(table, reading, need_labels)
    if stated in taken and need_labels:
        raise InputError(
            f"{table.path}: data.label_column={reading.label_column} is the column of the images; "
            "columns are numbered from 1."
        )
    split = None
    if not list_columns.is_roboflow(table.path) or reading.legacy:
        split = list_columns.split_column(table, [*taken, *([] if stated is None else [stated])])
    if stated is not None and stated not in taken:
        labels = list_columns.stated_labels(table, stated)
    else:
        taken = taken if split is None or (reading.legacy and not need_labels) else [*taken, split]
        labels = list_columns.find_labels(table, taken, need_labels, reading.legacy)
    parts = None
    if split is not None and need_labels:
        parts = list_columns.parts(table, split, list_columns.as_labels(labels.cells))
    return Manifest(files, labels, parts, list(labels.notes))


def header_names(reading: Reading) -> list[str]:
    """The names that mark a row as the header."""
    stated = [] if reading.label_column.isdecimal() else [name_key(reading.label_column)]
    return [*list_columns.PATH, *list_columns.LABEL, *list_columns.SPLIT, *filter(None, stated)]


def _read_table(path: Path, reading: Reading, need_labels: bool) -> DataTable:
    names = header_names(reading)
    table = list_tables.read(path, names, needs_two_columns=need_labels)
    names_an_image = any(map(image_files.has_image_suffix, table.header or ()))
    if names_an_image and table.lines is not None and not reading.legacy:
        return list_tables.without_header(table)  # Its label is blank, or a name such as 'y'.
    if not table.header and list_columns.path_column(table) is None:
        return list_tables.read(path, [*names, *list_columns.ID], needs_two_columns=need_labels)
    return with_its_header(table)


def with_its_header(table: DataTable) -> DataTable:
    """The last row above the first file is the header, whatever its columns are called."""
    column = list_columns.path_column(table)
    if table.header or column is None:
        return table
    cells = (row[column] for row in list_columns.sample(table))
    above = list(itertools.takewhile(lambda cell: not set(cell) & set("./\\"), cells))
    return list_tables.with_header(table, len(above) - 1) if above else table


def _is_header(table: DataTable, column: int) -> bool:
    """Whether a first row that names no image has none of the other rows' values either."""
    first = table.row(0)
    return not any(first[i] in table.column(i)[1:] for i in range(table.width) if i != column)
