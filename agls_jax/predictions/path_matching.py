"""Finds a list's paths among the predictions', though they were typed from another folder."""

import collections
import os
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

_ROW_OF_ARRAY = re.compile(r".*\[(\d{1,12})\]")
_PART = re.compile(r"(?<=\.npz):\w+(?=\[\d+\]$)")  # A run names it, and `predict` may not.


def row_numbers(paths: Sequence[str]) -> np.ndarray:
    """The 17 of each name such as pile.npy[17], or -1."""
    return np.array([int(m[1]) if (m := _ROW_OF_ARRAY.fullmatch(p)) else -1 for p in paths])


def find(paths: Sequence[str], ids: Sequence[str]) -> np.ndarray:
    """The row of `ids` for each of `paths`, or -1 if there is none, or no telling which."""
    names = set(map(_name, paths))
    alike: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for row, each in enumerate(ids):
        if (name := _name(each)) in names:
            alike[name].setdefault(each, row)
    return np.array([_best(path, alike[_name(path)]) for path in paths])


def _best(path: str, rows: dict[str, int]) -> int:
    if path in rows:
        return rows[path]
    if part := _PART.findall(path):
        rows = {each: row for each, row in rows.items() if _PART.findall(each) in ([], part)}
    whole, end = os.path.realpath(_plain(path)), _end(path)
    same = [row for each, row in rows.items() if os.path.realpath(_plain(each)) == whole]
    same = same or [
        row for each, row in rows.items() if end.endswith(_end(each)) or _end(each).endswith(end)
    ]
    return same[0] if len(same) == 1 else -1


def _plain(path: str) -> str:
    return _PART.sub("", unicodedata.normalize("NFC", path.strip())).replace("\\", "/")


def _name(path: str) -> str:
    return _plain(path).rpartition("/")[2]


def _end(path: str) -> str:
    """The parts that do not depend on the working folder, each after a slash."""
    return "".join(f"/{part}" for part in _plain(path).split("/") if part not in ("", ".", ".."))
