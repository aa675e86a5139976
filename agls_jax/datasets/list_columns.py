"""Tells which columns of an image list hold the paths, the splits and the labels."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from agls_jax.datasets.image_files import has_image_suffix
from agls_jax.datasets.listing import PART_NAMES
from agls_jax.datasets.reading import Reading
from agls_jax.errors import InputError, suggest
from agls_jax.files.data_table import DataTable, is_list
from agls_jax.files.table_layout import name_key
from agls_jax.files.tables import JSON_LINES_SUFFIXES, PARQUET_SUFFIXES
from agls_jax.wording import some

# The names of columns, the likeliest first.
PATH = ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path")
ID = ("image_id", "imageid", "image_name", "img_id", "img_name", "img", "id_code", "id", "name")
LABEL = ("label", "labels", "class", "class_name", "classname", "category", "target", "y")
SPLIT = ("split", "set", "subset", "partition")
_INDEX = ("", "unnamed_0", "index")

ROBOFLOW = "_classes.csv"
SAMPLE = 100

# "none" is not here: it is a common class, as among kinds of defect.
_NO_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "unlabeled", "unlabelled")
_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)([.,]0+)?")  # Not "007", which is a name.
_ON = re.compile(r"1([.,]0+)?|true", re.I)
_ON_OR_OFF = re.compile(r"[01]([.,]0+)?|true|false|", re.I)
_LIST_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,\[\]]+)""")


class LabelCells(NamedTuple):
    """Each row's label as text, or "".

    Attributes:
      column: the name of the column that they are from, if it has one.
      certain: whether the file or the user says in so many words that these are the labels.
    """

    cells: list[str]
    column: str = ""
    certain: bool = False
    notes: tuple[str, ...] = ()


def is_roboflow(path: Path) -> bool:
    """Whether every column but the first is a class, whatever it is called."""
    return path.name.lower() == ROBOFLOW


def sample(table: DataTable) -> list[list[str]]:
    return table.take(range(min(len(table), SAMPLE)))


def path_column(table: DataTable) -> int | None:
    """The column of files with image suffixes; of several, the one that is named so."""
    rows = sample(table)
    files = [
        i for i in range(table.width) if 2 * sum(has_image_suffix(r[i]) for r in rows) >= len(rows)
    ]
    return next((i for i in _named_paths(table) if i in files), files[0] if files else None)


def id_columns(table: DataTable) -> list[int]:
    """The columns that may name files without their suffixes, the likeliest first."""
    named = _named_paths(table) + _named(table, ID)
    return named or [i for i in range(table.width) if i not in table.find(_INDEX + LABEL + SPLIT)]


def _named_paths(table: DataTable) -> list[int]:
    return sorted(table.find(PATH), key=lambda i: "path" not in table.title(i).lower())


def _named(table: DataTable, names: Sequence[str]) -> list[int]:
    return [column for name in names for column in table.find([name])]


def split_column(table: DataTable, taken: Sequence[int]) -> int | None:
    if named := [column for column in table.find(SPLIT) if column not in taken]:
        return named[0]
    for column, cell in enumerate(table.row(0)):
        likely = table.width > 2 and column not in taken and cell.lower() in PART_NAMES
        if likely and all(cell.lower() in PART_NAMES for cell in table.column(column)):
            return column
    return None


def parts(table: DataTable, column: int, labels: Sequence[object]) -> list[str]:
    """The part of the data set that each row belongs to."""
    rows = zip(table.column(column), labels, strict=True)
    cells = ["unlabeled" if label is None else cell.lower() for cell, label in rows]
    for row, cell in enumerate(cells):
        if cell not in PART_NAMES:
            hint = suggest(cell, ("train", "val", "test", "unlabeled"))
            raise InputError(f"{table.where(row)}: '{cell}' is not a split; {hint}")
    return [PART_NAMES[cell] for cell in cells]


def stated_column(table: DataTable, reading: Reading, needed: bool) -> int | None:
    """The column that `data.label_column` names. Unless `needed`, a list may lack it."""
    name, header = reading.label_column.strip(), table.header or []
    if not name:
        return None
    found = [i for i, each in enumerate(header) if each == name] or table.find([name_key(name)])
    by_number = name.isdecimal() and 1 <= int(name) <= table.width and (needed or not header)
    if not found and by_number:
        found = [int(name) - 1]
    if len(found) != 1 and needed:
        raise InputError(
            f"{table.path} has {'more than one' if found else 'no'} column '{name}'. Set "
            f"data.label_column to {_choices(table, range(table.width))}."
        )
    return found[0] if len(found) == 1 else None


def stated_labels(table: DataTable, column: int) -> LabelCells:
    return _from_column(table, column)._replace(certain=True)


