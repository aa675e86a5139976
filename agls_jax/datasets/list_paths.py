"""Finds the images that a list names, by their paths or by their bare names."""

import collections
import functools
import io
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from agls_jax.datasets import image_files, list_columns
from agls_jax.datasets.image_files import ImageFile
from agls_jax.datasets.listing import PART_NAMES
from agls_jax.errors import InputError
from agls_jax.files.data_table import DataTable
from agls_jax.files.table_layout import name_key
from agls_jax.files.tables import PARQUET_SUFFIXES
from agls_jax.wording import some

_DEPTH = 3
_PARTS = set(PART_NAMES.values())
_IMAGE_WORDS = {"", "image", "images", "img", "imgs"}


class Located(NamedTuple):
    """A file for each row, and the columns that gave them."""

    files: list[ImageFile]
    columns: Sequence[int]
    notes: Sequence[str] = ()


class _Match(NamedTuple):
    folder: str  # The one that the row's cell is relative to.
    path: str


def locate(table: DataTable, labelled: bool) -> Located:
    """Takes the images stored in the table, or else follows paths, or else searches for names."""
    if stored := _stored(table):
        return stored
    column, home = list_columns.path_column(table), table.path.parent
    columns = list_columns.id_columns(table) if column is None else [column]
    # Files may have no suffix, if the header says that these are paths.
    as_paths = column is not None or table.find(list_columns.PATH)
    if as_paths and (files := _follow(table, columns[0])):
        return Located(files, columns[:1])
    for top in (home, home / ".." / "images"):
        if found := _search(table, columns, top, labelled):
            return found
    if not as_paths:
        raise InputError(
            f"{table.path} has no column of image files, nor of the names of images in the "
            "folders beside it. Add a column 'path', with cells such as cats/1.jpg."
        )
    raise InputError(
        f"{table.where(0)}: there is no file {_join(home, table.row(0)[columns[0]])}, nor are the "
        "next ones there. Give paths on this machine, absolute or relative to the list's folder."
    )


def names(table: DataTable, column: int) -> list[str]:
    """A column in which every row names an image."""
    cells = table.column(column)
    if "" in cells:
        raise InputError(f"{table.where(cells.index(''))}: {table.title(column)} is empty.")
    return cells


def path_key(path: str) -> str:
    """The one spelling in which paths are compared."""
    return unicodedata.normalize("NFC", os.path.normpath(path.replace("\\", "/")))


def _stored(table: DataTable) -> Located | None:
    """The images inside a Parquet file, as Hugging Face's records of `bytes` and `path`."""
    header = table.header or []
    column = next((name for name in header if name.endswith(".bytes")), None)
    if column is None or table.path.suffix.lower() not in PARQUET_SUFFIXES:
        return None
    from pyarrow import parquet  # Slow to import.

    with table.path.open("rb") as file:
        images = parquet.ParquetFile(file).read([column]).flatten()[0].to_pylist()
    whole, record = image_files.on_disk(str(table.path)), column.removesuffix("bytes")
    files = [
        ImageFile(f"{whole.path}[{i}]", f"{whole.stamp}:{i}", functools.partial(io.BytesIO, image))
        for i, image in enumerate(image or b"" for image in images)
    ]
    columns = [i for i, name in enumerate(header) if name.startswith(record)]
    return Located(files, columns) if any(isinstance(image, bytes) for image in images) else None


def _follow(table: DataTable, column: int) -> list[ImageFile] | None:
    """Follows the paths from the one usual folder that holds most of the first rows' files."""
    cells, home = names(table, column), table.path.parent
    bases = (home, home / table.path.name.split(".")[0], home / "images", Path())
    first = cells[: list_columns.SAMPLE]
    hits = [sum(os.path.isfile(_join(base, cell)) for cell in first) for base in bases]
    base = bases[hits.index(max(hits))]
    return [image_files.on_disk(_join(base, cell)) for cell in cells] if any(hits) else None


def _join(base: Path, cell: str) -> str:
    """The path as written, or as another system or locale spells it if only that exists."""
    slashed = os.path.expanduser(cell.replace("\\", "/"))
    spellings = [cell, slashed, unicodedata.normalize("NFD", slashed)]
    if not cell.isascii():
        spellings += [os.fsdecode(each.encode(errors="surrogateescape")) for each in spellings]
    paths = [str(base / spelling) for spelling in dict.fromkeys(spellings)]
    return paths[0] if len(paths) == 1 else next(filter(os.path.exists, paths), paths[0])


def _search(table: DataTable, columns: Sequence[int], top: Path, labelled: bool) -> Located | None:
    """Looks below `top` for the names in whichever of the columns has the most."""
    words = _words(table.path.name.split(".")[0])
    index, rows = _index(top, without_test=words & _PARTS == {"train"}), list_columns.sample(table)
    hits = [len(index.keys() & {path_key(row[i]) for row in rows}) for i in columns]
    if not any(hits):
        return None
    column = columns[hits.index(max(hits))]
    cells = names(table, column)
    matches = [index.get(path_key(cell), []) for cell in cells]
    if any(len(row) > 1 for row in matches):
        has_splits = list_columns.split_column(table, range(table.width)) is not None
        if labelled and not words & _PARTS and not has_splits:
            words.add("train")
        matches = _in_expected_folders(matches, words)
    files = []
    for row, (cell, found) in enumerate(zip(cells, matches, strict=True)):
        if len(found) > 1:
            either = " or ".join(sorted(match.path for match in found)[:2])
            raise InputError(
                f"{table.where(row)}: this could be {either}. Give each file with its folder and "
                "suffix, or move the list into the folder that it describes."
            )
        files.append(
            image_files.on_disk(found[0].path)
            if found
            else image_files.missing(cell, f"no image beside {table.path.name} has this name")
        )
    used = sorted({row[0].folder for row in matches if row})
    folders = [image_files.display_name(str(top / folder)) for folder in used]
    note = f"{table.path}: the images of {table.title(column)} were found in {some(folders, 3)}."
    return Located(files, [column], [note])


def _index(top: Path, without_test: bool) -> dict[str, list[_Match]]:
    """The images by every ending of their paths, with and without the suffix."""
    index = collections.defaultdict(list)
    for folder, below, files in os.walk(top, followlinks=True):
        inside = Path(folder).relative_to(top).parts
        below[:] = [
            name for name in below if len(inside) < _DEPTH and not image_files.is_hidden(name)
        ]
        for depth in range(len(inside) + 1):
            above = "/".join(inside[:depth])
            if without_test and _words(above) & _PARTS == {"test"}:
                break
            for file in filter(image_files.has_image_suffix, files):
                name = path_key(image_files.display_name("/".join((*inside[depth:], file))))
                match = _Match(above, os.path.join(folder, file))
                index[name].append(match)
                index[name.rpartition(".")[0]].append(match)
    return index


def _in_expected_folders(matches: list[list[_Match]], words: set[str]) -> list[list[_Match]]:
    """Keeps the matches in folders that are called as the list is, or 'images', if any are."""
    folders = {match.folder for row in matches for match in row}
    expected = {folder for folder in folders if _words(folder) <= words | _IMAGE_WORDS} or folders
    return [[match for match in row if match.folder in expected] for row in matches]


def _words(name: str) -> set[str]:
    return {PART_NAMES.get(word, word) for word in name_key(name).split("_")}
