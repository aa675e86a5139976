"""Calibrators that map each class's probability to a frequency (Zadrozny and Elkan, 2001, 2002).

Both fit one class against the rest and then normalise each row.
"""

import numpy as np
from scipy import optimize

from agls_jax.metrics.calibration import BINS, bin_values, inner_edges
from agls_jax.metrics.outputs import Scores, logsumexp
from agls_jax.posthoc.scaling import Fit, Parameters

_SATURATED = 0.05  # With this share of confidences at exactly 1, probabilities no longer rank.


def _normalised_logs(columns: list[np.ndarray], scores: Scores) -> np.ndarray:
    """The columns as log probabilities. A row of zeros keeps the probabilities it came with."""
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


def _log_odds(scores: Scores) -> np.ndarray:
    """`[examples, classes]`; finite, and exact where the probabilities round to 0 or 1."""
    logs, top = scores.log_probs, scores.predicted[:, None] == np.arange(scores.num_classes)
    with np.errstate(divide="ignore", invalid="ignore"):
        others = np.where(top, logsumexp(np.where(top, -np.inf, logs)), np.log1p(-np.exp(logs)))
    return np.nan_to_num(logs - others)


def _interpolate(values: np.ndarray, x: list[float], y: list[float]) -> np.ndarray:
    """As `np.interp`, whose slopes overflow between subnormal knots."""
    knots, values = np.asarray(x), values.clip(x[0], x[-1])
    below = np.searchsorted(knots, values, side="right") - 1
    widths, rises = np.append(np.diff(knots), 1)[below], np.append(np.diff(y), 0)[below]
    return np.asarray(y)[below] + (values - knots[below]) / widths * rises


def fit_isotonic(scores: Scores, labels: np.ndarray) -> Fit:
    saturated = np.mean(scores.confidence == 1) > _SATURATED and np.isfinite(scores.log_probs).all()
    key, values = ("log_odds_knots", _log_odds(scores)) if saturated else ("knots", scores.probs)
    return {key: [_isotonic_knots(column, labels == k) for k, column in enumerate(values.T)]}, []


def apply_isotonic(parameters: Parameters, scores: Scores) -> np.ndarray:
    if "knots" in parameters:
        pairs = zip(parameters["knots"], scores.probs.T, strict=True)
    else:
        pairs = zip(parameters["log_odds_knots"], _log_odds(scores).T, strict=True)
    return _normalised_logs([_interpolate(column, x, y) for (x, y), column in pairs], scores)
