"""Finds the example that a table's path means, however that path is spelt."""

import collections
import contextlib
import filecmp
import functools
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from agls_jax.datasets import arrays
from agls_jax.datasets.dataset import Dataset
from agls_jax.datasets.label_tables import Entry
from agls_jax.datasets.list_paths import path_key
from agls_jax.errors import InputError

ARRAY_ROW = re.compile(r"(.*\.np[yz])(?::(\w+))?(\[\d+\])", re.I)


class PathIndex:
    """Numbers the examples of several parts in order. A file that is there twice has two numbers.

    Attributes:
      by_ending: how many paths so far led nowhere, and were found by how they end.
    """

    def __init__(self, parts: Sequence[Sequence[str]]):
        self.by_ending = 0
        self._paths = [path for part in parts for path in part]
        self._real, self._default_part = functools.cache(_real), functools.cache(_default_part)
        self._numbers: dict[str, list[int]] = collections.defaultdict(list)
        # By file name: each such path, and how many of its last steps survive a move.
        self._endings: dict[str, dict[str, int]] = collections.defaultdict(dict)
        numbers = iter(range(len(self._paths)))
        for part in filter(len, parts):
            spellings = [self._spellings(path) for path in part]
            top = os.path.commonpath({os.path.dirname(each[0]) for each in spellings}).count("/")
            for each, number in zip(spellings, numbers, strict=False):
                for path in each:
                    self._numbers[path].append(number)
                    depth = 1 if path.endswith("]") else path.count("/") - top + 1
                    self._endings[os.path.basename(path)][path] = depth

    @classmethod
    def of(cls, dataset: Dataset, outsiders: int = 0) -> Self:
        """Indexes a data set's parts, then its unreadable files.

        The last `outsiders` examples of `train` lie elsewhere, and count as a part of their own.
        """
        train, *rest = (np.asarray(split.paths).tolist() for split in dataset.parts().values())
        own = len(train) - outsiders
        return cls([train[:own], train[own:], *rest, [file.path for file in dataset.unreadable]])

    def look_up(self, entry: Entry, home: Path) -> list[int]:
        """The numbers of an entry's example, if there is one.

        Its path is tried from the working folder and from `home`, and then matched by its ending.
        """
        path = os.path.expanduser(path_key(entry.path))
        places = [self._absolute(each) for each in (path, os.path.join(home, path))]
        found = self._numbers.keys() & places
        if not found:
            found = self._with_ending(path, places)
            self.by_ending += bool(found)
        examples = sorted({tuple(self._numbers[each]) for each in found})
        if len(examples) == 1:
            return list(examples[0])
        if examples:
            either = " or ".join(self._paths[each[0]] for each in examples[:2])
            raise InputError(f"{entry.where}: {entry.path} could be {either}. Give its whole path.")
        return []

    def find(self, entry: Entry, home: Path) -> list[int]:
        """As `look_up`, but the example must be there."""
        if found := self.look_up(entry, home):
            return found
        name = os.path.basename(path_key(entry.path))
        namesakes = [self._numbers[each][0] for each in self._endings[name]]
        raise InputError(
            f"{entry.where}: '{entry.path}' is in neither data.source nor data.unlabeled, whose "
            f"paths are like {self._paths[namesakes[0] if namesakes else 0]}, and cannot be found "
            "elsewhere. Correct the path, or delete the row."
            + " If '?' stands for a lost letter, save the table as CSV UTF-8."
            * ("?" in entry.path)
        )

    def _spellings(self, path: str) -> list[str]:
        """A path's absolute spellings. `data.npz[17]` is a row of the part that `predict` reads."""
        paths = [path]
        row = ARRAY_ROW.fullmatch(path)
        if row and (part := self._default_part(row[1])) and row[2] in (None, part):
            paths = [f"{row[1]}:{part}{row[3]}", row[1] + row[3]]
        return [self._absolute(path_key(each.strip())) for each in paths]

    def _absolute(self, path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(self._real(folder), name)

    def _with_ending(self, path: str, places: Sequence[str]) -> set[str]:
        """The paths that end with all of `path`, or share its steps from their part's folder on."""
        steps, shared = path.split("/")[::-1], {}
        for each, depth in self._endings[steps[0]].items():
            length = sum(itertools.takewhile(bool, map(str.__eq__, steps, each.split("/")[::-1])))
            if length >= min(depth, len(steps)) and not _is_another_file(places, each):
                shared[each] = length
        return {each for each, length in shared.items() if length == max(shared.values())}


def _real(folder: str) -> str:
    with contextlib.suppress(ValueError):  # The locale may lack its letters.
        folder = os.path.realpath(folder)
    return path_key(os.path.abspath(folder))


def _default_part(file: str) -> str:
    if not file.lower().endswith(".npz") or not os.path.isfile(file):
        return ""
    stored, keys = arrays.open_npz(Path(file))
    return arrays.choose_part(Path(file), list(stored), keys, ("images", "features"))[0]


def _is_another_file(places: Sequence[str], example: str) -> bool:
    """Whether a file does lie at one of `places`, and is no copy of the example's."""
    own, there = holder_of(example), filter(None, map(holder_of, places))
    return any(not own or not filecmp.cmp(each, own, shallow=False) for each in there)


def holder_of(path: str) -> Path | None:
    """The file itself, or the array or archive that holds it."""
    inside = Path(row[1] if (row := ARRAY_ROW.fullmatch(path)) else path)
    return next(filter(os.path.isfile, (inside, *inside.parents)), None)
