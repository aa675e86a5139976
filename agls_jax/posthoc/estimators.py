"""Accuracy on unlabelled target data, estimated with the help of a labelled source set."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from agls_jax.errors import InputError
from agls_jax.metrics.checks import UNLABELLED, as_correct, as_numbers, as_vector

_LINEAR_RANGE = (0.05, 0.98)
_CLEAR_DROP = 0.02
_CLEAR_Z = 2.33  # One-sided 1%.
_FEWEST_EXAMPLES = 20


def atc(source_score: ArrayLike, source_correct: ArrayLike, target_score: ArrayLike) -> float:
    """Average thresholded confidence (Garg et al., 2022), from `[examples]` confidences.

    The threshold leaves as many source examples below it as the source has errors. The estimate is
    the share of the target at or above it.
    """
    source = np.sort(as_vector(source_score, "source_score"))
    errors = np.count_nonzero(~as_correct(source_correct, len(source)))
    target = as_vector(target_score, "target_score")
    return float(np.mean(target >= source[errors])) if errors < len(source) else 0.0


def _pair_agreements(predicted: np.ndarray) -> np.ndarray:
    return np.concatenate([(predicted[:m] == row).mean(-1) for m, row in enumerate(predicted)])


def agreement_on_the_line(
    source_predicted: ArrayLike, source_labels: ArrayLike, target_predicted: ArrayLike
) -> np.ndarray | None:
    """Each member's target accuracy (Baek et al., 2022), from `[members, examples]` classes.

    On the probit scale, the line from the pairs' source agreement to their target agreement also
    takes a member's source accuracy to its target accuracy. Returns None unless three or more pairs
    agree on 5% to 98% of both sets, and not all equally.
    """
    source = as_numbers(source_predicted, "source_predicted")
    target = as_numbers(target_predicted, "target_predicted")
    if not (source.ndim == target.ndim == 2 and len(source) == len(target)):
        raise InputError(
            "source and target must be [members, examples] classes from the same members, "
            f"not {source.shape} and {target.shape}"
        )
    labels = as_vector(source_labels, "source_labels", source.shape[1])
    pairs = np.stack([_pair_agreements(source), _pair_agreements(target)])
    low, high = _LINEAR_RANGE
    x, y = special.ndtri(pairs[:, ((pairs >= low) & (pairs <= high)).all(0)])
    if len(x) < 3 or np.ptp(x) == 0 or (labels == UNLABELLED).all():
        return None
    slope, intercept = np.polyfit(x, y, 1)
    accuracy = (source == labels)[:, labels != UNLABELLED].mean(-1)
    return special.ndtr(slope * special.ndtri(accuracy.clip(1e-6, 1 - 1e-6)) + intercept)


def shift_warning(
    source_agreement: float, source_examples: int, target_agreement: float, target_examples: int
) -> str | None:
    """A warning if hard agreement on the target is clearly below the source's, else None.

    Under shift, agreement overstates accuracy (Kirsch and Gal, 2022). Clearly means by 0.02 and
    beyond sampling error, on 20 examples or more.
    """
    if min(source_examples, target_examples) < _FEWEST_EXAMPLES:
        return None
    sizes = np.array([source_examples, target_examples])
    pooled = np.average([source_agreement, target_agreement], weights=sizes)
    error = np.sqrt(pooled * (1 - pooled) * (1 / sizes).sum())
    if source_agreement - target_agreement <= max(_CLEAR_DROP, _CLEAR_Z * error):
        return None
    return (
        f"the members agree on {target_agreement:.1%} of these examples, against "
        f"{source_agreement:.1%} of the reference: the data has probably shifted, so estimated "
        "accuracy may be far too high, and thresholds and calibrators may not hold"
    )
