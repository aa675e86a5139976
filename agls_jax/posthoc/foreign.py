"""Scores that tell foreign inputs from those like the labelled ones. Higher is more familiar."""

import numpy as np

from agls_jax.metrics.outputs import blocks

_NEIGHBOURS = 5
_NEAR_COPY = 0.8  # A cosine that distinct photographs of one class rarely reach.


def similarity(
    vectors: np.ndarray, known: np.ndarray, *, leave_one_out: bool = False
) -> np.ndarray:
    """Each vector's mean cosine similarity to its nearest `known` ones, `[examples]`.

    Args:
      vectors: `[examples, features]`; so is `known`.
      leave_one_out: the vectors are known ones, so the nearest, itself, does not count.
    """
    known, neighbours = _unit(known), min(_NEIGHBOURS, len(known) - 1)
    scores = np.empty(len(vectors), np.float32)
    for rows in blocks(len(vectors), len(known)):
        cosines = np.partition(_unit(vectors[rows]) @ known.T, -neighbours - 1)
        nearest = np.sort(cosines[:, -neighbours - 1 :])
        scores[rows] = (nearest[:, :-1] if leave_one_out else nearest[:, 1:]).mean(axis=1)
    return scores


def without_near_copies(vectors: np.ndarray, classes: int) -> np.ndarray:
    """Drops vectors that are very like an earlier one, which would vouch for them when left out.

    If that would leave under two a class, whole classes are that alike, and none is dropped.
    """
    unit, kept = _unit(vectors), np.empty(len(vectors), bool)
    for rows in blocks(len(unit), len(unit)):
        earlier = np.arange(len(unit)) < np.arange(len(unit))[rows, None]
        kept[rows] = ~((unit[rows] @ unit.T > _NEAR_COPY) & earlier).any(axis=1)
    return vectors[kept] if kept.sum() >= 2 * classes else vectors


def p_values(scores: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Conformal p-values `[examples]`, against the scores of `held_out` examples that belong."""
    return (1 + np.searchsorted(np.sort(held_out), scores, side="right")) / (len(held_out) + 1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
