"""What the members' agreement on unlabelled inputs says about their accuracy there."""

from typing import NamedTuple

import numpy as np

from agls_jax import posthoc
from agls_jax.auditing.intervals import Interval, wilson
from agls_jax.metrics.agreement import pair_matches
from agls_jax.posthoc.estimators import (
    FEWEST_TO_ESTIMATE,
    TOLERATED_BIAS,
    labels_refute,
    why_no_estimate,
)
from agls_jax.runs.model_files import Reference
from agls_jax.wording import count

_CORRELATED = (
    "These members did not start from independent weights. They may share mistakes, and then "
    "agreement overstates their accuracy: trust it only as far as it matched on labelled images."
)
# The least size at which the train_size study found hard agreement within TOLERATED_BIAS of a
# member's accuracy on both SVHN and CIFAR-10. docs/results.md has the figures quoted below.
_ENOUGH_TRAIN_EXAMPLES = 1600
_Z = 1.96


class Figure(NamedTuple):
    """A `value` with its 95% `interval`."""

    value: float
    interval: Interval


class AccuracyEstimate(NamedTuple):
    """Each estimate, or as a clause the reason that there is none.

    Attributes:
      member: hard agreement. Its interval is that of the agreement, and allows for no bias.
      ensemble: the ensemble's accuracy on these inputs, if agreement has the bias that it had on
        the run's labelled images. Its interval includes the error in that bias.
    """

    member: Figure | str
    ensemble: Figure | str
    warnings: list[str]


def estimate_accuracy(
    member_predicted: np.ndarray,
    predicted: np.ndarray,
    labels: np.ndarray | None,
    reference: Reference,
) -> AccuracyEstimate:
    """Estimates accuracy on distinct inputs that no member has learnt from.

    Args:
      member_predicted: `[members, examples]` classes.
      predicted: the ensemble's, `[examples]`.
      labels: -1 where unknown. They can refute an estimate, and are no part of it.
    """
    if reason := _unfounded(member_predicted, reference):
        return AccuracyEstimate(reason, reason, [])
    matches = pair_matches(member_predicted)
    agreement, examples = float(matches.mean()), len(matches)
    member = _refuted_in_the_run(reference) or Figure(
        agreement, wilson(round(matches.sum()), examples)
    )
    ensemble, shift = _corrected(matches, reference), None
    if (seen := reference.hard_agreement) is not None:
        shift = posthoc.shift_warning(seen, reference.examples, agreement, examples)
        if shift or labels_refute(agreement, examples, seen, reference.examples):
            ensemble = (
                f"the members agree on {agreement:.1%} of these images and on {seen:.1%} of the "
                "run's, so the bias seen there need not hold here"
            )
    if labels is not None and (known := labels >= 0).any():
        member = _unless_refuted(member, (member_predicted == labels)[:, known], examples)
        ensemble = _unless_refuted(ensemble, (predicted == labels)[known], examples)
    warnings = [bias_warning(reference), shift]
    return AccuracyEstimate(member, ensemble, list(filter(None, warnings)))


def bias_warning(reference: Reference) -> str | None:
    """Why these members' agreement is likely to overstate their accuracy, if it is."""
    if not reference.independent:
        return _CORRELATED
    shared, accuracy, size = (
        reference.shared_examples,
        reference.member_accuracy,
        reference.examples,
    )
    if not shared or shared >= _ENOUGH_TRAIN_EXAMPLES:
        return None
    if accuracy is not None and reference.hard_agreement is not None:
        least, _ = wilson(round(accuracy * size), size)
        if reference.hard_agreement - least <= TOLERATED_BIAS:
            return None
    return (
        f"These members learnt from the same {count(shared, 'example')}. With under "
        f"{_ENOUGH_TRAIN_EXAMPLES:,} they share many mistakes, so their agreement alone is likely "
        "to overstate their accuracy, and a temperature from it to leave them over-confident. On "
        "SVHN and CIFAR-10, members erred about 1.2 times as often as they disagreed with 800 "
        "labels, and twice as often with 50. 'agls suggest --purpose=check' measures the accuracy."
    )


def _unless_refuted(estimate: Figure | str, correct: np.ndarray, examples: int) -> Figure | str:
    accuracy, labelled = float(correct.mean()), correct.shape[-1]
    if isinstance(estimate, str) or not labels_refute(estimate.value, examples, accuracy, labelled):
        return estimate
    return (
        f"it would be {estimate.value:.1%}, and the {count(labelled, 'label')} here show "
        f"{accuracy:.1%}"
    )


def why_none_for_unlabeled(member_predicted: np.ndarray, reference: Reference) -> str | None:
    """Why a run's own unlabelled set, `[members, examples]` classes, gives no estimate, if so.

    That set is meant to be like the labelled images, so their accuracy can refute it too.
    """
    if reason := _unfounded(member_predicted, reference):
        return reason
    agreement, examples = float(pair_matches(member_predicted).mean()), member_predicted.shape[1]
    accuracy, size = reference.member_accuracy, reference.examples
    if accuracy is None or not labels_refute(agreement, examples, accuracy, size):
        return _refuted_in_the_run(reference)
    reason = (
        f"the members agree on {agreement:.1%} of it, but a member gets {accuracy:.1%} of the "
        f"{count(size, f'{reference.data} image')} right"
    )
    seen = reference.hard_agreement
    if seen is not None and labels_refute(agreement, examples, seen, size):
        reason += f"; they agree on {seen:.1%} of those, so the two sets are not alike"
    return reason


def _unfounded(member_predicted: np.ndarray, reference: Reference) -> str | None:
    if reference.agreement_flaw:
        return reference.agreement_flaw
    seen = reference.hard_agreement
    return why_no_estimate(member_predicted, known_to_differ=seen is not None and seen < 1)


def _refuted_in_the_run(reference: Reference) -> str | None:
    agreement, accuracy = reference.hard_agreement, reference.member_accuracy
    size = reference.examples
    if agreement is None or accuracy is None or not labels_refute(agreement, size, accuracy, size):
        return None
    return (
        f"on the run's {count(size, f'{reference.data} image')} the members agreed on "
        f"{agreement:.1%}, but a member got {accuracy:.1%} right"
    )


def _corrected(matches: np.ndarray, reference: Reference) -> Figure | str:
    """Agreement, plus the mean of (correct - agreement) on the run's labelled images.

    It is off by the difference between that mean there and here. Their variance has two made-up
    examples, +1 and -1, as in Bonett and Price (2012), since few examples may show no gap at all.
    """
    accuracy, seen, size = reference.accuracy, reference.hard_agreement, reference.examples
    if accuracy is None or seen is None:
        return "the run held out no labelled images on which to measure the bias of agreement"
    if size < FEWEST_TO_ESTIMATE:
        return f"the run had only {count(size, 'labelled image')} to measure agreement's bias on"
    squares = reference.squared_gap
    if squares is None:  # As if errors and disagreements were unrelated, which is wider.
        squares = accuracy + seen - 2 * accuracy * seen
    variance = (size * squares + 2) / (size + 2) - (size * (accuracy - seen) / (size + 2)) ** 2
    margin = _Z * np.sqrt(variance * (1 / size + 1 / len(matches)))
    value = matches.mean() + accuracy - seen
    low, value, high = np.clip([value - margin, value, value + margin], 0, 1).tolist()
    return Figure(value, [low, high])
