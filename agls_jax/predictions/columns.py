"""A table's columns, as they are given their roles, and tables of labels."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agls_jax.errors import InputError, suggest
from agls_jax.files.table_layout import key, to_number
from agls_jax.files.tables import Table, read_table
from agls_jax.predictions import cells, classes, names
from agls_jax.predictions.saved import Labels, is_text, is_whole

_SUMMARIES = ("total", "totals", "sum", "mean", "average")
_DERIVED = ("max", "min", "mean", "top", "top1", "pred", "predicted", "true", "label", "target")


class Columns:
    """A table whose columns are given their roles one at a time."""

    def __init__(self, path: Path, *keys: str | None) -> None:
        self.table = table = read_table(path, names.ALL | {key(k) for k in keys if k})
        self.samples = cells.sample(table)
        self.numbers = [np.array([*map(to_number, column)], float) for column in self.samples]
        self.header = table.header or [""] * table.width
        self.ids, taken = cells.find_ids(table, self.samples)
        self.free = [i for i in range(table.width) if self.header[i] or any(self.samples[i])]
        self.free = [i for i in self.free if i not in taken]
        self.keys = [key(name) for name in self.header]
        for i in self._class_columns():
            self.keys[i] = ""
        self.may_have_header = not table.header and table.width == 1 and _may_be_header(table)
        last = key(table.row(-1)[0])
        if last in _SUMMARIES and [key(cell) for cell in table.column(0)].count(last) == 1:
            raise InputError(f"{table.where(-1)}: this row sums up the others; delete it")

    def _class_columns(self) -> list[int]:
        """Returns columns that must be scores, even if the class is called 'time' or 'y'."""
        fractional = [i for i in self.free if not is_whole(self.numbers[i])]
        if len(fractional) > 1 and self.sum_to_one(fractional):
            return fractional
        plain = [i for i in fractional if self.keys[i] not in names.ALL]
        between = [i for i in fractional if plain and plain[0] < i < plain[-1]]
        return [i for i in between if self.keys[i] not in names.CONFIDENCE]

    def sum_to_one(self, group: list[int]) -> bool:
        """Whether most sampled rows of these columns are probabilities."""
        with np.errstate(all="ignore"):
            sums = sum((self.numbers[i] for i in group), np.zeros(1))
        return bool(np.mean(abs(sums - 1) < 0.02) > 0.5)

    def take(self, wanted: Sequence[str]) -> int | None:
        """Takes the free column with the best of these names, if there is one."""
        found = [i for i in self.free if self.keys[i] in wanted]
        if not found:
            return None
        best = min(found, key=lambda i: wanted.index(self.keys[i]))
        if sum(self.keys[i] == self.keys[best] for i in found) > 1:
            raise InputError(f"{self.table.path} has {self.table.title(best)} twice: delete one")
        self.free.remove(best)
        return best

    def take_chosen(self, chosen: str) -> list[int]:
        """Takes what the user named: a column, several with commas, or all with one prefix."""
        header = self.table.header or [str(i + 1) for i in range(self.table.width)]
        keys = [key(name) for name in header]
        parts = [key(chosen)] if key(chosen) in keys else [key(part) for part in chosen.split(",")]
        if all(part in keys for part in parts):
            found = [keys.index(part) for part in parts]
        else:
            found = [i for i in self.free if header[i].lower().startswith(chosen.lower())]
        if not found:
            raise InputError(
                f"{self.table.path} has no column '{chosen}': {suggest(chosen, header[:30])}"
            )
        self.free = [i for i in self.free if i not in found]
        return found

    def numeric(self) -> list[int]:
        """Returns the free columns of numbers that have no other known meaning."""
        free = [i for i in self.free if self.keys[i] not in names.ALL]
        return [i for i in free if cells.is_numeric(self.samples[i])]

    def families(self) -> dict[str, list[int]]:
        """Groups columns such as prob_0, prob_1 under the name that they share."""
        groups: dict[str, dict[int, str]] = collections.defaultdict(dict)
        for i in self.numeric():
            if parts := names.split(self.header[i]):
                groups[parts[0]][i] = key(parts[1])
        return {name: _classes_of(group) for name, group in groups.items() if len(group) > 1}

    def labels(self, columns: list[int]) -> Labels:
        """Reads one column of classes, or one-hot columns."""
        table = self.table
        if len(columns) > 1:
            columns, class_names = in_class_order(self, columns)
            values = classes.as_numbers(np.column_stack([table.column(i) for i in columns]))
            if class_names and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
                values = np.array(class_names)[values.argmax(1)]
        else:
            values = self.values(columns[0])
        return Labels(table.path, self.ids, table.lines, self.may_have_header, values=values)

    def values(self, column: int) -> np.ndarray:
        """Reads one column: `[rows, classes]` if its cells are lists, else text, `[rows]`."""
        read = cells.lists if cells.is_list(self.samples[column]) else cells.classes
        return read(self.table, column)

    def name(self, column: int) -> str:
        return self.header[column] or f"column {column + 1}"

    def titles(self, columns: Sequence[int]) -> str:
        return names.listing([self.name(i) for i in columns])


def _classes_of(family: dict[int, str]) -> list[int]:
    """Leaves out max_logit or prob_true, where the other columns are numbered classes."""
    kept = [i for i, name in family.items() if name not in _DERIVED]
    return kept if len(kept) > 1 and all(family[i].isdigit() for i in kept) else list(family)


def _may_be_header(table: Table) -> bool:
    """Whether a lone column starts with pandas' header, 0, or with a word found nowhere else."""
    first = table.row(0)[0]
    return first == "0" or (to_number(first) is None and table.column(0).count(first) == 1)


def labels_of(path: Path, labels_key: str | None) -> Labels:
    """Reads a table of labels, which may hold other columns too."""
    columns = Columns(path, labels_key)
    if labels_key and columns.table.width > 1:
        return columns.labels(columns.take_chosen(labels_key))
    if (label := columns.take(names.LABELS)) is not None:
        return columns.labels([label])
    free = [i for i in columns.free if columns.keys[i] not in names.OTHER]
    if free and not any(is_text(classes.as_numbers(np.array(columns.samples[i]))) for i in free):
        return columns.labels(free)
    if len(free) == 1:
        return columns.labels(free)
    held = columns.titles(range(columns.table.width))
    raise InputError(f"{path} has the columns {held}: name the labels with --labels-key")


def in_class_order(columns: Columns, group: list[int]) -> tuple[list[int], list[str] | None]:
    """Returns the columns, sorted if they are numbered, and the classes that their names give."""
    titles = [columns.header[i] for i in group]
    if not all(titles):
        return group, None
    if twice := [title for title, count in collections.Counter(titles).items() if count > 1]:
        raise InputError(f"{columns.table.path} has column '{twice[0]}' twice: delete one")
    parts = [part for title in titles if (part := names.split(title))]
    if len(parts) == len(titles) and len({family for family, _ in parts}) == 1:
        titles = [name for _, name in parts]
    numbers = names.numbers_of(titles)
    if numbers is None:
        return group, titles
    group = [i for _, i in sorted(zip(numbers, group, strict=True))]
    numbers.sort()
    return group, None if numbers == list(range(len(group))) else [str(n) for n in numbers]
