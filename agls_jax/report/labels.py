"""How the names of several runs or models are listed and sorted."""

import re
from collections.abc import Sequence

from agls_jax.wording import some

SHORT, LONGEST = 24, 40  # In characters.


def listed(names: Sequence[str]) -> str:
    """The first few. Brackets keep together a name with commas."""
    return some([f"[{name}]" if "," in name else name for name in names], 3)


def natural(text: str) -> list[str | float]:
    """A key that sorts the numbers in a text by their values."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?(?:e[+-][0-9]+)?)", text)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]
