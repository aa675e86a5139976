"""Cuts users' names to the room that a plot or a table has for them."""

import collections
import re
from collections.abc import Collection, Sequence

from agls_jax.wording import some

SHORT_NAME, LONGEST_NAME = 24, 40  # In characters.

_WORD = re.compile(r"(?:\d\.\d|(?<=\d)e-\d|[^\W_]){1,14}[\W_]?|.")
_GAP = re.compile(" ?…+ ?")


def _one_line(name: str) -> str:
    """A file's name may hold bytes that are no text, on which matplotlib would fail."""
    return " ".join(name.split()).encode(errors="backslashreplace").decode()


def listed(names: Sequence[str]) -> str:
    """The first three names, joined by commas. One that has commas itself is put in brackets."""
    return some([f"[{name}]" if "," in name else name for name in names], 3)


def shorten(name: str, most: int = LONGEST_NAME) -> str:
    """One line that keeps both ends of a name, either of which may tell it from the others."""
    name = _one_line(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def _fork(name: str, other: str) -> int:
    """The first place at which two names differ."""
    unequal = (place for place, (a, b) in enumerate(zip(name, other, strict=False)) if a != b)
    return next(unequal, min(len(name), len(other)))


def _around(name: str, forks: Collection[int], most: int) -> str:
    """As many words as fit, from those nearest to the places `forks`. Later ones go first."""
    words = list(_WORD.finditer(name))

    def remoteness(word: re.Match[str]) -> tuple[int, int]:
        # What comes before a fork is shared, and so tells less than what follows.
        gaps = (max(word.start() - fork, 4 * (fork + 1 - word.end()), 0) for fork in forks)
        return min(gaps), -word.start()

    kept, text = set(), shorten(name, most)
    for nearest in sorted(words, key=remoteness):
        kept.add(nearest)
        longer = _GAP.sub("…", "".join(word[0] if word in kept else "…" for word in words))
        if len(longer) > most:
            break
        text = longer
    return text


def abbreviate(names: Sequence[str], most: int) -> list[str]:
    """Keeps `most` characters of each name, around where it parts from the others.

    Names that would still read alike are numbered by their places.
    """
    names, short = list(map(_one_line, names)), []
    for name in names:
        forks = {_fork(name, other) for other in names if other != name}
        short.append(name if len(name) <= most else _around(name, forks or {0, len(name)}, most))
    counts = collections.Counter(short)
    return [
        f"{text} ({place})" if counts[text] > 1 else text for place, text in enumerate(short, 1)
    ]
