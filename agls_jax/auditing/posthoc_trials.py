"""Tries calibrators, abstention, prediction sets and the p-norm score on held-out examples.

With a labelled reference and a labelled target, the one fits and the other scores. With only one
of them, each half scores the other's fit.
"""

import dataclasses
import functools

import numpy as np

from agls_jax import metrics, posthoc
from agls_jax.auditing.sample import Sample, Unavailable
from agls_jax.auditing.verdict import Result
from agls_jax.metrics.outputs import Scores, from_stack, pick
from agls_jax.posthoc import scaling

MAX_TRIAL_EXAMPLES = 50_000
MAX_TRIAL_SCORES = 5_000_000
FEWEST_EXAMPLES = 40


@dataclasses.dataclass(frozen=True)
class HeldOutPlan:
    """Each fold is (examples to fit on, examples to score on). `source` joins the former."""

    folds: list[tuple[Sample, Sample]]
    source: Sample
    protocol: str  # The plan in words.

    @property
    def labels(self) -> np.ndarray:
        """Of the scored examples, fold after fold."""
        return np.concatenate([check.labels for _, check in self.folds])


def _subsample(sample: Sample) -> Sample:
    most = min(MAX_TRIAL_EXAMPLES, MAX_TRIAL_SCORES // sample.scores.num_classes)
    return sample.take(sample.shuffled[: max(most, FEWEST_EXAMPLES)])


def plan(target: Sample, reference: Sample | None) -> HeldOutPlan:
    source = _subsample((reference or target).labelled)
    size = len(source.labels)
    if reference and target.has_labels:
        check = _subsample(target.labelled)
        protocol = (
            f"fitted on {size:,} reference examples, and scored on {len(check.labels):,} of the "
            "audited ones"
        )
        return HeldOutPlan([(source, check)], source, protocol)
    if size < FEWEST_EXAMPLES:
        raise Unavailable(f"a fair trial takes {FEWEST_EXAMPLES} labels, and there are {size}")
    first, second = map(source.take, np.array_split(np.arange(size), 2))
    protocol = (
        f"fitted on one half of {size:,} {'reference' if reference else 'labelled'} examples and "
        "scored on the other, both ways round"
    )
    return HeldOutPlan([(first, second), (second, first)], source, protocol)


def figures(scores: Scores, labels: np.ndarray, bins: int) -> dict[str, float | None]:
    correct = scores.predicted == labels
    return {
        "accuracy": float(correct.mean()),
        "ece": metrics.ece(scores.confidence, correct, bins=bins),
        "nll": metrics.nll(scores, labels),
        "brier": metrics.brier(scores, labels),
        "auroc": metrics.auroc(scores.rank, correct),
    }


def from_logs(logs: np.ndarray) -> Scores:
    """Wraps a calibrator's log probabilities, `[examples, classes]`."""
    return from_stack(logs[None], are_logits=True)


def _methods(trial: HeldOutPlan) -> list[str]:
    """The calibrators that have enough examples for their parameters, the simplest first."""
    fit = trial.folds[0][0].scores
    classes = fit.num_classes
    sizes = {
        method: scaling.parameter_count(method, classes)
        for method in (["platt"] if classes == 2 else ["vector", "matrix"])
    } | {"isotonic": 2 * classes, "histogram": 2 * classes}
    enough = (m for m, size in sizes.items() if len(fit) >= scaling.EXAMPLES_PER_PARAMETER * size)
    return ["temperature", *enough]


def _try_calibrator(trial: HeldOutPlan, method: str, bins: int) -> Result:
    calibrate = functools.partial(posthoc.fit_calibrator, method=method)
    try:
        fits = [(calibrate(fit.labels, probs=fit.scores), new.scores) for fit, new in trial.folds]
        logs = np.concatenate([fitted.apply_log(probs=scores) for fitted, scores in fits])
        after = figures(from_logs(logs), trial.labels, bins)
    except (ArithmeticError, ValueError) as error:  # The other calibrators may still serve.
        blank = dict.fromkeys(("accuracy", "ece", "nll", "brier", "auroc"))
        return {"method": method, **blank, "warnings": [f"'{method}' failed: {error}"]}
    return {"method": method, **after, "warnings": list(fits[0][0].warnings)}


def _recommend(rows: list[Result], noise: float) -> str:
    """A method displaces a simpler one if it lowers ECE beyond noise, at no cost in Brier score."""
    best = rows[0]
    for row in (row for row in rows[1:] if row["ece"] is not None):
        gains = best["ece"] > noise and row["ece"] < best["ece"] - noise / 2
        if gains and row["brier"] <= best["brier"]:
            best = row
    return best["method"]


def calibrators(trial: HeldOutPlan, bins: int) -> Result:
    """Each calibrator's held-out figures beside those of none, and which to use."""
    checks = [check for _, check in trial.folds]
    before = checks[0] if len(checks) == 1 else trial.source
    plain: Result = {"method": "none", **figures(before.scores, before.labels, bins)}
    rows = [plain | {"warnings": []}, *(_try_calibrator(trial, m, bins) for m in _methods(trial))]
    temperature = None
    if rows[1]["ece"] is not None:
        whole = posthoc.fit_calibrator(trial.source.labels, probs=trial.source.scores)
        temperature, rows[1]["warnings"] = whole.temperature, list(whole.warnings)
    return {
        "protocol": trial.protocol,
        "temperature": temperature,
        "recommended": _recommend(rows, metrics.ece_noise_floor(before.confidence, bins=bins).high),
        "replaces_confidence": not np.allclose(before.confidence, before.scores.probs.max(-1)),
        "methods": rows,
    }


def _try_sets(trial: HeldOutPlan, method: str, coverage: float) -> Result:
    fit_sets = functools.partial(posthoc.fit_conformal, coverage=coverage, method=method)
    fits = [(fit_sets(fit.labels, probs=fit.scores), check.scores) for fit, check in trial.folds]
    sets = np.concatenate([fitted.apply(probs=scores) for fitted, scores in fits])
    sizes = sets.sum(-1)
    return {
        "method": method,
        "coverage": float(pick(sets, trial.labels).mean()),
        "mean_size": float(sizes.mean()),
        "single": float(np.mean(sizes == 1)),
        "empty": float(np.mean(sizes == 0)),
        "warnings": list(fits[0][0].warnings),
    }


def conformal(trial: HeldOutPlan, coverage: float) -> Result:
    """The held-out coverage and sizes of both kinds of prediction set."""
    methods = [_try_sets(trial, method, coverage) for method in ("lac", "aps")]
    return {"protocol": trial.protocol, "coverage": coverage, "methods": methods}


def pnorm(trial: HeldOutPlan) -> Result:
    """AURC by confidence and by the p-norm score, averaged over folds, which may differ in p."""
    orders, areas = [], []
    for fit, check in trial.folds:
        fitted = posthoc.fit_pnorm(fit.labels, probs=fit.scores)
        score = fitted.apply(probs=check.scores) if fitted.p else check.rank
        orders.append(fitted.p)
        areas.append([metrics.aurc(check.rank, check.correct), metrics.aurc(score, check.correct)])
    before, after = np.mean(areas, axis=0).tolist()
    return {"p": orders, "aurc_confidence": before, "aurc": after}


def abstention(target: Sample, reference: Sample | None, risk: float) -> Result:
    """The threshold for `risk`, and its coverage. It has a guarantee, so nothing is held out."""
    source = (reference or target).labelled
    fitted = posthoc.fit_abstention(source.confidence, source.correct, risk=risk)
    answered = ~fitted.abstains(target.confidence)
    checked = target.correct[answered & target.is_labelled]
    return {
        "risk": risk,
        "threshold": fitted.threshold,
        "reason": fitted.reason,
        "labels_needed": fitted.labels_needed,
        "fitted_on": "reference" if reference else "target",
        "coverage": float(answered.mean()),
        "observed_risk": float(1 - checked.mean()) if len(checked) else None,
    }


def agreement_temperature(target: Sample, bins: int) -> Result:
    """The label-free temperature and its effect. It reads no label, so nothing is held out."""
    if target.agreement_flaw:
        raise Unavailable(target.agreement_flaw)
    fitted = posthoc.fit_agreement_temperature(probs=target.scores)
    after = from_logs(fitted.apply_log(probs=target.scores))
    known = target.is_labelled
    confidence, correct = after.confidence[known], target.correct[known]
    return {
        "temperature": fitted.temperature,
        "reason": fitted.reason,
        "mean_confidence": float(after.confidence.mean()),
        "ece": metrics.ece(confidence, correct, bins=bins) if known.any() else None,
    }
