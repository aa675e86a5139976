"""The columns of a table of predictions or labels: what each looks like, and its values."""

import collections
import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from agls_jax.errors import InputError, suggest
from agls_jax.files.data_table import DataTable, is_list, list_items
from agls_jax.files.table_layout import is_missing, name_key, to_number
from agls_jax.predictions import class_indices, id_columns, known_names, ranked, slice_columns
from agls_jax.predictions.raw import Wanted, is_whole, sample_rows

Role = Literal["labels", "predicted", "names", "scores", "correct"]

_BLOCK_ROWS = 30
_DERIVED = ("max", "min", "mean", "top", "top1", "pred", "predicted", "true", "label", "target")


class Columns:
    """A table whose columns, known by their positions, are given roles one at a time.

    Attributes:
      header: each column's name as written, or ''.
      keys: the same as `name_key` spells it, or '' for a column that must be a class's score.
      samples: each column's cells in some rows spread over the table.
      numbers: the same cells as floats, with NaN for text.
      lists: the columns that list each example's best classes: one of lists, or a numbered family.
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
        self._key_records()
        self._key_class_index()
        self.lists = [
            group for name, group in self.blocks() if ranked.lists_classes(name, self.sample(group))
        ]
        self.ids, taken = id_columns.find(self)
        taken += [i for i in self.by.values() if self.keys[i] not in known_names.KEEP_ROLE]
        self.roles: dict[Role, list[int]] = collections.defaultdict(list)
        self.chosen: set[Role] = set()
        filled = [i for i in range(table.width) if self.header[i] or any(self.samples[i])]
        self.free = [i for i in filled if i not in taken]
        for i in self._class_columns():
            self.keys[i] = ""

    def _key_records(self) -> None:
        """Marks the fields of a classifier's {'label': ..., 'score': ...} as a prediction."""
        fields = {tuple(name.lower().rsplit(".", 1)): i for i, name in enumerate(self.header)}
        for (record, *field), i in fields.items():
            if field in (["label"], ["labels"]):
                score = fields.get((record, field[0].replace("label", "score")))
                if score is not None:
                    self.keys[i], self.keys[score] = "predicted", "score"

    def _key_class_index(self) -> None:
        """In timm's filename,index,prob the index is the predicted class, not a row number."""
        keys, indices = self.keys, self.table.find(known_names.ROW_NUMBERS)
        scores = [i for i in self.table.find(known_names.TOP_SCORES) if not self.is_list(i)]
        others = set(keys) - {*known_names.IDS, *known_names.ROW_NUMBERS, "label"}
        if set(keys) & set(known_names.PREDICTED) or (others and not scores):
            return
        truths = [len(set(self.samples[i])) for i in self.table.find(known_names.LABELS)]
        for i in indices:
            follows_id = i > 0 and self.has_words(i - 1)
            too_many = len(set(self.samples[i])) > 3 * max(truths, default=len(self.table))
            if not (self.is_list(i) or too_many) and ranked.index_is_class(
                keys[i], self.text(i), follows_id
            ):
                keys[i] = "predicted_index"

    def blocks(self) -> list[tuple[str, list[int]]]:
        """Returns each column of lists, and each family such as top1_prob, top2_prob, by name."""
        families: dict[str, dict[int, int]] = collections.defaultdict(dict)
        for i, name in enumerate(self.header):
            if number := re.search(r"\d+", name):
                families[name.replace(number[0], "", 1)][int(number[0])] = i
        numbered = [(name, [f[n] for n in sorted(f)]) for name, f in families.items() if len(f) > 1]
        return [(name, [i]) for i, name in enumerate(self.header) if self.is_list(i)] + numbered

    def sample(self, group: list[int]) -> np.ndarray:
        """Returns the first sampled rows of one of `blocks` as text, `[rows, items]`."""
        if len(group) > 1:
            return np.transpose([self.samples[i][:_BLOCK_ROWS] for i in group])
        rows = [list_items(cell) for cell in self.samples[group[0]][:_BLOCK_ROWS]]
        return np.array([row for row in rows if len(row) == len(rows[0])])

    def label_sample(self) -> np.ndarray:
        """Returns some of the labels, from their own file or from this one."""
        if given := self.wanted.given:
            return given.values.ravel()[sample_rows(given.values.size)]
        return np.array([cell for i in self.roles["labels"] for cell in self.samples[i]], str)

    def _class_columns(self) -> list[int]:
        """Returns columns that must be scores, even if the class is called 'time' or 'y'."""
        fractional = self.fractional(self.free)
        if len(fractional) > 1 and self.sum_to_one(fractional):
            return fractional
        plain = [i for i in fractional if self.keys[i] not in known_names.ALL]
        between = [i for i in fractional if plain and plain[0] < i < plain[-1]]
        return [i for i in between if self.keys[i] not in known_names.CONFIDENCE]

    def has_fractions(self, column: int) -> bool:
        return self.is_list(column) or not is_whole(self.numbers[column])

    def has_words(self, column: int) -> bool:
        """Whether more than a mistyped cell or two is text, and no mark for a missing label."""
        return class_indices.has_words(np.array(self.samples[column]))

    def words(self, column: int) -> set[str]:
        """Returns the words of a column's name."""
        return known_names.words(self.header[column])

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

    def unused(self) -> list[int]:
        """Returns the columns that have no role and are not sliced by."""
        return [i for i in self.free if i not in self.by.values()]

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
        if role == "scores" and len(found) == 2 and self._are_class_and_score(*found):
            self.assign("predicted", [found.pop(0)])
            self.chosen.add("predicted")
        self.assign(role, found)
        self.chosen.add(role)

    def _are_class_and_score(self, first: int, second: int) -> bool:
        classes = not self.has_fractions(first) and len(set(self.samples[first])) > 1
        return [first] in self.lists or (classes and self.has_fractions(second))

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

    def values(self, group: list[int]) -> np.ndarray:
        """Reads `[examples, items]` from several columns or one of lists, or else a text vector."""
        if len(group) > 1:
            return np.column_stack([self.text(i) for i in group])
        return self.table.lists(group[0]) if self.is_list(group[0]) else self.text(group[0])

    def scores(self, group: list[int]) -> np.ndarray:
        """Reads `[examples, columns]`: integers if they were written as such, else floats."""
        values, first = self.table.numbers(group), self.table.row(0)
        whole = all(first[i].isdigit() for i in group) and is_whole(values)
        fits = whole and 0 <= values.min() <= values.max() < 2**31
        return values.astype(np.int64) if fits else values

    def titles(self, group: Sequence[int]) -> list[str]:
        """Returns what a message calls these columns."""
        return [self.header[i] or f"column {i + 1}" for i in group]


def _without_derived(family: dict[int, str]) -> list[int]:
    """Leaves out max_logit or prob_true, where the other columns are numbered classes."""
    kept = [i for i, name in family.items() if name not in _DERIVED]
    return kept if len(kept) > 1 and all(family[i].isdigit() for i in kept) else list(family)
