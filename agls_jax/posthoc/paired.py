"""Is one model more accurate than another on the same examples?"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from agls_jax.metrics.checks import as_correct, check_fraction


class AccuracyDifference(NamedTuple):
    """`difference` is after minus before. `verdict` is "helped", "hurt" or "cannot tell"."""

    difference: float
    low: float
    high: float
    fixed: int
    broken: int
    verdict: str


def accuracy_difference(
    correct_before: ArrayLike, correct_after: ArrayLike, *, level: float = 0.95
) -> AccuracyDifference:
    """Compares `[examples]` booleans with the paired interval of Bonett and Price (2012).

    Unlike a bootstrap, it stays honest when only a few examples change.
    """
    check_fraction(level, "level")
    before = as_correct(correct_before)
    after = as_correct(correct_after, len(before))
    fixed, broken = int((after & ~before).sum()), int((before & ~after).sum())
    size = len(before) + 2
    centre = (fixed - broken) / size
    margin = special.ndtri((1 + level) / 2) * np.sqrt(
        ((fixed + broken + 2) / size - centre**2) / size
    )
    low, high = max(-1.0, float(centre - margin)), min(1.0, float(centre + margin))
    verdict = "helped" if low > 0 else "hurt" if high < 0 else "cannot tell"
    return AccuracyDifference((fixed - broken) / len(before), low, high, fixed, broken, verdict)
