"""Which examples are most worth labelling."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.errors import InputError
from agls_jax.metrics.outputs import as_scores
from agls_jax.posthoc.foreign import as_features, unit

_CANDIDATES_PER_LABEL = 20
_MOST_CLUSTERED = 20_000
_COMPONENTS = 64
_RESTARTS, _MOST_WORK = 5, 10**6  # Work is examples times clusters, over all restarts.


def suggest_labels(
    features: ArrayLike, count: int, *, probs: ArrayLike | None = None, seed: int = 0
) -> np.ndarray:
    """Returns `count` rows, or all: the example at the centre of each k-means cluster.

    Those of the largest clusters come first. They are no fair sample, so judge no model on them.

    Args:
      features: `[examples, features]`, compared by direction; so standardise them first.
      count: how many can be labelled.
      probs: a model's, `[examples, classes]`. Only its closest calls are then clustered.
    """
    vectors = as_features(features, "features")
    if count < 1:
        raise InputError(f"count must be at least 1, not {count}")
    if probs is None:
        shuffled = np.random.default_rng(seed).permutation(len(vectors))
        rows = shuffled[: max(_MOST_CLUSTERED, count)]
    elif len(scores := as_scores(None, probs)) == len(vectors):
        rows = closest_calls(scores.probs, count)
    else:
        raise InputError(f"probs has {len(scores):,} examples, and features {len(vectors):,}")
    return rows if len(rows) <= count else rows[_central(vectors[rows], count, seed)]


def closest_calls(probs: np.ndarray, count: int) -> np.ndarray:
    """The candidates for `count` labels: rows with the least margin between two classes.

    They are a quarter of a small pile, or the model's doubt would count for nothing.
    """
    second, first = np.partition(probs, -2, axis=1)[:, -2:].T
    candidates = max(
        min(_CANDIDATES_PER_LABEL * count, len(probs) // 4, _MOST_CLUSTERED), 2 * count
    )
    return np.argsort(first - second, kind="stable")[:candidates]


def _central(vectors: np.ndarray, count: int, seed: int) -> np.ndarray:
    from sklearn import cluster, decomposition, exceptions  # Slow to import.

    points = unit(vectors)
    if min(points.shape) > _COMPONENTS:  # The weak directions are mostly noise.
        pca = decomposition.PCA(_COMPONENTS, svd_solver="randomized", random_state=seed)
        with np.errstate(invalid="ignore"):
            points = unit(pca.fit_transform(points))
    restarts = int(np.clip(_MOST_WORK // (len(points) * count), 1, _RESTARTS))
    with warnings.catch_warnings():  # Repeats may leave clusters empty.
        warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
        fit = cluster.KMeans(count, n_init=restarts, random_state=seed).fit(points)
    distances = np.linalg.norm(points - fit.cluster_centers_[fit.labels_], axis=1)
    order = np.lexsort((distances, fit.labels_, -np.bincount(fit.labels_)[fit.labels_]))
    is_central = np.diff(fit.labels_[order], prepend=-1) != 0
    return np.concatenate([order[is_central], order[~is_central]])[:count]
