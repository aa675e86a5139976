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
from agls_jax.wording import some

_DEPTH = 3
_PARTS = set(PART_NAMES.values())
_IMAGE_WORDS = {"", "image", "images", "img", "imgs"}


class Located(NamedTuple):
    """A file for each row, or None where a name matched none; and the columns that gave them."""

    files: Sequence[ImageFile | None]
    columns: Sequence[int]
    notes: Sequence[str] = ()


class _Match(NamedTuple):
    folder: str  # The one that the row's cell is relative to.
    path: str


def locate(table: DataTable, labelled: bool) -> Located:
    """Takes the images stored in the table, or else follows paths, or else searches for names."""
    if stored := _stored(table):
        return stored
    column = list_columns.path_column(table)
    columns = list_columns.id_columns(table) if column is None else [column]
    # Files may have no suffix, if the header says that these are paths.
    as_paths = column is not None or (columns and columns[0] in table.find(list_columns.PATH))
    if as_paths and (files := _follow(table, columns[0])):
        return Located(files, columns[:1])
    for top in (table.path.parent, table.path.parent / ".." / "images"):
        if found := _search(table, columns, top, labelled):
            return found
    if not as_paths:
        raise InputError(
            f"{table.path} has no column of image files, nor of the names of images in the "
            "folders beside it. Add a column 'path', with cells such as cats/1.jpg."
        )
    raise InputError(
        f"{table.where(0)}: there is no file {join(table.path.parent, table.row(0)[columns[0]])}, "
        "nor are the next ones there. Give paths on this machine, absolute or relative to the "
        "list's folder."
    )


def names(table: DataTable, column: int) -> list[str]:
    """A column in which every row names an image."""
    cells = table.column(column)
    if "" in cells:
        raise InputError(f"{table.where(cells.index(''))}: {table.title(column)} is empty.")
    return cells


def join(base: Path, cell: str) -> str:
    """The path as written, or as another system or locale spells it if only that exists."""
    slashed = os.path.expanduser(cell.replace("\\", "/"))
    spellings = [cell, slashed, unicodedata.normalize("NFD", slashed)]
    if not cell.isascii():
        spellings += [os.fsdecode(each.encode(errors="surrogateescape")) for each in spellings]
    paths = [str(base / spelling) for spelling in dict.fromkeys(spellings)]
    return paths[0] if len(paths) == 1 else next(filter(os.path.exists, paths), paths[0])


def _stored(table: DataTable) -> Located | None:
    """Hugging Face keeps each encoded image in a Parquet record of `bytes` and `path`."""
    header = table.header or []
    record = next((name.removesuffix(".bytes") for name in header if name.endswith(".bytes")), None)
    if record is None or table.lines is not None:
        return None
    from pyarrow import ArrowException, parquet  # Slow to import.

    try:
        with table.path.open("rb") as file:
            images = parquet.ParquetFile(file).read([f"{record}.bytes"]).flatten()[0].to_pylist()
    except (ArrowException, OSError, IndexError):
        return None
    if not any(images):
        return None
    whole = image_files.on_disk(str(table.path))
    files = [
        ImageFile(f"{whole.path}[{i}]", f"{whole.stamp}:{i}", functools.partial(io.BytesIO, image))
        for i, image in enumerate(image or b"" for image in images)
    ]
    return Located(files, [i for i, name in enumerate(header) if name.startswith(f"{record}.")])


def _follow(table: DataTable, column: int) -> list[ImageFile] | None:
    """Follows the paths from the one usual folder that holds most of the first rows' files."""
    cells, home = names(table, column), table.path.parent
    bases = (home, home / table.path.name.split(".")[0], home / "images", Path())
    first = cells[: list_columns.SAMPLE]
    hits = [sum(os.path.isfile(join(base, cell)) for cell in first) for base in bases]
    base = bases[hits.index(max(hits))]
    return [image_files.on_disk(join(base, cell)) for cell in cells] if any(hits) else None


def _search(table: DataTable, columns: Sequence[int], top: Path, labelled: bool) -> Located | None:
    """Looks below `top` for the names in whichever of the columns has the most."""
    words = _words(table.path.name.split(".")[0])
    index, rows = _index(top, without_test=words & _PARTS == {"train"}), list_columns.sample(table)
    if labelled and not words & _PARTS and list_columns.split_column(table, ()) is None:
        words.add("train")
    hits = [sum(bool(_look_up(index, cell)) for cell in {row[i] for row in rows}) for i in columns]
    if not any(hits):
        return None
    column = columns[hits.index(max(hits))]
    matches = [_look_up(index, cell) for cell in names(table, column)]
    if any(len({match.folder for match in row}) > 1 for row in matches):
        folder = _choose_folder(table, matches, words, top)
        matches = [[match for match in row if match.folder == folder] for row in matches]
    for row, found in enumerate(matches):
        if len(found) > 1:
            either = " or ".join(str(top / match.path) for match in found[:2])
            raise InputError(
                f"{table.where(row)}: this could be {either}. Give each file with its suffix."
            )
    files = [
        image_files.on_disk(os.path.join(top, row[0].path)) if row else None for row in matches
    ]
    used = sorted({row[0].folder for row in matches if row})
    folders = [image_files.printable(str(top / folder)) for folder in used]
    note = f"{table.path}: the images of {table.title(column)} were found in {some(folders, 3)}."
    return Located(files, [column], [note])


def _words(name: str) -> set[str]:
    return {PART_NAMES.get(word, word) for word in name_key(name).split("_")}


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
                ending = image_files.printable("/".join((*inside[depth:], file)))
                name = unicodedata.normalize("NFC", ending)
                match = _Match(above, "/".join((*inside, file)))
                index[name].append(match)
                index[name.rpartition(".")[0]].append(match)
    return index


def _look_up(index: dict[str, list[_Match]], cell: str) -> list[_Match]:
    return sorted(index.get(cell.replace("\\", "/").removeprefix("./"), ()))


def _choose_folder(
    table: DataTable, matches: list[list[_Match]], words: set[str], top: Path
) -> str:
    """Of folders that hold the same names, the one that is called as the list is, or 'images'."""
    hits = collections.Counter(folder for row in matches for folder in {m.folder for m in row})
    most = max(hits.values())
    folders = sorted(f for f in hits if 2 * hits[f] >= most or _words(f) & _PARTS)
    expected = [folder for folder in folders if _words(folder) <= words | _IMAGE_WORDS]
    if len(folders) > 1 and len(expected) != 1:
        places = some([str(top / folder) for folder in folders], 3)
        raise InputError(
            f"{table.path}: images of these names are in {places}. "
            "Move the list into the folder that it describes, or give paths with their suffixes."
        )
    return (expected or folders)[0]
