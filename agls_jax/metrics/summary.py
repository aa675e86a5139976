"""Every metric at once, with a reason for each that the input leaves undefined."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.metrics import calibration, ranking, scoring
from agls_jax.metrics.agreement import pair_matches
from agls_jax.metrics.checks import UNLABELLED, as_fractions, as_labels
from agls_jax.metrics.outputs import Scores, TopClasses, as_scores, labelled, pick

NO_LABELS = "there are no labels"
_ONE_MEMBER = "agreement needs two or more members"
NO_SCORES = "the input has no score for every class"
NO_CONFIDENCE = "the input gives no confidence for the prediction"

# Every metric, in the order in which it is shown, with what its input must not lack.
_NEEDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("accuracy", "balanced_accuracy", "member_accuracy"), (NO_LABELS,)),
    "soft_accuracy": (NO_LABELS, NO_SCORES),
    "mean_confidence": (NO_CONFIDENCE,),
    "hard_agreement": (_ONE_MEMBER,),
    "soft_agreement": (_ONE_MEMBER, NO_SCORES),
    "self_agreement": (NO_SCORES,),
    **dict.fromkeys(
        ("ece", "adaptive_ece", "mce", "overconfidence_error"), (NO_LABELS, NO_CONFIDENCE)
    ),
    **dict.fromkeys(
        ("classwise_ece", "adaptive_classwise_ece", "class_aggregated_ece"), (NO_LABELS, NO_SCORES)
    ),
    **dict.fromkeys(("ecce", "gcac_distance", "nll", "brier"), (NO_LABELS, NO_SCORES)),
    **dict.fromkeys(
        ("auroc", "aupr_success", "aupr_error", "fpr95", "aurc", "eaurc", "augrc"),
        (NO_LABELS, NO_CONFIDENCE),
    ),
    **dict.fromkeys(("soft_aurc", "soft_eaurc"), (NO_LABELS, NO_SCORES)),
    "refinement_gap": (NO_LABELS, NO_CONFIDENCE),
}
NAMES = tuple(_NEEDS)

_Figures = Iterator[tuple[str, float | None]]


class Metrics(dict[str, float | None]):
    """Figures by name, ready for strict JSON. `reasons[name]` says why a figure is None."""

    reasons: dict[str, str]


def _without_labels(outputs: TopClasses) -> _Figures:
    if outputs.confidence is not None:
        yield "mean_confidence", float(outputs.confidence.mean())
    if outputs.members > 1:
        yield "hard_agreement", float(pair_matches(outputs.member_predicted).mean())
    if isinstance(outputs, Scores):
        yield "self_agreement", float(outputs.self_products.mean())
        if outputs.pair_products is not None:
            yield "soft_agreement", float(outputs.pair_products.mean())


def _of_confidence(
    confidence: np.ndarray, rank: np.ndarray, correct: np.ndarray, bins: int
) -> _Figures:
    for name in ("ece", "adaptive_ece", "mce", "overconfidence_error"):
        yield name, getattr(calibration, name)(confidence, correct, bins=bins)
    for name in ("auroc", "aupr_success", "aupr_error", "fpr95", "aurc", "eaurc", "augrc"):
        yield name, getattr(ranking, name)(rank, correct)
    yield "refinement_gap", ranking.refinement_gap(confidence, correct, score=rank).gap


def _of_scores(scores: Scores, labels: np.ndarray, bins: int) -> _Figures:
    for name in ("soft_accuracy", "gcac_distance", "nll", "brier"):
        yield name, getattr(scoring, name)(scores, labels)
    for name in ("classwise_ece", "adaptive_classwise_ece", "class_aggregated_ece"):
        yield name, getattr(scoring, name)(scores, labels, bins=bins)
    true_prob = pick(scores.probs, labels)
    yield "ecce", float(np.mean(scores.confidence - true_prob))
    yield "soft_aurc", ranking.aurc(scores.rank, true_prob.clip(max=1))
    yield "soft_eaurc", ranking.eaurc(scores.rank, true_prob.clip(max=1))


def _with_labels(outputs: TopClasses, labels: np.ndarray, bins: int) -> _Figures:
    for name in ("accuracy", "balanced_accuracy", "member_accuracy"):
        yield name, getattr(scoring, name)(outputs, labels)
    if outputs.confidence is not None and outputs.rank is not None:
        correct = outputs.predicted == labels
        yield from _of_confidence(outputs.confidence, outputs.rank, correct, bins)
    if isinstance(outputs, Scores):
        yield from _of_scores(outputs, labels, bins)


def _why_undefined(name: str, outputs: TopClasses, labels: np.ndarray | None) -> str:
    lacks = {
        NO_LABELS: labels is None,
        _ONE_MEMBER: outputs.members < 2,
        NO_SCORES: not isinstance(outputs, Scores),
        NO_CONFIDENCE: outputs.confidence is None,
    }
    for reason in _NEEDS[name]:
        if lacks[reason]:
            return reason
    if name == "nll" and isinstance(outputs, Scores) and labels is not None:
        zeros = np.isneginf(pick(outputs.log_probs, labels)).sum()
        return f"the true class has probability 0 in {zeros:,} of {len(labels):,} rows"
    return f"every prediction is {'right' if np.all(outputs.predicted == labels) else 'wrong'}"


def summarise(
    outputs: TopClasses, labels: np.ndarray | None, *, bins: int = calibration.BINS
) -> Metrics:
    """Every metric of summarised outputs. Those that need no labels use every example."""
    figures = dict(_without_labels(outputs))
    if labels is not None and (labels != UNLABELLED).any():
        outputs, labels = labelled(outputs, labels)
        figures.update(_with_labels(outputs, labels, bins))
    else:
        labels = None
    metrics = Metrics((name, figures.get(name)) for name in NAMES)
    undefined = (name for name in NAMES if metrics[name] is None)
    metrics.reasons = {name: _why_undefined(name, outputs, labels) for name in undefined}
    return metrics


def evaluate(
    labels: ArrayLike | None = None,
    *,
    logits: ArrayLike | None = None,
    probs: ArrayLike | None = None,
    confidence: ArrayLike | None = None,
    bins: int = calibration.BINS,
) -> Metrics:
    """Computes every metric of a model or an ensemble.

    Args:
        labels: `[examples]` class indices, or one-hot rows; -1 marks an unlabelled example.
        logits: `[members, examples, classes]` or `[examples, classes]`.
        probs: the same shapes, instead of `logits`. They are used as given.
        confidence: `[examples]`; takes the place of the largest probability, for a model that
            estimates its own confidence. The predictions do not change.
        bins: for the binned calibration errors.

    Returns:
        A dict with the same keys for any input. An undefined figure is None, and the dict's
        attribute `reasons` says why.
    """
    scores = as_scores(logits, probs)
    if confidence is not None:
        own = as_fractions(confidence, "confidence", len(scores))
        scores = dataclasses.replace(scores, confidence=own, rank=own)
    known = None if labels is None else as_labels(labels, len(scores), scores.num_classes)
    return summarise(scores, known, bins=bins)
