"""The columns of a table of predictions or labels: what each looks like, and its values."""

import collections
from collections.abc import Sequence
from typing import Literal

import numpy as np

from agls_jax.errors import InputError, suggest
from agls_jax.files.data_table import DataTable, is_list
from agls_jax.files.table_layout import is_missing, name_key, to_number
from agls_jax.predictions import known_names, slice_columns
from agls_jax.predictions.raw import Wanted, counts_up, is_whole, sample_rows

Role = Literal["labels", "predicted", "scores", "correct"]

_DERIVED = ("max", "min", "mean", "top", "top1", "pred", "predicted", "true", "label", "target")


class Columns:
    """A table whose columns, known by their positions, are given roles one at a time.

    Attributes:
      header: each column's name as written, or ''.
      keys: the same as `name_key` spells it, or '' for a column that must be a class's score.
      samples: each column's cells in some rows spread over the table.
      numbers: the same cells as floats, with NaN for text.
      ids: text `[examples]`, if a column identifies the rows.
      roles: the columns that have each role so far.
      chosen: the roles for which the user named the columns.
      by: the columns to slice by, under the names that the user gave them.
      free: the columns that have no role and are no ids.
    """

    def __init__(self, table: DataTable, wanted: Wanted) -> None:
        self.wanted = wanted
        self.table, self.header = table, table.header or [""] * table.width
        self.keys = [name_key(name) for name in self.header]
        self.by = slice_columns.find(self.header, wanted.by)
        self.samples = list(zip(*table.take(sample_rows(len(table))), strict=True))
        self.numbers = [np.array([*map(to_number, cells)], float) for cells in self.samples]
        self.ids, taken = self._find_ids()
        taken += [i for i in self.by.values() if self.keys[i] not in known_names.KEEP_ROLE]
        self.roles: dict[Role, list[int]] = collections.defaultdict(list)
        self.chosen: set[Role] = set()
        filled = [i for i in range(table.width) if self.header[i] or any(self.samples[i])]
        self.free = [i for i in filled if i not in taken]
        for i in self._class_columns():
            self.keys[i] = ""

    def _find_ids(self) -> tuple[np.ndarray | None, list[int]]:
        """Returns the rows' ids if they have any, and the columns that hold ids or row numbers."""
        table, keys = self.table, self.keys
        named = sorted(table.find(known_names.IDS), key=lambda i: known_names.IDS.index(keys[i]))
        named = [i for i in named if not self._has_fractions(i)]  # A class may be called 'file'.
        numbered = table.find(known_names.ROW_NUMBERS)
        unknown = table.width > 1 and keys[0] not in known_names.ALL and any(self.samples[0])
        if unknown and not self._has_fractions(0):
            if table.header and not keys[0]:
                numbered.append(0)
            elif self._first_identifies():
                (named if table.header and not named else numbered).append(0)
        found = [self.text(i) for i in named]
        found += [ids for i in numbered if not counts_up(ids := self.text(i))]
        return next(filter(_is_unique, found), found[0] if named else None), named + numbered

    def _first_identifies(self) -> bool:
        """Whether a first column of unknown meaning is different in every row, as ids are."""
        if not _is_unique(self.samples[0]) or not _is_unique(ids := self.text(0)):
            return False
        if counts_up(ids):
            return len(ids) > self.table.width
        many = len(ids) >= max(20, self.table.width)  # More than there could be classes.
        return not self.is_numeric(0) or (many and all(map(str.isdigit, self.samples[0])))

    def _class_columns(self) -> list[int]:
        """Returns columns that must be scores, even if the class is called 'time' or 'y'."""
        fractional = self.fractional(self.free)
        if len(fractional) > 1 and self.sum_to_one(fractional):
            return fractional
        plain = [i for i in fractional if self.keys[i] not in known_names.ALL]
        between = [i for i in fractional if plain and plain[0] < i < plain[-1]]
        return [i for i in between if self.keys[i] not in known_names.CONFIDENCE]

    def _has_fractions(self, column: int) -> bool:
        return self.is_list(column) or not is_whole(self.numbers[column])

    def is_numeric(self, column: int) -> bool:
        """Whether a column is meant to hold numbers, though some may be missing or mistyped."""
        filled = [cell for cell in self.samples[column] if not is_missing(cell)]
        return 2 * sum(to_number(cell) is not None for cell in filled) >= len(filled)

    def is_list(self, column: int) -> bool:
        """Whether a column holds a list in each cell, as pandas writes a column of arrays."""
        return is_list(self.samples[column][0])

    def sum_to_one(self, group: list[int]) -> bool:
        """Whether most sampled rows of these columns are probabilities."""
        with np.errstate(all="ignore"):
            sums = sum((self.numbers[i] for i in group), np.zeros(1))
        return bool(np.mean(abs(sums - 1) < 0.02) > 0.5)

    def numeric(self) -> list[int]:
        """Returns the free columns of numbers that have no other known meaning."""
        return [i for i in self.free if self.keys[i] not in known_names.ALL and self.is_numeric(i)]

    def fractional(self, group: list[int]) -> list[int]:
        """Returns those of these columns in which some number is not whole."""
        return [i for i in group if not is_whole(self.numbers[i])]

    def families(self) -> dict[str, list[int]]:
        """Groups `numeric` columns such as prob_0, prob_1 under the name that they share."""
        groups: dict[str, dict[int, str]] = collections.defaultdict(dict)
        for i in self.numeric():
            if parts := known_names.split(self.header[i]):
                groups[parts[0]][i] = name_key(parts[1])
        return {name: _without_derived(group) for name, group in groups.items() if len(group) > 1}

    def named(self, wanted: Sequence[str]) -> list[int]:
        """Returns the one free column with the earliest of these names, or none."""
        found = ([i for i in self.free if self.keys[i] == name] for name in wanted)
        best = next(filter(None, found), [])
        if len(best) > 1:
            raise InputError(f"{self.table.path} has {self.table.title(best[0])} twice: delete one")
        return best

    def assign(self, role: Role, group: list[int]) -> None:
        """Gives columns a role, in place of any that was guessed for them before."""
        taken = set(group)
        for held in (self.free, *(self.roles[other] for other in self.roles.keys() - self.chosen)):
            held[:] = [i for i in held if i not in taken]
        self.roles[role] = group

    def choose(self, role: Role, wanted: str) -> None:
        """Assigns what the user named: a column, several with commas, or all with one prefix."""
        header = self.table.header or [str(i + 1) for i in range(self.table.width)]
        keys = [name_key(name) for name in header]
        parts = [wanted] if name_key(wanted) in keys else wanted.split(",")
        if all(name_key(part) in keys for part in parts):
            found = [keys.index(name_key(part)) for part in parts]
        else:
            found = [i for i in self.free if header[i].lower().startswith(wanted.lower())]
        if not found:
            hint = suggest(wanted, header[:30])
            raise InputError(f"{self.table.path} has no column '{wanted}': {hint}")
        self.assign(role, found)
        self.chosen.add(role)

    def in_class_order(self, group: list[int]) -> tuple[list[int], list[str] | None]:
        """Returns the columns, sorted if they are numbered, and the classes that they name."""
        titles = [self.header[i] for i in group]
        if not all(titles):
            return group, None
        if twice := [title for title, count in collections.Counter(titles).items() if count > 1]:
            raise InputError(f"{self.table.path} has column '{twice[0]}' twice: delete one")
        parts = [part for title in titles if (part := known_names.split(title))]
        if len(parts) == len(titles) and len({family for family, _ in parts}) == 1:
            titles = [name for _, name in parts]
        numbers = known_names.numbers_of(titles)
        if numbers is None:
            return group, titles
        group = [i for _, i in sorted(zip(numbers, group, strict=True))]
        numbers.sort()
        return group, None if numbers == list(range(len(group))) else [str(n) for n in numbers]

    def text(self, column: int) -> np.ndarray:
        return np.array(self.table.column(column))

    def values(self, column: int) -> np.ndarray:
        """Reads one column: `[examples, classes]` if its cells are lists, else as text."""
        return self.table.lists(column) if self.is_list(column) else self.text(column)

    def scores(self, group: list[int]) -> np.ndarray:
        """Reads `[examples, columns]`: integers if they were written as such, else floats."""
        values, first = self.table.numbers(group), self.table.row(0)
        whole = all(first[i].isdigit() for i in group) and is_whole(values)
        fits = whole and 0 <= values.min() <= values.max() < 2**31
        return values.astype(np.int64) if fits else values

    def titles(self, group: Sequence[int]) -> list[str]:
        """Returns what a message calls these columns."""
        return [self.header[i] or f"column {i + 1}" for i in group]


def _is_unique(cells: np.ndarray | Sequence[str]) -> bool:
    return len(set(np.asarray(cells).tolist())) == len(cells)


def _without_derived(family: dict[int, str]) -> list[int]:
    """Leaves out max_logit or prob_true, where the other columns are numbered classes."""
    kept = [i for i, name in family.items() if name not in _DERIVED]
    return kept if len(kept) > 1 and all(family[i].isdigit() for i in kept) else list(family)
