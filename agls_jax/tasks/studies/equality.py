"""Tests of whether error equals disagreement, over pairs of members."""

import numpy as np
from scipy import stats

from agls_jax.published.thesis import MARGINS
from agls_jax.tasks.studies.base import StudyRow


def p_values(ratios: np.ndarray, margin: float) -> tuple[float, float]:
    """The thesis's p-value and ours, for the ratios error / disagreement being within 1 +- margin.

    The thesis's ignores the ratios' mean, so that a steady ratio of 2 passes. Ours is the larger
    of two one-sided t-tests. Small values mean that the equality holds.
    """
    t, error, offset = stats.t(len(ratios) - 1), stats.sem(ratios), ratios.mean() - 1
    ours = max(t.sf((offset + margin) / error), t.cdf((offset - margin) / error))
    return float(2 * t.sf(margin / error)), float(ours)


def statistics(errors: np.ndarray, disagreements: np.ndarray) -> StudyRow:
    """How closely they track each other. A figure is None if the pairs are too few or all alike."""
    ratios = errors[disagreements > 0] / disagreements[disagreements > 0]
    varied = len(errors) > 2 and np.ptp(errors) > 0 and np.ptp(disagreements) > 0
    row: StudyRow = {
        "pairs": len(errors),
        "ratio": float(ratios.mean()) if len(ratios) else None,
        "r2": float(stats.pearsonr(errors, disagreements)[0] ** 2) if varied else None,
        "tau": float(stats.kendalltau(errors, disagreements)[0]) if varied else None,
    }
    testable = len(ratios) > 1 and np.ptp(ratios) > 0
    tests = {margin: p_values(ratios, margin) if testable else (None, None) for margin in MARGINS}
    row |= {f"p_{margin}": ours for margin, (_, ours) in tests.items()}
    return row | {f"thesis_p_{margin}": theirs for margin, (theirs, _) in tests.items()}
