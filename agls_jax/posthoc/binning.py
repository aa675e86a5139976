"""Calibrators that map each class's probability to a frequency (Zadrozny and Elkan, 2001, 2002).

Both fit one class against the rest and then normalise each row.
"""

import numpy as np
from scipy import optimize

from agls_jax.metrics.calibration import BINS, bin_values, inner_edges
from agls_jax.metrics.outputs import Scores
from agls_jax.posthoc.scaling import Fit, Parameters


def _normalised_logs(columns: list[np.ndarray], scores: Scores) -> np.ndarray:
    """A row that maps to nothing but zeros keeps the probabilities it came with."""
    mapped = np.stack(columns, axis=-1)
    mapped = np.where(mapped.any(-1, keepdims=True), mapped, scores.probs)
    with np.errstate(divide="ignore"):
        return np.log(mapped / mapped.sum(-1, keepdims=True))


def fit_histogram(scores: Scores, labels: np.ndarray) -> Fit:
    middles = (np.arange(BINS) + 0.5) / BINS  # For bins that no example falls in.
    frequencies = np.tile(middles, (scores.num_classes, 1))
    for k, column in enumerate(scores.probs.T):
        table = bin_values(column, labels == k, BINS, adaptive=False)
        frequencies[k, np.searchsorted(inner_edges(BINS), table.upper)] = table.accuracy
    return {"frequencies": frequencies.tolist()}, []


def apply_histogram(parameters: Parameters, scores: Scores) -> np.ndarray:
    frequencies = np.asarray(parameters["frequencies"])
    edges = inner_edges(frequencies.shape[1])
    pairs = zip(frequencies, scores.probs.T, strict=True)
    return _normalised_logs([row[np.searchsorted(edges, column)] for row, column in pairs], scores)


def _isotonic_knots(values: np.ndarray, hits: np.ndarray) -> list[list[float]]:
    distinct, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    fit = optimize.isotonic_regression(np.bincount(group, hits) / counts, weights=counts)
    ends = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return [distinct[ends].tolist(), fit.x[ends].tolist()]


def fit_isotonic(scores: Scores, labels: np.ndarray) -> Fit:
    knots = [_isotonic_knots(column, labels == k) for k, column in enumerate(scores.probs.T)]
    return {"knots": knots}, []


def apply_isotonic(parameters: Parameters, scores: Scores) -> np.ndarray:
    pairs = zip(parameters["knots"], scores.probs.T, strict=True)
    return _normalised_logs([np.interp(column, x, y) for (x, y), column in pairs], scores)
