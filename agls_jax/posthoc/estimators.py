"""Accuracy on unlabelled target data: estimators, and the reasons not to believe them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from agls_jax.errors import InputError
from agls_jax.metrics.agreement import pair_matches
from agls_jax.metrics.checks import UNLABELLED, as_correct, as_numbers, as_vector

_LINEAR_RANGE = (0.05, 0.98)
_CLEAR_DROP = 0.02
_CLEAR_Z = 2.33  # One-sided 1%.
_FEWEST_EXAMPLES = 20
FEWEST_TO_ESTIMATE = 30
_CHANCE_OF_EQUALS = 1e-3  # Members are copies once their equal predictions are less likely.
_DOMINANT_CLASS = 0.95
_LEAST_KAPPA = 0.2
TOLERATED_BIAS = 0.05
_REFUTING_Z = 2.58  # Two-sided 1%.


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
        "accuracy may be far too high, and thresholds and calibrators may not hold. To measure it, "
        "label the sample that 'agls suggest --purpose=check' draws"
    )


def why_no_estimate(member_predicted: ArrayLike, *, known_to_differ: bool = False) -> str | None:
    """The reason, as a clause, that agreement cannot estimate accuracy here; None if it can.

    Args:
      member_predicted: `[members, examples]` class indices.
      known_to_differ: the members have disagreed on other data, and so are no copies. Without
        that, a nearly perfect ensemble that never disagrees cannot be told from copies.
    """
    predicted = np.asarray(member_predicted)
    members, examples = predicted.shape
    if members < 2:
        return "agreement takes two or more members"
    if examples < FEWEST_TO_ESTIMATE:
        return f"it takes {FEWEST_TO_ESTIMATE} examples, and has only {examples}"
    agreement = float(pair_matches(predicted).mean())
    return why_collapsed(predicted) or (
        None if known_to_differ else _why_copies(predicted, agreement)
    )


def why_collapsed(predicted: np.ndarray) -> str | None:
    """Says so, as a clause, if `[members, examples]` classes agree by naming one class.

    A rare class that the members find together, by Fleiss's kappa, is no collapse.
    """
    constant = np.flatnonzero(np.ptp(predicted, axis=1) == 0)
    if len(constant):
        who = "every member" if len(constant) == len(predicted) else f"member {constant[0]}"
        return f"{who} always names one class, so agreement says nothing about accuracy"
    shares = np.unique(predicted, return_counts=True)[1] / predicted.size
    chance, agreement = shares @ shares, pair_matches(predicted).mean()
    if shares.max() >= _DOMINANT_CLASS and agreement - chance < _LEAST_KAPPA * (1 - chance):
        return (
            f"the members name one class {shares.max():.1%} of the time, and agree hardly more "
            "often than that alone would make them"
        )
    return None


def _why_copies(predicted: np.ndarray, agreement: float) -> str | None:
    members, examples = predicted.shape
    if agreement == 1:
        return (
            f"the members never disagree on these {examples:,} examples: either they are copies "
            "of each other, or they err too rarely for this many examples to show"
        )
    if members * (members - 1) / 2 * agreement**examples > _CHANCE_OF_EQUALS:
        return None
    first: dict[bytes, int] = {}
    for member, row in enumerate(predicted):
        if (original := first.setdefault(row.tobytes(), member)) != member:
            return (
                f"members {original} and {member} never disagree, as copies of each other would, "
                "which inflates the agreement"
            )
    return None


def labels_refute(estimate: float, examples: int, accuracy: float, labelled: int) -> bool:
    """Whether an estimate from `examples` is off the accuracy seen on `labelled` ones.

    Off means by over 0.05, since agreement is often a few points out, and beyond sampling error.
    """
    sizes = np.array([examples, labelled])
    shares = (np.array([estimate, accuracy]) * sizes + 1) / (sizes + 2)  # Agresti and Caffo.
    error = np.sqrt((shares * (1 - shares) / (sizes + 2)).sum())
    return bool(abs(estimate - accuracy) > max(TOLERATED_BIAS, _REFUTING_Z * error))
