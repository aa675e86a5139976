"""Tests of whether error equals disagreement, over pairs of members."""

from collections.abc import Sequence

import numpy as np
from scipy import special, stats

from agls_jax.metrics.outputs import pick
from agls_jax.published.thesis import MARGINS
from agls_jax.tasks.studies.base import StudyRow

KINDS = ("hard", "soft")
_FEWEST_EVENTS = 10


def p_values(ratios: np.ndarray, margin: float) -> tuple[float, float]:
    """The thesis's p-value and ours, for the ratios error / disagreement being within 1 +- margin.

    The thesis's ignores the ratios' mean, so that a steady ratio of 2 passes. Ours is the larger
    of two one-sided t-tests. Small values mean that the equality holds.
    """
    t, error, offset = stats.t(len(ratios) - 1), stats.sem(ratios), ratios.mean() - 1
    ours = max(t.sf((offset + margin) / error), t.cdf((offset - margin) / error))
    return float(2 * t.sf(margin / error)), float(ours)


def by_example(logits: np.ndarray, labels: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """A pair's hard and soft (error, disagreement), `[examples]`, from `[2, examples, classes]`."""
    classes, probs = logits.argmax(axis=-1), special.softmax(logits.astype(float), axis=-1)
    return {
        "hard": ((classes != labels).mean(axis=0), classes[0] != classes[1]),
        "soft": (1 - pick(probs.mean(axis=0), labels), 1 - (probs[0] * probs[1]).sum(axis=-1)),
    }


def ratio_error(errors: np.ndarray, disagreements: np.ndarray) -> float | None:
    """The standard error of one pair's ratio over test sets, from `[examples]` values.

    It is None where errors or disagreements are too rare to show their own variance.
    """
    if min(errors.sum(), disagreements.sum()) < _FEWEST_EVENTS:
        return None
    residuals = errors - errors.sum() / disagreements.sum() * disagreements
    return float(residuals.std(ddof=1) / np.sqrt(len(errors)) / disagreements.mean())


def _interval(ratios: np.ndarray, ratio_errors: Sequence[float | None]) -> StudyRow:
    """A 95% interval for the mean ratio on new images, from new pairs.

    All pairs are scored on one test set, so its error does not average out. The mean of their own
    errors bounds it.
    """
    known = [each for each in ratio_errors if each is not None]
    if len(ratios) < 2 or 2 * len(known) < len(ratios):
        return {"ratio_low": None, "ratio_high": None}
    margin = stats.t.ppf(0.975, len(ratios) - 1) * stats.sem(ratios)
    margin, mean = np.hypot(margin, stats.norm.ppf(0.975) * np.mean(known)), ratios.mean()
    return {"ratio_low": float(max(mean - margin, 0)), "ratio_high": float(mean + margin)}


def statistics(
    errors: np.ndarray, disagreements: np.ndarray, ratio_errors: Sequence[float | None] = ()
) -> StudyRow:
    """How closely they track each other. A figure is None if the pairs are too few or all alike."""
    ratios = errors[disagreements > 0] / disagreements[disagreements > 0]
    varied = len(errors) > 2 and np.ptp(errors) > 0 and np.ptp(disagreements) > 0
    row: StudyRow = {
        "pairs": len(errors),
        "ratio": float(ratios.mean()) if len(ratios) else None,
        **_interval(ratios, ratio_errors),
        "r2": float(stats.pearsonr(errors, disagreements)[0] ** 2) if varied else None,
        "tau": float(stats.kendalltau(errors, disagreements)[0]) if varied else None,
    }
    testable = len(ratios) > 1 and np.ptp(ratios) > 0
    tests = {margin: p_values(ratios, margin) if testable else (None, None) for margin in MARGINS}
    row |= {f"p_{margin}": ours for margin, (_, ours) in tests.items()}
    return row | {f"thesis_p_{margin}": theirs for margin, (theirs, _) in tests.items()}
