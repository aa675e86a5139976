"""Short names for things whose long names are mostly alike."""

import itertools
import re
from collections.abc import Sequence

from agls_jax.wording import some

SHORT = 24

_WORD = re.compile(r"[^\s/\\,_:-]*[\s/\\,_:-]?")
_LONGEST_SHARED = 16
_LONGEST = 40


def cut(names: Sequence[str]) -> list[str]:
    """If any is long, puts an ellipsis for the words that all share, and then for its start.

    Distinct names stay so.
    """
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

    short = [re.sub(r"[\s/\\,_:-]…$", "…", one(name)) for name in words]
    tails = [name if len(name) <= _LONGEST else f"…{name[1 - _LONGEST :]}" for name in short]
    distinct = (c for c in (tails, short) if len(set(c)) == len(set(names)) and "…" not in c)
    return next(distinct, list(names))


def listed(names: Sequence[str]) -> str:
    """The first few. Brackets keep together a name with commas."""
    return some([f"[{name}]" if "," in name else name for name in names], 3)


def natural(text: str) -> list[str | float]:
    """A key that sorts the numbers in a text by their values."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?(?:e[+-][0-9]+)?)", text)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]
