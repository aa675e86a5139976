"""Metrics of whole predictions against labels.

Every function takes probabilities `[members, examples, classes]` or `[examples, classes]`, and
labels `[examples]`, in which -1 leaves an example out.
"""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.metrics.calibration import BINS, Reliability, bin_values, inner_edges
from agls_jax.metrics.outputs import DECIMALS, Scores, TopClasses, as_scores, labelled, pick

Probs: TypeAlias = ArrayLike | Scores


def _scores(probs: Probs, labels: ArrayLike) -> tuple[Scores, np.ndarray]:
    return labelled(as_scores(None, probs), labels)


def _outputs(probs: ArrayLike | TopClasses, labels: ArrayLike) -> tuple[TopClasses, np.ndarray]:
    return labelled(probs if isinstance(probs, TopClasses) else as_scores(None, probs), labels)


def accuracy(probs: ArrayLike | TopClasses, labels: ArrayLike) -> float:
    """How often the members' mean puts the true class first; ties go to the lowest class."""
    outputs, labels = _outputs(probs, labels)
    return float(np.mean(outputs.predicted == labels))


def member_accuracy(probs: ArrayLike | TopClasses, labels: ArrayLike) -> float:
    """The mean of the members' own accuracies: what hard agreement estimates."""
    outputs, labels = _outputs(probs, labels)
    return float(np.mean(outputs.member_predicted == labels))


def balanced_accuracy(probs: ArrayLike | TopClasses, labels: ArrayLike) -> float:
    """The mean recall of the classes that occur among the labels."""
    outputs, labels = _outputs(probs, labels)
    _, group, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return float(np.mean(np.bincount(group, outputs.predicted == labels) / counts))


def soft_accuracy(probs: Probs, labels: ArrayLike) -> float:
    """The mean probability of the true class."""
    scores, labels = _scores(probs, labels)
    return float(pick(scores.probs, labels).mean())


def nll(probs: Probs, labels: ArrayLike) -> float | None:
    """The mean negative log probability of the true class; None if one of them is 0."""
    scores, labels = _scores(probs, labels)
    loss = float(0 - pick(scores.log_probs, labels).mean())
    return loss if np.isfinite(loss) else None


def squared_errors(scores: Scores, labels: np.ndarray) -> np.ndarray:
    """Each example's term of `brier`."""
    return (scores.self_products - 2 * pick(scores.probs, labels) + 1).clip(0)


def brier(probs: Probs, labels: ArrayLike) -> float:
    """The mean squared distance from the one-hot label, summed over the classes: 0 to 2."""
    return float(squared_errors(*_scores(probs, labels)).mean())


def gcac_distance(probs: Probs, labels: ArrayLike) -> float:
    """The Kolmogorov-Smirnov distance between <p, p> and the true class's probability."""
    scores, labels = _scores(probs, labels)
    # Rounding keeps the two tied where they are equal on paper, as for a uniform prediction.
    samples = np.sort([scores.self_products, pick(scores.probs, labels)]).round(DECIMALS)
    first, second = (np.searchsorted(row, samples.ravel(), side="right") for row in samples)
    return float(abs(first - second).max() / len(labels))


def _by_class(probs: Probs, labels: ArrayLike, bins: int, adaptive: bool) -> Iterator[Reliability]:
    scores, labels = _scores(probs, labels)
    for k, column in enumerate(scores.probs.T):
        yield bin_values(column, labels == k, bins, adaptive)


def classwise_ece(probs: Probs, labels: ArrayLike, *, bins: int = BINS) -> float:
    """The mean over classes of one-against-the-rest ECE: SCE (Nixon et al., 2019)."""
    return float(np.mean([table.error for table in _by_class(probs, labels, bins, False)]))


def adaptive_classwise_ece(probs: Probs, labels: ArrayLike, *, bins: int = BINS) -> float:
    """`classwise_ece` on bins of equal mass: ACE (Nixon et al., 2019)."""
    return float(np.mean([table.error for table in _by_class(probs, labels, bins, True)]))


def class_aggregated_ece(probs: Probs, labels: ArrayLike, *, bins: int = BINS) -> float:
    """CACE (Jiang et al., 2022): every class's probabilities pooled into one set of bins."""
    edges = inner_edges(bins)
    gaps = np.zeros(bins)
    for table in _by_class(probs, labels, bins, False):
        where = np.searchsorted(edges, table.upper)
        gaps[where] += table.weights * (table.accuracy - table.confidence)
    return float(abs(gaps).sum())
