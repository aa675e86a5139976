"""What would help: calibrators, abstention, prediction sets and the p-norm score, tried fairly.

Nothing is scored on the examples that it was fitted on. With a labelled reference and a labelled
target, the one fits and the other scores. With only one of them, each half scores the other's fit.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from agls_jax import metrics, posthoc
from agls_jax.auditing.sample import Sample, Unavailable
from agls_jax.metrics.outputs import Scores, from_stack, pick
from agls_jax.posthoc import scaling

MAX_TRIAL_EXAMPLES = 50_000
MAX_TRIAL_SCORES = 5_000_000
_FEWEST_EXAMPLES = 40


@dataclasses.dataclass(frozen=True)
class Trial:
    """Pairs of examples to fit on and to score on; `source` holds all that are fitted on."""

    folds: list[tuple[Sample, Sample]]
    source: Sample
    protocol: str

    @property
    def labels(self) -> np.ndarray:
        return self.held_out(lambda _, check: check.labels)

    def held_out(self, step: Callable[[Sample, Sample], np.ndarray]) -> np.ndarray:
        return np.concatenate([step(fit, check) for fit, check in self.folds])


def _affordable(sample: Sample) -> Sample:
    most = min(MAX_TRIAL_EXAMPLES, MAX_TRIAL_SCORES // sample.scores.num_classes)
    return sample.take(sample.shuffled[: max(most, _FEWEST_EXAMPLES)])


def plan(target: Sample, reference: Sample | None) -> Trial:
    source = _affordable((reference or target).labelled)
    size = len(source.labels)
    if reference and target.has_labels:
        check = _affordable(target.labelled)
        protocol = (
            f"fitted on {size:,} reference examples, and scored on {len(check.labels):,} of the "
            "audited ones"
        )
        return Trial([(source, check)], source, protocol)
    if size < _FEWEST_EXAMPLES:
        raise Unavailable(f"a fair trial takes {_FEWEST_EXAMPLES} labels, and there are {size}")
    first, second = map(source.take, np.array_split(np.arange(size), 2))
    protocol = (
        f"fitted on one half of {size:,} {'reference' if reference else 'labelled'} examples and "
        "scored on the other, both ways round"
    )
    return Trial([(first, second), (second, first)], source, protocol)


def figures(scores: Scores, labels: np.ndarray, bins: int) -> dict[str, Any]:
    correct = scores.predicted == labels
    return {
        "accuracy": float(correct.mean()),
        "ece": metrics.ece(scores.confidence, correct, bins=bins),
        "nll": metrics.nll(scores, labels),
        "brier": metrics.brier(scores, labels),
        "auroc": metrics.auroc(scores.rank, correct),
    }


def from_logs(logs: np.ndarray) -> Scores:
    return from_stack(logs[None], are_logits=True)


def _methods(trial: Trial) -> list[str]:
    """From the simplest up, without those that have too few examples for their parameters."""
    fit = trial.folds[0][0].scores
    classes = fit.num_classes
    sizes = {
        method: scaling.parameter_count(method, classes)
        for method in (["platt"] if classes == 2 else ["vector", "matrix"])
    } | {"isotonic": 2 * classes, "histogram": 2 * classes}
    enough = (m for m, size in sizes.items() if len(fit) >= scaling.EXAMPLES_PER_PARAMETER * size)
    return ["temperature", *enough]


def _try_calibrator(trial: Trial, method: str, bins: int) -> dict[str, Any]:
    fits = []

    def step(fit: Sample, check: Sample) -> np.ndarray:
        fits.append(posthoc.fit_calibrator(fit.labels, probs=fit.scores, method=method))
        return fits[-1].apply_log(probs=check.scores)

    after = figures(from_logs(trial.held_out(step)), trial.labels, bins)
    return {"method": method, **after, "warnings": list(fits[0].warnings)}


def _recommend(rows: list[dict[str, Any]], noise: float) -> str:
    """A method displaces a simpler one if it lowers ECE beyond noise, at no cost in Brier score."""
    best = rows[0]
    for row in rows[1:]:
        gains = best["ece"] > noise and row["ece"] < best["ece"] - noise / 2
        if gains and row["brier"] <= best["brier"]:
            best = row
    return best["method"]


def calibrators(trial: Trial, bins: int) -> dict[str, Any]:
    checks = [check for _, check in trial.folds]
    before = checks[0] if len(checks) == 1 else trial.source
    rows = [{"method": "none", **figures(before.scores, before.labels, bins), "warnings": []}]
    rows += [_try_calibrator(trial, method, bins) for method in _methods(trial)]
    whole = posthoc.fit_calibrator(trial.source.labels, probs=trial.source.scores)
    rows[1]["warnings"] = list(whole.warnings)
    return {
        "protocol": trial.protocol,
        "temperature": whole.temperature,
        "recommended": _recommend(rows, metrics.ece_noise_floor(before.confidence, bins=bins).high),
        "methods": rows,
    }


def _try_sets(trial: Trial, method: str, coverage: float) -> dict[str, Any]:
    fits = []

    def step(fit: Sample, check: Sample) -> np.ndarray:
        fits.append(
            posthoc.fit_conformal(fit.labels, probs=fit.scores, coverage=coverage, method=method)
        )
        return fits[-1].apply(probs=check.scores)

    sets = trial.held_out(step)
    sizes = sets.sum(-1)
    return {
        "method": method,
        "coverage": float(pick(sets, trial.labels).mean()),
        "mean_size": float(sizes.mean()),
        "single": float(np.mean(sizes == 1)),
        "empty": float(np.mean(sizes == 0)),
        "warnings": list(fits[0].warnings),
    }


def conformal(trial: Trial, coverage: float) -> dict[str, Any]:
    methods = [_try_sets(trial, method, coverage) for method in ("lac", "aps")]
    return {"protocol": trial.protocol, "coverage": coverage, "methods": methods}


def pnorm(trial: Trial) -> dict[str, Any]:
    """Folds may choose different p, whose scores do not mix, so their AURCs are averaged."""
    orders, areas = [], []
    for fit, check in trial.folds:
        fitted = posthoc.fit_pnorm(fit.labels, probs=fit.scores)
        score = fitted.apply(probs=check.scores) if fitted.p else check.rank
        orders.append(fitted.p)
        areas.append([metrics.aurc(check.rank, check.correct), metrics.aurc(score, check.correct)])
    before, after = np.mean(areas, axis=0).tolist()
    return {"p": orders, "aurc_confidence": before, "aurc": after}


def abstention(target: Sample, reference: Sample | None, risk: float) -> dict[str, Any]:
    """The threshold carries its own guarantee, so it uses every label of its source."""
    source = (reference or target).labelled
    fitted = posthoc.fit_abstention(source.confidence, source.correct, risk=risk)
    answered = ~fitted.abstains(target.confidence)
    checked = target.correct[answered & (target.labels >= 0)]
    return {
        "risk": risk,
        "threshold": fitted.threshold,
        "reason": fitted.reason,
        "labels_needed": fitted.labels_needed,
        "fitted_on": "reference" if reference else "target",
        "coverage": float(answered.mean()),
        "observed_risk": float(1 - checked.mean()) if len(checked) else None,
    }


def agreement_temperature(target: Sample, bins: int) -> dict[str, Any]:
    """Fitted on the target itself, which is fair since it reads no label."""
    fitted = posthoc.fit_agreement_temperature(probs=target.scores)
    after = from_logs(fitted.apply_log(probs=target.scores))
    known = target.labels >= 0
    ece = (
        metrics.ece(after.confidence[known], target.correct[known], bins=bins)
        if known.any()
        else None
    )
    return {
        "temperature": fitted.temperature,
        "reason": fitted.reason,
        "mean_confidence": float(after.confidence.mean()),
        "ece": ece,
    }
