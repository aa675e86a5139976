"""Does a confidence of 0.8 come true 80% of the time? Binned calibration errors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.errors import InputError
from agls_jax.metrics.checks import as_correct, as_fractions

BINS = 15


class Reliability(NamedTuple):
    """The bins (`lower`, `upper`] that hold an example, each field `[bins]`."""

    lower: np.ndarray
    upper: np.ndarray
    examples: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return self.examples / self.examples.sum()

    @property
    def error(self) -> float:
        return float(self.weights @ abs(self.accuracy - self.confidence))


def inner_edges(bins: int) -> np.ndarray:
    """The `bins - 1` edges between equal-width bins. A value on an edge is in the lower bin."""
    if not isinstance(bins, int | np.integer) or bins < 1:
        raise InputError(f"bins must be a whole number from 1 up, not {bins!r}")
    return np.arange(1, bins) / bins


def bin_values(values: np.ndarray, hits: np.ndarray, bins: int, adaptive: bool) -> Reliability:
    """Bins checked `[examples]` probabilities, and the booleans that they forecast."""
    ordered = np.sort(values)
    edges = inner_edges(bins)
    if adaptive:  # Edges are values, so ties share a bin.
        edges = ordered[(np.arange(1, bins) * len(ordered) - 1) // bins]
    bounds = np.concatenate([[-np.inf], edges, [np.inf]])
    starts = np.searchsorted(ordered, bounds, side="right")
    hit_counts = np.diff(np.searchsorted(np.sort(values[hits]), bounds, side="right"))
    used = np.diff(starts) > 0
    counts = np.diff(starts)[used]
    return Reliability(
        lower=bounds[:-1][used].clip(0, 1),
        upper=bounds[1:][used].clip(0, 1),
        examples=counts,
        confidence=np.add.reduceat(ordered, starts[:-1][used]) / counts,
        accuracy=hit_counts[used] / counts,
    )


def reliability(
    confidence: ArrayLike, correct: ArrayLike, *, bins: int = BINS, adaptive: bool = False
) -> Reliability:
    """A reliability diagram's table, on bins of equal width or (`adaptive`) equal mass."""
    confidence = as_fractions(confidence, "confidence")
    return bin_values(confidence, as_correct(correct, len(confidence)), bins, adaptive)


def ece(confidence: ArrayLike, correct: ArrayLike, *, bins: int = BINS) -> float:
    """Expected calibration error: the count-weighted mean of the bins' |accuracy - confidence|."""
    return reliability(confidence, correct, bins=bins).error


def adaptive_ece(confidence: ArrayLike, correct: ArrayLike, *, bins: int = BINS) -> float:
    """`ece` on bins of equal mass; tied confidences stay in one bin."""
    return reliability(confidence, correct, bins=bins, adaptive=True).error


def mce(confidence: ArrayLike, correct: ArrayLike, *, bins: int = BINS) -> float:
    """Maximum calibration error: the largest |accuracy - confidence| of a bin."""
    table = reliability(confidence, correct, bins=bins)
    return float(abs(table.accuracy - table.confidence).max())


def overconfidence_error(confidence: ArrayLike, correct: ArrayLike, *, bins: int = BINS) -> float:
    """Counts only the bins that claim too much, each weighted by its confidence."""
    table = reliability(confidence, correct, bins=bins)
    return float(table.weights @ (table.confidence * (table.confidence - table.accuracy).clip(0)))


class NoiseFloor(NamedTuple):
    """The ECE of a perfectly calibrated model: its mean, and its 95th percentile."""

    mean: float
    high: float


def ece_noise_floor(confidence: ArrayLike, *, bins: int = BINS) -> NoiseFloor:
    """Simulates predictions that come true exactly as often as `[examples]` confidences claim."""
    confidence = as_fractions(confidence, "confidence").clip(max=1)
    edges = inner_edges(bins)
    # Near-equal confidences share one binomial draw, so the cost does not grow with the examples.
    cells = bin_values(confidence, np.zeros(len(confidence), bool), 32 * bins, adaptive=False)
    chance = cells.confidence.clip(0, 1)
    hits = np.random.default_rng(0).binomial(cells.examples, chance, (1000, len(chance)))
    firsts = np.unique(np.searchsorted(edges, cells.upper), return_index=True)[1]
    gaps = np.add.reduceat(hits - cells.examples * chance, firsts, axis=1)
    errors = abs(gaps).sum(1) / len(confidence)
    return NoiseFloor(float(errors.mean()), float(np.quantile(errors, 0.95)))
