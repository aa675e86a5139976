"""Refinement: does a score rank the correct predictions above the wrong ones?

Every function takes `[examples]` scores, where higher means surer. Tied scores form one group, so
the order of the rows never matters.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.metrics.checks import as_correct, as_fractions, as_vector


class Groups(NamedTuple):
    """The distinct scores from the highest down, with each one's correct and wrong predictions."""

    score: np.ndarray
    correct: np.ndarray
    wrong: np.ndarray

    @property
    def mixed(self) -> bool:
        return bool(self.correct.any() and self.wrong.any())


def tie_groups(score: ArrayLike, correct: ArrayLike) -> Groups:
    score = as_vector(score, "score")
    correct = as_correct(correct, len(score))
    distinct, counts = np.unique(score, return_counts=True)
    hits = np.diff(np.searchsorted(np.sort(score[correct]), distinct, side="right"), prepend=0)
    return Groups(distinct[::-1], hits[::-1], (counts - hits)[::-1])


def auroc(score: ArrayLike, correct: ArrayLike) -> float | None:
    """The chance that a correct prediction outranks a wrong one; None unless there are both."""
    groups = tie_groups(score, correct)
    if not groups.mixed:
        return None
    above = np.cumsum(groups.correct) - groups.correct / 2
    return float((groups.wrong * above).sum() / groups.correct.sum() / groups.wrong.sum())


def _average_precision(positive: np.ndarray, negative: np.ndarray) -> float | None:
    if not positive.any():
        return None
    precision = np.cumsum(positive) / np.cumsum(positive + negative)
    return float((positive * precision).sum() / positive.sum())


def aupr_success(score: ArrayLike, correct: ArrayLike) -> float | None:
    """Average precision at finding correct predictions; None if there are none."""
    groups = tie_groups(score, correct)
    return _average_precision(groups.correct, groups.wrong)


def aupr_error(score: ArrayLike, correct: ArrayLike) -> float | None:
    """Average precision at finding wrong predictions by a low score; None if there are none."""
    groups = tie_groups(score, correct)
    return _average_precision(groups.wrong[::-1], groups.correct[::-1])


def fpr95(score: ArrayLike, correct: ArrayLike) -> float | None:
    """The least share of the errors that is accepted along with 95% of the correct predictions."""
    groups = tie_groups(score, correct)
    if not groups.mixed:
        return None
    enough = np.argmax(100 * np.cumsum(groups.correct) >= 95 * groups.correct.sum())
    return float(groups.wrong[: enough + 1].sum() / groups.wrong.sum())


def risk_coverage(score: ArrayLike, correct: ArrayLike) -> np.ndarray:
    """`[examples]`: entry i is the mean loss of the i + 1 highest scores.

    The loss is `1 - correct`. Booleans give the hard risk, and the true class's probability the
    soft risk. Tied examples share their mean loss.
    """
    score = as_vector(score, "score")
    loss = 1 - as_fractions(correct, "correct", len(score))
    _, group, counts = np.unique(-score, return_inverse=True, return_counts=True)
    shared = np.repeat(np.bincount(group, loss) / counts, counts)
    return np.cumsum(shared) / np.arange(1, len(score) + 1)


def aurc(score: ArrayLike, correct: ArrayLike) -> float:
    """The area under `risk_coverage` (Geifman et al., 2019)."""
    return float(risk_coverage(score, correct).mean())


def eaurc(score: ArrayLike, correct: ArrayLike) -> float:
    """`aurc` in excess of the ideal order's."""
    return max(0.0, aurc(score, correct) - aurc(correct, correct))


def _accuracy_and_auroc(score: ArrayLike, correct: ArrayLike) -> tuple[float, float]:
    """For formulas that weigh AUROC by a(1 - a), which is 0 wherever AUROC is undefined."""
    area = auroc(score, correct)
    return float(as_correct(correct).mean()), 0.5 if area is None else area


def augrc(score: ArrayLike, correct: ArrayLike) -> float:
    """The area under the generalised risk-coverage curve (Traub et al., 2024)."""
    a, r = _accuracy_and_auroc(score, correct)
    return (1 - r) * a * (1 - a) + (1 - a) ** 2 / 2


class RefinementGap(NamedTuple):
    """`gap` = `alpha` x mean confidence - `beta` x AUROC - `gamma`."""

    gap: float
    alpha: float
    beta: float
    gamma: float


def refinement_gap(
    confidence: ArrayLike, correct: ArrayLike, *, score: ArrayLike | None = None
) -> RefinementGap:
    """Mean confidence, less the accuracy of accepting by score, averaged over acceptance rates.

    This is the exact form of the link that Singh, Bay and Mirabile draw between calibration and
    refinement. It is not ECE. `score` ranks the examples where the confidence saturates.
    """
    confidence = as_fractions(confidence, "confidence")
    correct = as_correct(correct, len(confidence))
    a, r = _accuracy_and_auroc(confidence if score is None else score, correct)
    beta, gamma = 2 * a * (1 - a), 0.5 - a * (1 - a)
    return RefinementGap(float(confidence.mean()) - beta * r - gamma, 1.0, beta, gamma)
