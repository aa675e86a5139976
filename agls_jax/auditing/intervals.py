"""95% intervals for the headline figures. They cover the sampling of examples, and nothing else."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from agls_jax import metrics
from agls_jax.auditing.sample import Sample
from agls_jax.metrics.outputs import Scores, pick
from agls_jax.metrics.scoring import squared_errors

Statistic = Callable[[np.ndarray], float | None]  # Of the examples in the given rows.
Interval = list[float]

_RESAMPLES = 400
_LARGEST_RESAMPLE = 10_000
_FEWEST_EXAMPLES = 10


def wilson(correct: int, total: int) -> Interval:
    """Wilson's interval for a proportion, which stays open when every example is correct."""
    test = stats.binomtest(int(correct), int(total), p=correct / total)  # Spares it a p-value.
    return list(map(float, test.proportion_ci(method="wilson")))


def bootstrap(statistic: Statistic, rows: np.ndarray) -> Interval | None:
    """The spread of a statistic over resamples of `rows`, laid about its value on all of them.

    A plain percentile interval can miss the figure itself, since resampling inflates ECE. Large
    samples draw small resamples, whose spread shrinks with the square root of the size.
    """
    estimate = statistic(rows)
    if estimate is None or len(rows) < _FEWEST_EXAMPLES:
        return None
    size, rng = min(len(rows), _LARGEST_RESAMPLE), np.random.default_rng(0)
    draws = (statistic(rows[rng.integers(len(rows), size=size)]) for _ in range(_RESAMPLES))
    values = [value for value in draws if value is not None]
    if 2 * len(values) < _RESAMPLES:  # As for AUROC, when most resamples hold no error.
        return None
    low, middle, high = np.quantile(values, [0.025, 0.5, 0.975])
    scale = np.sqrt(size / len(rows))
    return [float(estimate + (end - middle) * scale) for end in (low, high)]


def _mean_of(values: np.ndarray) -> Statistic:
    return lambda rows: float(values[rows].mean())


def _clipped(interval: Interval | None, most: float) -> Interval | None:
    return interval and [min(max(end, 0.0), most) for end in interval]


def share_interval(values: np.ndarray) -> Interval | None:
    """The bootstrap interval for the mean of `[examples]` values from 0 to 1."""
    return _clipped(bootstrap(_mean_of(np.sort(values)), np.arange(len(values))), 1.0)


def statistics(sample: Sample, bins: int) -> dict[str, Statistic]:
    """The bootstrapped metrics that a fully labelled sample can give."""
    found: dict[str, Statistic] = {}
    if sample.outputs.confidence is not None:
        confidence, rank, correct = sample.confidence.clip(max=1), sample.rank, sample.correct
        found["ece"] = lambda rows: metrics.ece(confidence[rows], correct[rows], bins=bins)
        found["auroc"] = lambda rows: metrics.auroc(rank[rows], correct[rows])
        found["aurc"] = lambda rows: metrics.aurc(rank[rows], correct[rows])
    if isinstance(sample.outputs, Scores):
        found["brier"] = _mean_of(squared_errors(sample.outputs, sample.labels))
        losses = -pick(sample.outputs.log_probs, sample.labels)
        if np.isfinite(losses).all():
            found["nll"] = _mean_of(losses)
    return found


def intervals(sample: Sample, bins: int) -> dict[str, Interval]:
    """The interval of each headline metric that the sample defines, by the metric's name."""
    found: dict[str, Interval | None] = {}
    if sample.has_labels:
        known = sample.labelled
        found["accuracy"] = wilson(int(known.correct.sum()), len(known.labels))
        for name, statistic in statistics(known, bins).items():
            most = {"nll": np.inf, "brier": 2.0}.get(name, 1.0)
            found[name] = _clipped(bootstrap(statistic, known.shuffled), most)
    if sample.outputs.members > 1:
        found["hard_agreement"] = share_interval(sample.agreement)
    return {name: interval for name, interval in found.items() if interval}
