"""The range of the agreement <p, p> that a true-class probability allows (Manjiyani, 2024)."""

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.errors import InputError
from agls_jax.metrics.checks import as_fractions


def _when_correct(s: np.ndarray, classes: int) -> np.ndarray:
    rivals = np.floor(1 / s.clip(1 / classes))
    lower = (classes * s**2 - 2 * s + 1) / (classes - 1)
    upper = rivals * s**2 + (1 - rivals * s) ** 2
    return np.where(s >= 1 / classes, [lower, upper], np.nan)


def _when_wrong(s: np.ndarray, classes: int) -> np.ndarray:
    level = np.where((s > 1 / classes) & (classes > 2), 2, 1)
    lower = level * s**2 + (1 - level * s) ** 2 / (classes - level)
    return np.where(s <= 0.5, [lower, 2 * s**2 - 2 * s + 1], np.nan)


def agreement_bounds(
    true_prob: ArrayLike, num_classes: int, *, correct: bool | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest <p, p> for each of `[examples]` true-class probabilities.

    `correct` says whether the prediction is correct; None allows either. The bounds are NaN where
    that cannot be: a correct prediction needs 1 / classes or more, a wrong one 1/2 or less.
    """
    if num_classes < 2:
        raise InputError(f"the bounds need two or more classes, not {num_classes}")
    s = as_fractions(np.atleast_1d(true_prob), "true_prob").clip(max=1)
    hit, miss = _when_correct(s, num_classes), _when_wrong(s, num_classes)
    if correct is None:
        return np.fmin(hit[0], miss[0]), np.fmax(hit[1], miss[1])
    lower, upper = hit if correct else miss
    return lower, upper
