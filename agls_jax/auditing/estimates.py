"""Accuracy estimated without the target's labels, beside the errors seen where there are labels."""

from typing import NotRequired, TypedDict

import numpy as np

from agls_jax import metrics, posthoc
from agls_jax.auditing.intervals import Interval, share_interval
from agls_jax.auditing.sample import Sample, Unavailable
from agls_jax.auditing.verdict import ESTIMATORS
from agls_jax.posthoc.estimators import FEWEST_TO_ESTIMATE, labels_refute, why_no_estimate

_MOST_PAIRED_MEMBERS = 200  # The line reads every pair, so its cost is quadratic.
_LEAST_CHANCE = 1e-3


class Estimate(TypedDict):
    """One estimator's figure for the metric that `estimates` names."""

    method: str
    estimates: str
    value: float
    interval: Interval | None  # Of the estimator's own sampling: it need not hold the truth.
    reference_bias: float | None  # The estimate minus the truth, on the reference.
    error: float | None  # The same on the target.
    foreign: int  # Examples that were left out as foreign.
    refuted: str | None  # Why the labels show that it cannot be believed.
    members: NotRequired[list[float]]
    mean_member_error: NotRequired[float | None]


def _truth(sample: Sample, name: str) -> float:
    return getattr(metrics, name)(sample.labelled.outputs, sample.labelled.labels)


def _row(
    target: Sample, method: str, of: str, value: float, interval: Interval | None = None
) -> Estimate:
    return {
        "method": method,
        "estimates": of,
        "value": value,
        "interval": interval,
        "reference_bias": None,
        "error": value - _truth(target, of) if target.has_labels else None,
        "foreign": 0,
        "refuted": None,
    }


def _from_agreement(target: Sample, reference: Sample | None) -> Estimate:
    value, interval = float(target.agreement.mean()), share_interval(target.agreement)
    row = _row(target, "hard_agreement", "member_accuracy", value, interval)
    if reference:
        seen = float(reference.labelled.agreement.mean())
        row["reference_bias"] = seen - _truth(reference, "member_accuracy")
    return row


def _from_confidence(target: Sample, source: Sample) -> list[Estimate]:
    confidence = target.confidence
    mean = _row(
        target, "mean_confidence", "accuracy", float(confidence.mean()), share_interval(confidence)
    )
    mean["reference_bias"] = float(source.confidence.mean() - source.correct.mean())
    # Logits and probabilities rank on different scales.
    alike = len({np.array_equal(each.rank, each.confidence) for each in (target, source)}) == 1
    seen, new = (source.rank, target.rank) if alike else (source.confidence, confidence)
    return [_row(target, "atc", "accuracy", posthoc.atc(seen, source.correct, new)), mean]


def _from_agreement_on_the_line(target: Sample, reference: Sample) -> list[Estimate]:
    if target.outputs.members > _MOST_PAIRED_MEMBERS:
        return []
    members = posthoc.agreement_on_the_line(
        reference.outputs.member_predicted, reference.labels, target.outputs.member_predicted
    )
    if members is None:
        return []
    row = _row(target, "agreement_on_the_line", "member_accuracy", float(members.mean()))
    row["members"], row["mean_member_error"] = members.tolist(), None
    if target.has_labels:
        known = target.labelled
        truth = (known.outputs.member_predicted == known.labels).mean(-1)
        row["mean_member_error"] = float(abs(members - truth).mean())
    return [row]


def _refutation(row: Estimate, target: Sample, reference: Sample | None) -> str | None:
    checks = (
        (target, row["error"], "here"),
        (reference, row["reference_bias"], "on the reference"),
    )
    for sample, error, where in checks:
        if sample and error is not None:
            truth, labelled = _truth(sample, row["estimates"]), int(sample.is_labelled.sum())
            if labels_refute(truth + error, len(sample.labels), truth, labelled):
                return (
                    f"the labels refute {ESTIMATORS[row['method']]}, which {where} gives "
                    f"{truth + error:.1%} for a true {truth:.1%}"
                )
    return None


def _why_no_agreement(target: Sample, reference: Sample | None) -> str | None:
    if target.agreement_flaw:
        return target.agreement_flaw
    differ = False
    if reference and not why_no_estimate(reference.outputs.member_predicted):
        # Members that differ there are not cleared by that if they agree far too well here.
        unanimous = np.mean(reference.agreement == 1) ** len(target.labels)
        differ = bool(unanimous > _LEAST_CHANCE or target.agreement.min() < 1)
    return why_no_estimate(target.outputs.member_predicted, known_to_differ=differ)


def estimates(target: Sample, reference: Sample | None) -> list[Estimate]:
    """A row for each estimator that the input allows, the best founded first."""
    foreign = 0 if target.foreign is None else int(target.foreign.sum())
    if len(target.labels) - foreign < FEWEST_TO_ESTIMATE:
        which = " that are not foreign" if foreign else ""
        raise Unavailable(f"an estimate takes {FEWEST_TO_ESTIMATE} examples{which}")
    if target.foreign is not None and foreign:
        target = target.take(~target.foreign)
    reason = "it takes two or more members, or confidences and a labelled reference"
    if reference and reference.is_labelled.sum() < FEWEST_TO_ESTIMATE:
        reason, reference = f"the reference has under {FEWEST_TO_ESTIMATE} labels", None
    if reference and target.has_classes and not np.ptp(target.outputs.predicted):
        raise Unavailable("every prediction is one class, as when a model or its input has failed")
    unsound = _why_no_agreement(target, reference)
    rows = _from_agreement_on_the_line(target, reference) if reference and not unsound else []
    if reference and all(s.outputs.confidence is not None for s in (target, reference)):
        rows += _from_confidence(target, reference.labelled)
    if not unsound:
        rows.append(_from_agreement(target, reference))
    if not rows:
        raise Unavailable(unsound if target.outputs.members > 1 else reason)
    for row in rows:
        row["refuted"], row["foreign"] = _refutation(row, target, reference), foreign
    return rows


def warnings(target: Sample, reference: Sample | None) -> list[str]:
    """Warns of members that are copies, and of a shift from the reference."""
    if target.outputs.members < 2:
        return []
    agreement = float(target.agreement.mean())
    if agreement == 1:
        return ["the members never disagree: if they are copies, their agreement says nothing"]
    if len(target.labels) >= FEWEST_TO_ESTIMATE and (why := _why_no_agreement(target, reference)):
        return [why]
    if reference is None:
        return []
    shift = posthoc.shift_warning(
        float(reference.agreement.mean()), len(reference.labels), agreement, len(target.labels)
    )
    return [shift] if shift else []