def find_labels(table: DataTable, taken: Sequence[int], needed: bool, legacy: bool) -> LabelCells:
    """Finds the labels outside the `taken` columns. Unless `needed`, a header must name them."""
    roboflow = is_roboflow(table.path) and not legacy
    others = [i for i in range(table.width) if i not in taken]
    if not roboflow:
        # Below a title that was taken for the header, the labels' column has no name either.
        indices = table.find((*_INDEX, "id"))
        unnamed = [i for i in table.find([""]) if i > min(taken) and i in others]
        others = [i for i in others if i not in indices] or unnamed
    named = [i for i in _named(table, LABEL) if i in others]
    # Two columns that are each other's opposite are one-hot too, but only one has a label's name.
    may_be_one_hot = len(others) >= (1 if roboflow else 2) + bool(named)
    if may_be_one_hot and not legacy and (found := _one_hot(table, others, needed)):
        return found
    if named:
        column, rivals = named[0], [table.title(i) for i in named[1:]]
    else:
        others = [column for column in others if any(table.column(column))]
        if len(others) != 1 and needed:
            raise InputError(_undecided(table, others))
        if len(others) != 1 or (table.header and not needed):
            return LabelCells([""] * len(table))
        column, rivals = others[0], []
    note = f"{table.path}: the labels were read from {table.title(column)}"
    note += f", and not from {some(rivals)} (data.label_column)." if rivals else "."
    return _from_column(table, column)._replace(notes=(note,) if rivals or not named else ())


def _undecided(table: DataTable, columns: Sequence[int]) -> str:
    start = f"{table.path}: cannot tell which column holds the classes"
    if not columns:
        return f"{start}. Add one, named 'label'."
    among = some([table.title(i) for i in columns])
    return f"{start} among {among}. Set data.label_column to {_choices(table, columns)}."


def _choices(table: DataTable, columns: Sequence[int]) -> str:
    header, row = table.header or [], table.row(0)
    options = []
    for i in columns:
        name = header[i] if header and header[i] and header.count(header[i]) == 1 else str(i + 1)
        options.append(f"{name} (such as '{row[i][:30]}')")
    return f"one of {some(options, 8)}"


def _from_column(table: DataTable, column: int) -> LabelCells:
    cells, name = table.column(column), table.header[column] if table.header else ""
    typed = (
        table.path.name.lower().removesuffix(".gz").endswith(PARQUET_SUFFIXES + JSON_LINES_SUFFIXES)
    )
    if typed and any(map(is_list, cells)) and all(cell[:1] in "[" for cell in cells):
        cells = _from_lists(table, cells)
    return LabelCells(cells, name, certain=name_key(name) in LABEL[:2])


def _from_lists(table: DataTable, cells: list[str]) -> list[str]:
    """Reads lists that are one-hot, or that hold at most one class."""
    rows = [["".join(item) for item in _LIST_ITEM.findall(cell)] for cell in cells]
    on = [[i for i, item in enumerate(row) if _ON.fullmatch(item)] for row in rows]
    flags = all(_ON_OR_OFF.fullmatch(item) for row in rows for item in row)
    if flags and len(lengths := set(map(len, rows)) - {0}) == 1 and lengths != {1}:
        rows = [list(map(str, places)) for places in on]
    return _at_most_one(table, rows)


def _one_hot(table: DataTable, columns: Sequence[int], needed: bool) -> LabelCells | None:
    """Reads a column of 0 and 1 for each class. Only Roboflow's may have rows without a 1."""
    header = table.header
    if not header or not columns:
        return None
    roboflow, rows = is_roboflow(table.path), []
    if roboflow:
        first = sample(table)
        columns = [i for i in columns if all(_ON_OR_OFF.fullmatch(row[i]) for row in first)]
    for start in range(0, len(table), SAMPLE):
        for cells in table.take(range(start, min(start + SAMPLE, len(table)))):
            if not all(_ON_OR_OFF.fullmatch(cell) for cell in {cells[i] for i in columns}):
                return None
            rows.append([header[i] for i in columns if cells[i] != "0" and _ON.fullmatch(cells[i])])
    if not any(rows):
        return None
    if (roboflow and needed) or set(map(len, rows)) <= ({0, 1} if roboflow else {1}):
        return LabelCells(_at_most_one(table, rows), certain=roboflow)
    return None


def _at_most_one(table: DataTable, rows: list[list[str]]) -> list[str]:
    for row, classes in enumerate(rows):
        if len(classes) > 1:
            raise InputError(
                f"{table.where(row)}: the image has the classes {some(classes)}, and can have "
                "only one. Keep one, or name a column to learn as data.label_column."
            )
    return ["".join(classes) for classes in rows]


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
