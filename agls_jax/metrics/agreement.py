"""Agreement, ECCE and the smoothing they imply, written once for NumPy and JAX.

A JAX array stays on its device and may be traced, so only its shape is checked. Anything else is
checked in full, computed in float64 and answered with a Python float.
"""

from typing import Any

import numpy as np

from agls_jax.errors import InputError
from agls_jax.metrics.checks import UNLABELLED, as_labels, as_probs, as_stack


def _on_device(x: Any) -> bool:
    return hasattr(x, "__array_namespace__") and not isinstance(x, np.ndarray | np.generic)


def _checked(probs: Any) -> Any:
    if _on_device(probs):
        return as_stack(probs, "probs")
    return as_probs(probs).astype(np.float64, copy=False)


def _scalar(x: Any) -> Any:
    return x if _on_device(x) else float(x)


def self_products(probs: Any) -> Any:
    """<p, p> for the members' mean p: `[members, examples, classes]` to `[examples]`."""
    return (probs.mean(axis=0) ** 2).sum(axis=-1)


def pair_products(probs: Any) -> Any:
    """The mean of <p_i, p_j> over distinct pairs, `[examples]`, in time linear in the members."""
    members = probs.shape[0]
    pairs = probs.sum(axis=0) ** 2 - (probs**2).sum(axis=0)
    return pairs.sum(axis=-1) / (members * (members - 1))


def tally(predicted: Any) -> tuple[Any, Any]:
    """Sorts each example's votes, `[members, examples]`, and counts each one's earlier equals."""
    xp = predicted.__array_namespace__()
    votes = xp.sort(predicted, axis=0)
    earlier = [xp.zeros(votes.shape[1], dtype=xp.int32)]
    for member in range(1, votes.shape[0]):
        earlier.append((earlier[-1] + 1) * (votes[member] == votes[member - 1]))
    return votes, xp.stack(earlier)


def pair_matches(predicted: Any) -> Any:
    """The share of distinct pairs that name one class: `[members, examples]` to `[examples]`."""
    members = predicted.shape[0]
    return tally(predicted)[1].sum(axis=0) / (members * (members - 1) / 2)


def self_agreement(probs: Any) -> Any:
    """The mean of <p, p>, for the mean p of `[members, examples, classes]`."""
    return _scalar(self_products(_checked(probs)).mean())


def soft_agreement(probs: Any) -> Any:
    """The mean of <p_i, p_j> over examples and distinct pairs of members; None for one member."""
    probs = _checked(probs)
    return _scalar(pair_products(probs).mean()) if probs.shape[0] > 1 else None


def hard_agreement(probs: Any) -> Any:
    """How often two distinct members predict the same class; None for one member."""
    probs = _checked(probs)
    return _scalar(pair_matches(probs.argmax(axis=-1)).mean()) if probs.shape[0] > 1 else None


def ecce(probs: Any, labels: Any) -> Any:
    """The mean of confidence minus the true class's probability (Manjiyani, 2024).

    Mixing with the uniform distribution shrinks it without changing a prediction, so it is no
    ground for choosing between models.
    """
    mean = _checked(probs).mean(axis=0)
    xp = mean.__array_namespace__()
    if not _on_device(mean):
        labels = as_labels(labels, *mean.shape)
        if (labels == UNLABELLED).all():
            raise InputError("every label is -1 (unlabelled), and this metric needs labels")
    labels = xp.reshape(xp.asarray(labels), (mean.shape[0], 1))
    excess = mean.max(axis=-1, keepdims=True) - xp.take_along_axis(mean, labels, axis=-1)
    known = labels != UNLABELLED
    return _scalar((excess * known).sum() / known.sum())


def smoothing_epsilon(delta: Any, num_classes: int) -> Any:
    """The label smoothing that gives the true class a target of `delta`, clipped to [0, 1]."""
    if num_classes < 2:
        raise InputError(f"label smoothing needs two or more classes, not {num_classes}")
    if not _on_device(delta):
        delta = np.float64(delta)
        if not np.isfinite(delta):
            raise InputError(f"delta must be an agreement between 0 and 1, not {delta}")
    return _scalar((num_classes * (1 - delta) / (num_classes - 1)).clip(0, 1))
