"""Applies `data.labels`: corrects labels, and moves what it labels out of the pile."""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from agls_jax.datasets.dataset import Dataset, Split
from agls_jax.datasets.label_spelling import REMOVED, Classes, label_key
from agls_jax.datasets.label_tables import Entry, LabelTable
from agls_jax.datasets.labels import natural_order
from agls_jax.datasets.path_index import PathIndex
from agls_jax.errors import InputError
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.wording import count

_OUTCOMES = ("new", "corrected", "unchanged", "removed", "blank", "unreadable", "gone")


def apply(dataset: Dataset, tables: Sequence[LabelTable], outsiders: int = 0) -> Dataset:
    """Applies the tables in order. Every part must have paths; `train` may be a pile."""
    ledger, classes = _Ledger(dataset, outsiders), Classes(dataset.class_names)
    notes = [note for table in tables for note in ledger.enter(table, classes.indices(table))]
    sizes = np.bincount(ledger.labels[ledger.labels >= 0], minlength=len(classes.names)).tolist()
    notes += [*classes.notes, *classes.describe_added(sizes, dataset.train.noun)]
    if copies := ledger.remove_copies():
        notes.append(
            f"Left out of the pile: {count(copies, f'other {dataset.train.noun}')} that "
            "data.labels has settled, as exact copies."
        )
    used = (name for name, size in zip(classes.names, sizes, strict=True) if size)
    added = sorted(set(used) - set(dataset.class_names), key=natural_order)
    names = (*dataset.class_names, *added)
    ledger.renumber([names.index(name) if name in names else REMOVED for name in classes.names])
    train = _join(ledger.labelled("train"), ledger.labelled("unlabeled"))
    if train is None:
        raise InputError("data.labels leaves nothing to train on: give some examples a class.")
    return dataclasses.replace(
        dataset,
        train=train,
        test=ledger.labelled("test"),
        validation=ledger.labelled("validation"),
        unlabeled=ledger.unlabelled(),
        class_names=names,
        set_aside=ledger.set_aside(),
    ).noting(*notes)


class _Ledger:
    """The label of each example of every part, `[examples]`: a class, `UNLABELLED` or `REMOVED`."""

    def __init__(self, dataset: Dataset, outsiders: int):
        self._parts = parts = dataset.parts()
        self._index, self._entered = PathIndex.of(dataset, outsiders), set[int]()
        ends = np.cumsum([len(split) for split in parts.values()])
        self._rows = dict(zip(parts, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        self.labels = np.full(ends[-1], UNLABELLED, np.int32)
        for name, split in parts.items():
            if name != "unlabeled" and split.labels is not None:
                self.labels[self._rows[name]] = split.labels
        self._in_pile, self._chosen = self.labels == UNLABELLED, np.zeros(ends[-1], bool)
        self._of_no_class = np.zeros(ends[-1], bool)

    def enter(self, table: LabelTable, labels: Sequence[int]) -> Iterator[str]:
        """Takes a label for each of the table's entries, and says what they did."""
        tally, moved = collections.Counter(blank=table.blank), self._index.by_ending
        seen: dict[int, tuple[Entry, int]] = {}
        for entry, label in zip(table.entries, labels, strict=True):
            if label == UNLABELLED:
                tally["blank"] += 1
                continue
            # A row of suspects that nobody edited neither undoes another table, nor needs its file.
            written = entry.as_written
            unedited = written is not None and label_key(written) == label_key(entry.label)
            rows = (self._index.look_up if unedited else self._index.find)(entry, table.path.parent)
            if not rows or (unedited and rows[0] in self._entered):
                tally["unchanged" if rows else "gone"] += 1
                continue
            self._entered.update(() if unedited else rows)
            first, its_label = seen.setdefault(rows[0], (entry, label))
            if its_label != label:
                raise InputError(
                    f"{entry.where}: {entry.path} is '{entry.label}' here, and '{first.label}' in "
                    f"{first.where}. Delete one of the rows."
                )
            rows = [row for row in rows if row < len(self.labels)]
            tally[self._set(rows, label, entry.picked) if rows else "unreadable"] += 1
        yield from table.notes
        outcomes = ", ".join(f"{tally[each]:,} {each}" for each in _OUTCOMES if tally[each])
        yield f"Labels from {table.path}: {outcomes}."
        if moved := self._index.by_ending - moved:
            yield f"{table.path}: {count(moved, 'path')} matched by ending, not by location."

    def _set(self, rows: list[int], label: int, picked: bool) -> str:
        """Labels one file's `rows`, and returns the outcome. Of two, the labelled one stays."""
        own = [row for row in rows if not self._in_pile[row]] or rows[:1]
        before = self.labels[own[0]]
        self._chosen[own] |= picked and before == UNLABELLED
        self.labels[rows] = REMOVED
        self.labels[own] = label
        self._of_no_class[own] = self._in_pile[own] & (label == REMOVED)
        if before == label:
            return "unchanged"
        return "removed" if label == REMOVED else "new" if before == UNLABELLED else "corrected"

    def remove_copies(self) -> int:
        """Removes from the pile the copies of what has left it or was removed; returns how many."""
        waiting = self.labels == UNLABELLED
        settled = (self._in_pile & ~waiting) | (self.labels == REMOVED)
        if not settled.any() or not waiting.any():
            return 0
        digests = np.zeros(len(waiting), np.uint64)
        for name, split in self._parts.items():
            needed = (waiting | settled)[self._rows[name]]
            digests[self._rows[name][needed]] = split.take(needed).digests()
        copies = waiting & np.isin(digests, digests[settled])
        self.labels[copies] = REMOVED
        return int(copies.sum())

    def renumber(self, indices: Sequence[int]) -> None:
        labelled = self.labels >= 0
        self.labels[labelled] = np.array(indices, np.int32)[self.labels[labelled]]

    def labelled(self, part: str) -> Split | None:
        if part not in self._parts:
            return None
        labels, chosen = self.labels[self._rows[part]], self._chosen[self._rows[part]]
        marks = chosen if chosen[labels >= 0].any() else None
        split = dataclasses.replace(self._parts[part], labels=labels, chosen=marks)
        return split.take(labels >= 0) or None

    def set_aside(self) -> Split | None:
        """The pile's examples of no class. A labelled one may have been dropped for any reason."""
        return self._of_the_pile(self._of_no_class)

    def unlabelled(self) -> Split | None:
        return self._of_the_pile(self.labels == UNLABELLED)

    def _of_the_pile(self, wanted: np.ndarray) -> Split | None:
        parts = filter(self._parts.__contains__, ("train", "unlabeled"))
        return _join(*(self._parts[part].take(wanted[self._rows[part]]) for part in parts))


def _join(*splits: Split | None) -> Split | None:
    """Joins the splits that have examples. Copies nothing if there is only one."""
    present = list(filter(None, splits))
    return functools.reduce(Split.joined, present) if present else None
