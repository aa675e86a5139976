"""The methods of `agls calibrate`: fits one by name, applies it, and measures the effect."""

import dataclasses
import functools

import numpy as np

from agls_jax import metrics, posthoc
from agls_jax.auditing.posthoc_trials import figures, from_logs
from agls_jax.auditing.sample import Sample
from agls_jax.auditing.verdict import threshold_text
from agls_jax.errors import InputError
from agls_jax.metrics.calibration import BINS
from agls_jax.posthoc import calibrators, conformal
from agls_jax.posthoc.fitted import Fitted

METHODS = (*calibrators.METHODS, "agreement", *conformal.METHODS, "abstain", "pnorm")

Effects = dict[str, tuple[float | None, float | None]]  # Each figure, before and after.


@dataclasses.dataclass(frozen=True)
class Applied:
    """The result of a fit on a sample. `arrays` are `[examples, ...]`, the main one last."""

    summary: str
    arrays: dict[str, np.ndarray]
    effects: Effects


def fit(source: Sample, method: str, *, risk: float, coverage: float) -> Fitted:
    """Fits one of `METHODS` on the labelled examples; "agreement" uses all, and no label."""
    if method == "agreement":
        if source.agreement_flaw:
            raise InputError(f"agreement gives no temperature here: {source.agreement_flaw}")
        return posthoc.fit_agreement_temperature(probs=source.scores)
    known = source.labelled
    if method == "abstain":
        return posthoc.fit_abstention(known.confidence, known.correct, risk=risk)
    if method == "pnorm":
        return posthoc.fit_pnorm(known.labels, probs=known.scores)
    if method in conformal.METHODS:
        return posthoc.fit_conformal(
            known.labels, probs=known.scores, method=method, coverage=coverage
        )
    return posthoc.fit_calibrator(known.labels, probs=known.scores, method=method)


@functools.singledispatch
def apply(fitted: Fitted, target: Sample) -> Applied:
    """Applies a fit of any of the kinds registered below."""
    raise NotImplementedError(fitted.kind)


@apply.register
def _calibrate(fitted: posthoc.Calibrator, target: Sample) -> Applied:
    logs = fitted.apply_log(probs=target.scores)
    after = dataclasses.replace(target, outputs=from_logs(logs))
    effects: Effects = {"mean_confidence": (target.confidence.mean(), after.confidence.mean())}
    if target.has_labels:
        old, new = (figures(s.labelled.scores, s.labelled.labels, BINS) for s in (target, after))
        effects |= {name: (old[name], new[name]) for name in old}
    summary = f"The {fitted.method} calibrator, fitted on {fitted.examples:,} examples"
    if fitted.reason:
        summary = f"The agreement temperature declined, so T = 1: {fitted.reason}"
    elif fitted.temperature:
        summary += f": T = {fitted.temperature:.4f}"
    return Applied(summary + ".", {"probs": np.exp(logs)}, effects)


def _predictions(target: Sample) -> dict[str, np.ndarray]:
    if not target.has_classes:
        correct = np.where(target.is_labelled, target.correct, target.labels)
        return {"correct": correct, "confidence": target.confidence}
    return {"predicted": target.outputs.predicted, "confidence": target.confidence}


@apply.register
def _sets(fitted: posthoc.ConformalSets, target: Sample) -> Applied:
    sets, known = fitted.apply(probs=target.scores), target.is_labelled
    effects: Effects = {"mean set size": (1.0, sets.sum(-1).mean())}
    if target.has_labels:
        covered = sets[known, target.labels[known]].mean()
        effects["holds the label"] = (target.labelled.correct.mean(), covered)
    summary = (
        f"Prediction sets ({fitted.method}) for a coverage of {fitted.coverage:g}, "
        f"fitted on {fitted.examples:,} examples."
    )
    return Applied(summary, _predictions(target) | {"sets": sets}, effects)


@apply.register
def _abstain(fitted: posthoc.Abstention, target: Sample) -> Applied:
    abstain = fitted.abstains(target.confidence)
    effects: Effects = {"answered": (1.0, 1 - abstain.mean())}
    if target.has_labels:
        wrong = ~target.correct[~abstain & target.is_labelled]
        effects["risk"] = (1 - target.labelled.correct.mean(), wrong.mean() if len(wrong) else None)
    if fitted.threshold is None:
        summary = f"There is no threshold, so it abstains on everything: {fitted.reason}."
    else:
        summary = (
            f"For a risk of {fitted.risk:g}, it abstains under a confidence of "
            f"{threshold_text(fitted.threshold)}, fitted on {fitted.examples:,} examples."
        )
    return Applied(summary, _predictions(target) | {"abstain": abstain}, effects)


@apply.register
def _rank(fitted: posthoc.PNormScore, target: Sample) -> Applied:
    score, known = fitted.apply(probs=target.scores), target.is_labelled
    effects: Effects = {"mean score": (target.confidence.mean(), score.mean())}
    if target.has_labels:
        for metric in (metrics.aurc, metrics.auroc):
            old, new = (metric(each[known], target.correct[known]) for each in (target.rank, score))
            effects[metric.__name__] = old, new
    summary = f"The p-norm score with p = {fitted.p}; it ranks, and is no probability."
    if fitted.p is None:
        summary = "No p-norm ranks the reference better, so the score is the confidence."
    return Applied(summary, _predictions(target) | {"rank": score}, effects)
