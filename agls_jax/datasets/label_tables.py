"""Reads the tables of `data.labels`: filled-in lists of ours, and plain ones of path and label."""

from pathlib import Path
from typing import NamedTuple

from agls_jax.datasets import list_columns, list_tables
from agls_jax.datasets.image_files import has_image_suffix
from agls_jax.datasets.reading import Reading
from agls_jax.errors import InputError
from agls_jax.files.data_table import DataTable
from agls_jax.files.label_lists import AS_WRITTEN, CHECK, LEARN, PURPOSE
from agls_jax.files.table_layout import is_comment
from agls_jax.files.tables import read_table

# Columns that mark a table as a model's: a list to label, suspects, or predictions.
_FROM_A_MODEL = ("suggested", "abstain")


class Entry(NamedTuple):
    """A row that has a label.

    Attributes:
      picked: a model chose it, so that it is no fair sample.
      as_written: if it is of a run's suspects.csv, the label that the run put there.
    """

    where: str
    path: str
    label: str
    picked: bool
    as_written: str | None = None


class LabelTable(NamedTuple):
    """The rows with a label, and how many are `blank`."""

    path: Path
    entries: list[Entry]
    blank: int
    notes: list[str]


def read(name: str) -> LabelTable:
    path = Path(name).expanduser()
    if not path.exists() or path.is_dir():
        raise InputError(f"data.labels: there is no file {name}. Give tables of path,label.")
    if path.suffix.lower() == ".html":
        raise InputError(f"data.labels: {name} is a page. Give the .csv file that it saves.")
    table = list_tables.read(path, Reading(), need_labels=True)
    written = _as_written(path.parent / AS_WRITTEN) if table.find(["flagged"]) else {}
    _require_header_on_top(table)
    paths, labels = map(table.column, _columns(table))
    from_a_model = bool(table.find(_FROM_A_MODEL))
    entries = [
        Entry(
            table.where(row),
            paths[row],
            labels[row],
            from_a_model or purposeful,
            written.get(paths[row]),
        )
        for row, purposeful in enumerate(has_purpose(table))
        if labels[row]
    ]
    if not entries:
        raise InputError(
            f"{path} has no label filled in. Write each example's class in its column 'label' "
            "and save it, or if you labelled on the page, give the file that the page saved."
        )
    return LabelTable(path, entries, len(table) - len(entries), list_tables.skipped_notes(table))


def is_filled(path: Path) -> bool | None:
    """Whether a list of ours has a label filled in; None if there is no such list."""
    try:
        table = read_table(path, ("path", "label")) if path.is_file() else None
    except InputError:
        return None
    if table is None or not table.find(_FROM_A_MODEL) or not (columns := table.find(["label"])):
        return None
    return any(table.column(columns[0]))


def _as_written(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    table = read_table(path, ("path", "label"))
    return dict(zip(table.column(0), table.column(1), strict=True))


def has_purpose(table: DataTable) -> list[bool]:
    """Whether each row is one that `agls suggest` wrote."""
    columns = table.find([PURPOSE])
    cells = table.column(columns[0]) if columns else [""] * len(table)
    return [cell.lower() in (LEARN, CHECK) for cell in cells]


def _require_header_on_top(table: DataTable) -> None:
    """Refuses a header that was sorted in among the rows: those above would pass for titles."""
    if not table.skipped or not table.header:
        return
    rows = read_table(table.path)
    for row, line in enumerate(rows.lines or ()):
        names_example = (has_image_suffix(cell) or cell.endswith("]") for cell in rows.row(row))
        if line in table.skipped and not is_comment(rows.row(row)) and any(names_example):
            raise InputError(f"{rows.where(row)} is above the header: move the header to the top.")


def _columns(table: DataTable) -> tuple[int, int]:
    """The column of the paths, and that of the labels."""
    filled = [i for i in range(table.width) if any(table.column(i))]
    path = next(iter(table.find(["path"])), list_columns.path_column(table))
    if path is None:
        path = next(iter(list_columns.id_columns(table)), 0)
    names = ("label",) if table.find(_FROM_A_MODEL) else list_columns.LABEL
    labels = next(filter(None, (table.find([name]) for name in names)), [])
    if not labels and not table.find((*_FROM_A_MODEL, PURPOSE)):
        labels = [i for i in (filled if len(filled) > 1 else range(table.width)) if i != path]
    if len(labels) != 1:
        raise InputError(
            f"{table.path}: cannot tell which column holds your labels. Its first row must name "
            "one column 'path' and one 'label'."
        )
    return path, labels[0]
