"""Reads a CSV that lists images: a path a row, and optionally a label and a split."""

import dataclasses
import os
import re
import unicodedata
from pathlib import Path

from agls_jax.datasets import image_files
from agls_jax.datasets.image_files import ImageFile
from agls_jax.datasets.listing import PART_NAMES, Listing
from agls_jax.errors import InputError, suggest
from agls_jax.files import table_layout
from agls_jax.files.tables import DataTable, read_table
from agls_jax.wording import count, some

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz")

_PATH = ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path")
_LABEL = ("label", "labels", "class", "class_name", "classname", "category", "target", "y")
_SPLIT = ("split", "set", "subset", "partition")
_INDEX = ("", "unnamed_0", "index", "id")
# "none" is not here: it is a common class, as among kinds of defect.
_NO_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "unlabeled", "unlabelled")
_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)([.,]0+)?")  # Not "007", which is a name.
_SAMPLE = 100


@dataclasses.dataclass(frozen=True)
class Manifest:
    """A CSV's rows. `labels` are all numbers or all names, with None for a row that has none."""

    files: list[ImageFile]
    labels: list[str | int | None]
    parts: list[str]
    notes: list[str]


def read(path: Path) -> Listing:
    """Lists a data set. Rows without a label become its unlabelled images."""
    manifest = read_rows(path, need_labels=True)
    listing = Listing(path, notes=manifest.notes)
    for part, file, label in zip(manifest.parts, manifest.files, manifest.labels, strict=True):
        listing.add(part, file, label)
    if missing := manifest.labels.count(None):
        listing.notes.append(
            f"{path}: {count(missing, 'row')} without a label taken as unlabelled."
        )
    return listing


def read_rows(path: Path, *, need_labels: bool) -> Manifest:
    """Reads the rows. Without `need_labels`, only a column that is named so gives labels."""
    table = read_table(path, (*_PATH, *_LABEL, *_SPLIT))
    path_column = _path_column(table)
    table = _promote_header(table, path_column)
    split_column = _split_column(table) if need_labels else None
    label_column = _label_column(table, {path_column, split_column}, need_labels)
    notes = []
    if label_column is not None and label_column not in table.find(_LABEL):
        notes.append(f"{path}: the labels were read from {table.title(label_column)}.")
    labels = _labels([""] * len(table) if label_column is None else table.column(label_column))
    parts = ["train"] * len(table) if split_column is None else _parts(table, split_column, labels)
    return Manifest(_locate(table, path_column), labels, parts, notes)


def _is_image(cell: str) -> bool:
    return cell.lower().endswith(image_files.IMAGE_SUFFIXES)


def _path_column(table: DataTable) -> int:
    named = sorted(table.find(_PATH), key=lambda i: "path" not in table.title(i).lower())
    rows = [table.row(i) for i in range(min(len(table), _SAMPLE))]
    likely = [i for i in range(table.width) if 2 * sum(_is_image(r[i]) for r in rows) >= len(rows)]
    columns = [column for column in named if column in likely] or likely or named
    if not columns:
        raise InputError(
            f"{table.path} has no column of image files. Name it 'path', and give each file "
            "with its suffix, as in cats/1.jpg."
        )
    return columns[0]


def _promote_header(table: DataTable, path_column: int) -> DataTable:
    """A first row without a file name is a header, whatever its columns are called."""
    first = table.row(0)
    if table.header or len(table) < 2 or any(mark in first[path_column] for mark in "./\\"):
        return table
    return read_table(table.path, [table_layout.name_key(cell) for cell in first])


def _split_column(table: DataTable) -> int | None:
    if named := table.find(_SPLIT):
        return named[0]
    for column in range(table.width):
        if table.width > 2 and all(cell.lower() in PART_NAMES for cell in table.column(column)):
            return column
    return None


def _label_column(table: DataTable, taken: set[int | None], needed: bool) -> int | None:
    for name in _LABEL:
        if named := table.find([name]):
            return named[0]
    others = [i for i in range(table.width) if i not in taken and i not in table.find(_INDEX)]
    others = [column for column in others if any(table.column(column))]
    if len(others) == 1 and (needed or table.header is None):
        return others[0]
    if needed:
        among = f" among {some([table.title(i) for i in others])}" if others else ""
        raise InputError(
            f"{table.path}: cannot tell which column holds the classes{among}. Give the file a "
            "header in which that column is named 'label'."
        )
    return None


def _labels(cells: list[str]) -> list[str | int | None]:
    """Whole numbers become class numbers, with -1 for none unless they are just -1 and 1."""
    given = {cell for cell in cells if cell.lower() not in _NO_LABEL}
    whole = {
        cell: int(cell.replace(",", ".").split(".")[0]) for cell in filter(_WHOLE.fullmatch, given)
    }
    values = set(whole.values())
    if len(whole) < len(given) or values == {-1, 1} or not all(-1 <= x < 2**31 for x in values):
        return [cell if cell in given else None for cell in cells]
    return [whole[cell] if whole.get(cell, -1) >= 0 else None for cell in cells]


def _parts(table: DataTable, column: int, labels: list[str | int | None]) -> list[str]:
    rows = zip(table.column(column), labels, strict=True)
    cells = ["unlabeled" if label is None else cell.lower() for cell, label in rows]
    for row, cell in enumerate(cells):
        if cell not in PART_NAMES:
            hint = suggest(cell, ("train", "val", "test", "unlabeled"))
            raise InputError(f"{table.where(row)}: '{cell}' is not a split; {hint}")
    return [PART_NAMES[cell] for cell in cells]


def _locate(table: DataTable, column: int) -> list[ImageFile]:
    """Finds the files from the one folder that holds most of the first rows' paths."""
    cells, home = table.column(column), table.path.parent
    if "" in cells:
        raise InputError(f"{table.where(cells.index(''))}: {table.title(column)} is empty.")
    bases = (home, home / table.path.name.split(".")[0], home / "images", Path())
    hits = [sum(os.path.exists(_join(base, cell)) for cell in cells[:_SAMPLE]) for base in bases]
    if not any(hits):
        raise InputError(
            f"{table.where(0)}: there is no file {_join(home, cells[0])}, nor are the next ones "
            "there. Give paths on this machine, absolute or relative to the CSV's folder."
        )
    base = bases[hits.index(max(hits))]
    return [image_files.on_disk(_join(base, cell)) for cell in cells]


def _join(base: Path, cell: str) -> str:
    """The path as written, or as Windows or macOS would have meant it if only that exists."""
    slashed = os.path.expanduser(cell.replace("\\", "/"))
    spellings = dict.fromkeys((cell, slashed, unicodedata.normalize("NFD", slashed)))
    paths = [str(base / spelling) for spelling in spellings]
    return paths[0] if len(paths) == 1 else next(filter(os.path.exists, paths), paths[0])
