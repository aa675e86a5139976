"""Tells which columns of an image list hold the paths, the splits and the labels."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from agls_jax.datasets.image_files import has_image_suffix
from agls_jax.datasets.labels import NoLabelsError
from agls_jax.datasets.listing import PART_NAMES
from agls_jax.datasets.reading import Reading
from agls_jax.errors import InputError, suggest
from agls_jax.files.data_table import DataTable, list_items
from agls_jax.files.table_layout import name_key, to_number
from agls_jax.files.tables import JSON_LINES_SUFFIXES, PARQUET_SUFFIXES
from agls_jax.wording import some

# The names of columns, the likeliest first.
PATH = ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path")
ID = ("image_id", "imageid", "image_name", "img_id", "img_name", "img", "id_code", "id", "name")
LABEL = ("label", "labels", "class", "class_name", "classname", "category", "target", "y")
_SPLIT = ("split", "set", "subset", "partition")
_INDEX = ("", "unnamed_0", "index")

ROBOFLOW = "_classes.csv"
TYPED_SUFFIXES = (*JSON_LINES_SUFFIXES, *PARQUET_SUFFIXES)
SAMPLE = 100

# "none" is not here: it is a common class, as among kinds of defect.
_NO_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "unlabeled", "unlabelled")
_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)([.,]0+)?")  # Not "007", which is a name.


class Labels(NamedTuple):
    """Each row's label as text, or "".

    Attributes:
      column: the name of the column that they are from, if it has one.
      certain: whether the file or the user says in so many words that these are the labels.
      parts: each row's part of the data set, if the list says.
    """

    cells: list[str]
    column: str = ""
    certain: bool = False
    notes: tuple[str, ...] = ()
    parts: list[str] | None = None


def header_names(reading: Reading) -> list[str]:
    """The names that mark a row as the header."""
    stated = [] if reading.label_column.isdecimal() else [name_key(reading.label_column)]
    return [*PATH, *LABEL, *_SPLIT, *filter(None, stated)]


def is_typed(table: DataTable) -> bool:
    return table.path.name.lower().removesuffix(".gz").endswith(TYPED_SUFFIXES)


def sample(table: DataTable) -> list[list[str]]:
    return table.take(range(min(len(table), SAMPLE)))


def path_column(table: DataTable) -> int | None:
    """The column of files with image suffixes; of several, the one that is named so."""
    rows = sample(table)
    files = [
        i for i in range(table.width) if 2 * sum(has_image_suffix(r[i]) for r in rows) >= len(rows)
    ]
    return next((i for i in _named_paths(table) + files if i in files), None)


def id_columns(table: DataTable) -> list[int]:
    """The columns that may name files without their suffixes, the likeliest first."""
    named = _named_paths(table) + _named(table, ID)
    return named or [i for i in range(table.width) if i not in table.find(_INDEX + LABEL + _SPLIT)]


def _named_paths(table: DataTable) -> list[int]:
    return sorted(table.find(PATH), key=lambda i: "path" not in table.title(i).lower())


def _named(table: DataTable, names: Sequence[str]) -> list[int]:
    return [column for name in names for column in table.find([name])]


def split_column(table: DataTable, columns: Sequence[int]) -> int | None:
    """The one of `columns` that holds the splits, by its name or else by its values."""
    if named := [i for i in table.find(_SPLIT) if i in columns]:
        return named[0]
    first = table.row(0)
    likely = [i for i in columns if table.width > 2 and first[i].lower() in PART_NAMES]
    return next((i for i in likely if all(c.lower() in PART_NAMES for c in table.column(i))), None)


def read_labels(table: DataTable, taken: Sequence[int], reading: Reading, needed: bool) -> Labels:
    """Reads the columns that are not `taken` by the images. Unless `needed`, none is guessed."""
    stated = _stated_column(table, taken, reading.label_column.strip(), needed)
    others = [i for i in range(table.width) if i not in taken and i != stated]
    if stated is None and not reading.legacy and (found := _roboflow(table, others)):
        return found
    split = split_column(table, others) if needed or table.header else None
    if stated is None:
        found = _find_labels(table, [i for i in others if i != split], needed, reading.legacy)
    else:
        found = _from_column(table, stated)._replace(certain=True)
    if split is None or not needed:
        return found
    return found._replace(parts=_parts(table, split, found.cells))


def _stated_column(table: DataTable, taken: Sequence[int], name: str, needed: bool) -> int | None:
    """The column that `data.label_column` names. Unless `needed`, a list may lack it."""
    if not name:
        return None
    header, others = table.header or [], [i for i in range(table.width) if i not in taken]
    found = [i for i, each in enumerate(header) if each == name] or table.find([name_key(name)])
    if not found and name.isdecimal() and (needed or not header):
        found = [int(name) - 1]
    if len(found) == 1 and found[0] in others:
        return found[0]
    if needed:
        raise InputError(
            f"{table.path}: data.label_column={name} does not name one column of labels. "
            + _advice(table, others)
        )
    return None


def _find_labels(table: DataTable, columns: Sequence[int], needed: bool, legacy: bool) -> Labels:
    # Below a title that was taken for the header, the labels' column has no name, like an index.
    unnamed = [i for i in table.find([""]) if i in columns and i > 0]
    columns = [i for i in columns if i not in table.find((*_INDEX, "id"))] or unnamed
    named = [i for i in _named(table, LABEL) if i in columns]
    # Two columns that are each other's opposite are one-hot too, but only one has a label's name.
    if len(columns) >= (3 if named else 2) and not legacy and (found := _one_hot(table, columns)):
        return found
    candidates = named or [i for i in columns if any(table.column(i))]
    if not named and (len(candidates) != 1 or (table.header and not needed)):
        if not needed:
            return Labels([""] * len(table))
        raise (InputError if candidates else NoLabelsError)(
            f"{table.path}: cannot tell which column holds the classes. "
            + _advice(table, candidates)
        )
    column, *rivals = candidates
    note = f"{table.path}: the labels were read from {table.title(column)}"
    if rivals:
        note += f", and not from {some(list(map(table.title, rivals)))} (data.label_column)"
    return _from_column(table, column)._replace(notes=(f"{note}.",) if rivals or not named else ())


def _advice(table: DataTable, columns: Sequence[int]) -> str:
    if not columns:
        return "Add one, named 'label'."
    header, row = table.header or [""] * table.width, table.row(0)
    names = {i: header[i] if header[i] and header.count(header[i]) == 1 else i + 1 for i in columns}
    options = [f"{name} (such as '{row[i][:30]}')" for i, name in names.items()]
    return f"Set data.label_column to one of {some(options, 8)}."


def _from_column(table: DataTable, column: int) -> Labels:
    """Reads a column of labels. A typed table's may be lists: one-hot, or of at most one class."""
    cells, name = table.column(column), table.header[column] if table.header else ""
    if is_typed(table) and all(cell[:1] + cell[-1:] in ("", "[]") for cell in cells):
        rows = list(map(list_items, cells))
        lengths = set(map(len, rows)) - {0}
        if len(lengths) == 1 and lengths != {1} and all(map(_are_flags, rows)):
            rows = [[str(i) for i, item in enumerate(row) if _flag(item)] for row in rows]
        cells = _at_most_one(table, rows)
    return Labels(cells, name, certain=name_key(name) in ("label", "labels"))


