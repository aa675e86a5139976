"""Short names for things whose long names are mostly alike."""

import itertools
import re
from collections.abc import Sequence

SHORT = 24

_WORD = re.compile(r"[^\s/\\,_:-]*[\s/\\,_:-]?")
_LONGEST_SHARED = 16


def cut(names: Sequence[str]) -> list[str]:
    """If any is long, puts an ellipsis for the words that all share. Distinct names stay so."""
    if len(set(names)) < 2 or max(map(len, names)) <= SHORT:
        return list(names)
    words = [_WORD.findall(name)[:-1] for name in names]
    shared = set.intersection(*map(set, words))

    def one(name: list[str]) -> str:
        parts = [
            (alike, "".join(run)) for alike, run in itertools.groupby(name, shared.__contains__)
        ]
        ends = (0, len(parts) - 1)
        return "".join(
            "…" if alike and len(text) > (1 if place in ends else _LONGEST_SHARED) else text
            for place, (alike, text) in enumerate(parts)
        )

    short = list(map(one, words))
    return short if len(set(short)) == len(set(names)) and "…" not in short else list(names)


def natural(text: str) -> list[str | float]:
    """A key that sorts the numbers in a text by their values."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?(?:e[+-][0-9]+)?)", text)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]
