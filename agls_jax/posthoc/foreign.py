"""Scores that tell foreign inputs from those like the labelled ones. Higher is more familiar."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.errors import InputError
from agls_jax.metrics.checks import as_numbers, check_fraction
from agls_jax.metrics.outputs import blocks

RATE = 0.02
FEWEST = 19  # Held-out examples for a model's threshold. They resolve a rate of 5%.
_NEIGHBOURS = 5
_NEAR_COPY = 0.8  # A cosine that distinct photographs of one class rarely reach.
_RIDGE = 0.01  # Of the mean variance, added to every direction's.


class ForeignInputs(NamedTuple):
    """Each example's `familiarity`, and whether it is `foreign`, at this `rate` of false alarms."""

    familiarity: np.ndarray
    foreign: np.ndarray
    rate: float


def foreign_inputs(features: ArrayLike, known: ArrayLike, *, rate: float = RATE) -> ForeignInputs:
    """Marks the examples that are less like the `known` ones than those are like each other.

    Args:
      features: `[examples, features]`, from a network that was not trained on `known`.
      known: `[labelled, features]`, of examples that belong.
      rate: the share of examples that belong which may be marked. It is at least
        1 / (labelled + 1).
    """
    check_fraction(rate, "rate")
    given, known = as_features(features, "features"), as_features(known, "known")
    if given.shape[1] != known.shape[1] or len(known) < 2:
        raise InputError(
            f"known must be two or more vectors of {given.shape[1]} features, not {known.shape}"
        )
    known = known[distinct(known, classes=_NEIGHBOURS)]
    least, rate = threshold(similarity(known, known, leave_one_out=True), rate)
    familiarity = similarity(given, known)
    return ForeignInputs(familiarity, familiarity < least, rate)


def as_features(values: ArrayLike, name: str) -> np.ndarray:
    array = as_numbers(values, name).astype(np.float32, copy=False)
    if array.ndim != 2 or not np.isfinite(array).all():
        raise InputError(f"{name} must be finite numbers [examples, features]")
    return array


def threshold(held_out: np.ndarray, rate: float = RATE) -> tuple[float, float]:
    """The score under which that share of examples like `held_out` lie, and the exact share."""
    rank = max(math.floor(rate * (len(held_out) + 1)), 1)
    return float(np.sort(held_out)[rank - 1]), rank / (len(held_out) + 1)


def rate_as_beta(rate: float, held_out: int) -> tuple[int, int]:
    """The parameters of the beta distribution that the true rate of one such threshold follows."""
    rank = round(rate * (held_out + 1))
    return rank, held_out + 1 - rank


def similarity(
    vectors: np.ndarray,
    known: np.ndarray,
    *,
    leave_one_out: bool = False,
    neighbours: int = _NEIGHBOURS,
) -> np.ndarray:
    """Each vector's mean cosine similarity to its nearest `known` ones, `[examples]`.

    Args:
      vectors: `[examples, features]`; so is `known`.
      leave_one_out: the vectors are known ones, so the nearest, itself, does not count.
    """
    known, neighbours = unit(known), min(neighbours, len(known) - 1)
    scores = np.empty(len(vectors), np.float32)
    for rows in blocks(len(vectors), len(known)):
        cosines = np.partition(unit(vectors[rows]) @ known.T, -neighbours - 1)
        nearest = np.sort(cosines[:, -neighbours - 1 :])
        scores[rows] = (nearest[:, :-1] if leave_one_out else nearest[:, 1:]).mean(axis=1)
    return scores


def lead(
    vectors: np.ndarray, known: np.ndarray, set_aside: np.ndarray, *, leave_one_out: bool = False
) -> np.ndarray:
    """The cosine to the nearest `known` vector, less that to the nearest of no class."""
    nearest = similarity(vectors, known, leave_one_out=leave_one_out, neighbours=1)
    return nearest - (unit(vectors) @ unit(set_aside).T).max(axis=1)


def mahalanobis(known: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Maps vectors `[examples, features]` to their Mahalanobis distances from the `known` ones."""
    mean = known.mean(axis=0)
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(known, rowvar=False)))
    whitening = directions / np.sqrt(variances.clip(0) + _RIDGE * abs(variances.mean()) + 1e-12)
    return lambda vectors: np.linalg.norm((vectors - mean) @ whitening.astype(np.float32), axis=1)


def distinct(vectors: np.ndarray, classes: int) -> np.ndarray:
    """Whether each is no near copy of an earlier one, which would vouch for it when left out.

    If that would leave under two a class, whole classes are that alike, and all count as distinct.
    """
    units, kept = unit(vectors), np.empty(len(vectors), bool)
    for rows in blocks(len(units), len(units)):
        earlier = np.arange(len(units)) < np.arange(len(units))[rows, None]
        kept[rows] = ~((units[rows] @ units.T > _NEAR_COPY) & earlier).any(axis=1)
    return kept | (kept.sum() < 2 * classes)


def p_values(scores: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Conformal p-values `[examples]`, against the scores of `held_out` examples that belong."""
    return (1 + np.searchsorted(np.sort(held_out), scores, side="right")) / (len(held_out) + 1)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