def _one_hot(table: DataTable, columns: Sequence[int]) -> Labels | None:
    """Reads a column of 0 and 1 for each class, if every row has exactly one 1."""
    header, first = table.header, table.row(0)
    if not header or not _are_flags([first[i] for i in columns]):
        return None
    classes = []
    for row in table.take(range(len(table))):
        on = [i for i in columns if _flag(row[i]) != 0]
        if len(on) != 1 or _flag(row[on[0]]) != 1:
            return None
        classes.append(header[on[0]])
    note = f"{table.path}: {some([header[i] for i in columns])} were read as one-hot classes."
    return Labels(classes, notes=(note,))


def _roboflow(table: DataTable, columns: Sequence[int]) -> Labels | None:
    """Every column that has a 1 is a class, and a row without one has no label."""
    header = table.header
    is_ordinary = table.find({*LABEL, "split"} - {"y"})  # Letters are classes in some data sets.
    if table.path.name.lower() != ROBOFLOW or not header or is_ordinary:
        return None
    rows, indices = table.take(range(len(table))), table.find(_INDEX)
    columns = [i for i in columns if i not in indices and any(_flag(r[i]) == 1 for r in rows)]
    for number, row in enumerate(rows):
        if odd := [i for i in columns if _flag(row[i]) not in (0, 1)]:
            raise InputError(
                f"{table.where(number)}: '{row[odd[0]]}' in {table.title(odd[0])} is neither 0 "
                "nor 1. Mend it, or name a column to learn as data.label_column."
            )
    classes = [[header[i] for i in columns if _flag(row[i])] for row in rows]
    return Labels(_at_most_one(table, classes), certain=True) if columns else None


@functools.lru_cache
def _flag(cell: str) -> float | None:
    return {"true": 1, "false": 0, "": 0}.get(cell.lower(), to_number(cell))


def _are_flags(cells: Sequence[str]) -> bool:
    return all(_flag(cell) in (0, 1) for cell in cells)


def _at_most_one(table: DataTable, rows: list[list[str]]) -> list[str]:
    for row, classes in enumerate(rows):
        if len(classes) > 1:
            raise InputError(
                f"{table.where(row)}: the image has the classes {some(classes)}, and can have "
                "only one. Keep one, or name a column to learn as data.label_column."
            )
    return ["".join(classes) for classes in rows]


def _parts(table: DataTable, column: int, labels: Sequence[str]) -> list[str]:
    rows = zip(table.column(column), as_labels(labels), strict=True)
    cells = ["unlabeled" if label is None else cell.lower() for cell, label in rows]
    for row, cell in enumerate(cells):
        if cell not in PART_NAMES:
            hint = suggest(cell, ("train", "val", "test", "unlabeled"))
            raise InputError(f"{table.where(row)}: '{cell}' is not a split; {hint}")
    return [PART_NAMES[cell] for cell in cells]


def as_labels(cells: Sequence[str]) -> list[str | int | None]:
    """Whole numbers become class numbers, with -1 for none unless they are just -1 and 1."""
    given = {cell for cell in cells if cell.lower() not in _NO_LABEL}
    whole = {
        cell: int(cell.replace(",", ".").split(".")[0]) for cell in filter(_WHOLE.fullmatch, given)
    }
    values = set(whole.values())
    if len(whole) < len(given) or values == {-1, 1} or not all(-1 <= x < 2**31 for x in values):
        return [cell if cell in given else None for cell in cells]
    return [whole[cell] if whole.get(cell, -1) >= 0 else None for cell in cells]
