"""Finds the class that a label means, after a person has typed it and a spreadsheet saved it."""

import collections
import difflib
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence

from agls_jax.datasets import list_columns
from agls_jax.datasets.label_tables import Entry, LabelTable
from agls_jax.errors import InputError
from agls_jax.files.label_lists import NO_CLASS
from agls_jax.files.table_layout import to_number
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.wording import count, some

REMOVED = -2
_ALIKE = 0.8  # By difflib's ratio, as 'catt' and 'cat' are.


class Classes:
    """The source's classes, and after them those that the tables add.

    Attributes:
      notes: on how labels were read.
    """

    def __init__(self, names: Sequence[str]):
        self.names, self.notes, self._given = list(names), list[str](), len(names)
        # For each added class, its first row, and how many classes there were before that table.
        self._added: dict[int, tuple[Entry, int]] = {}

    def indices(self, table: LabelTable) -> list[int]:
        """For each entry: its class, `REMOVED`, or `UNLABELLED` for a word such as 'n/a'."""
        first = {entry.label: entry for entry in reversed(table.entries)}
        labels = [label for label in first if label_key(label) != NO_CLASS]
        values = dict(zip(labels, list_columns.as_labels(labels), strict=True))
        found, earlier = self._by_number(table, labels), len(self.names)
        by_key = collections.defaultdict(list)
        for index, name in enumerate(self.names):
            by_key[label_key(name)].append(index)
        # The commonest spelling of a new class names it.
        for label, _ in collections.Counter(each.label for each in table.entries).most_common():
            alike = by_key[label_key(label)]
            if exact := [index for index in alike if self.names[index] == label] or alike:
                if len(exact) > 1:
                    either = " or ".join(f"'{self.names[index]}'" for index in exact)
                    raise InputError(
                        f"{first[label].where}: '{label}' could be {either}: say which."
                    )
                found[label] = exact[0]
            elif label_key(label) == NO_CLASS:
                found[label] = REMOVED
            elif values[label] is None:
                found[label] = UNLABELLED
            elif label not in found:
                found[label] = len(self.names)
                alike.append(len(self.names))
                self._added[len(self.names)] = first[label], earlier
                self.names.append(_as_name(label))
        return [found[entry.label] for entry in table.entries]

    def _by_number(self, table: LabelTable, labels: Sequence[str]) -> dict[str, int]:
        """Reads whole-number labels as indices of the source's classes, if those are words."""
        values = {label: list_columns.as_labels([label])[0] for label in labels}
        numbers = {label: value for label, value in values.items() if isinstance(value, int)}
        names = self.names[: self._given]
        has_numeric_names = any(isinstance(label_key(name), float) for name in self.names)
        if not numbers or not names or has_numeric_names:
            return {}
        if beyond := [each for each in table.entries if numbers.get(each.label, 0) >= len(names)]:
            raise InputError(
                f"{beyond[0].where}: there is no class number {beyond[0].label}. Count from 0, or "
                f"write the classes' names: {some(names, 10)}."
            )
        self.notes.append(f"{table.path}: its numbers count the classes from 0, '{names[0]}'.")
        return numbers

    def describe_added(self, sizes: Sequence[int], noun: str) -> Iterator[str]:
        """Names the added classes, given each class's examples in the end.

        One that has a single example and is spelt nearly as an earlier class is refused.
        """
        added = [index for index in self._added if sizes[index]]
        if added:
            listed = some([f"'{self.names[i]}' ({sizes[i]:,})" for i in added], 20)
            yield f"data.labels {'adds' if self._given else 'has'} the classes {listed}."
        for index in added:
            name, (entry, earlier) = self.names[index], self._added[index]
            if sizes[index] == 1 and (meant := _nearest(name, self.names[:earlier])):
                raise InputError(
                    f"{entry.where}: '{name}' is no class; did you mean '{meant}'? If it is a new "
                    f"class, label a second {noun} with it."
                )
            others = [
                other
                for i, other in enumerate(self.names)
                if i < earlier or sizes[i] > sizes[index]
            ]
            if meant := _nearest(name, others, wrong_letters=1):
                yield (
                    f"{entry.where}: '{name}' is now a class of {count(sizes[index], noun)}. If it "
                    f"is a misspelling of '{meant}', correct it."
                )


def label_key(label: str) -> str | float:
    """The form in which labels are compared: a number, or text without case or extra spaces."""
    number = to_number(label)
    if number is not None and math.isfinite(number):
        return number
    return " ".join(unicodedata.normalize("NFKC", label).casefold().replace("_", " ").split())


def _as_name(label: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(label.split()))


def _nearest(name: str, names: Sequence[str], wrong_letters: int = 0) -> str | None:
    """The one of `names` that `name` may misspell. Names with other digits are no match."""
    digits, text = re.findall(r"\d+", name), name.casefold()
    rivals = {
        each.casefold(): each for each in (*names, NO_CLASS) if re.findall(r"\d+", each) == digits
    }
    found = difflib.get_close_matches(text, rivals, 1, _ALIKE) or [
        each
        for each in rivals
        if len(each) == len(text) > 2
        and (sorted(each) == sorted(text) or sum(map(str.__ne__, each, text)) <= wrong_letters)
    ]
    return rivals[found[0]] if found else None
