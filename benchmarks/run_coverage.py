"""Measures how often the intervals, guarantees and estimates of runs and `predict` are right.

    python -m benchmarks.run_coverage [--trials=400]

An ensemble's outputs on a large population give the true figures, and each trial draws a run's
held-out images from it. A row is one promise: its lowest rate over the ensembles, at each size.
"""

import collections
import dataclasses
import functools
import itertools
import types
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from agls_jax import metrics, posthoc
from agls_jax.auditing.intervals import wilson
from agls_jax.inference import accuracy_estimate
from agls_jax.inference.accuracy_estimate import Figure, estimate_accuracy
from agls_jax.inference.prediction import interpret
from agls_jax.networks.network import Outputs
from agls_jax.runs.model_files import Reference
from agls_jax.tasks import agls_results, calibration
from agls_jax.tasks.calibration import Scored
from agls_jax.tasks.studies import equality
from benchmarks.coverage import SIZES, rates_of, report

RISK, BATCHES, PAIRS = 0.1, (50, 2000), 16
Outcomes = Iterator[tuple[str, bool]]


class Ensemble(NamedTuple):
    """`signal` sets the accuracy, and `sharpen` the confidence. A `noise` of 1 makes a member's
    class a draw from the true distribution, so that agreement equals accuracy; with less, the
    members share errors."""

    classes: int
    signal: float
    noise: float
    sharpen: float


ENSEMBLES = [
    Ensemble(classes, signal, noise, sharpen)
    for classes, signal in ((2, 1.5), (10, 3.0), (10, 25.0))
    for noise in (1.0, 0.3, 2.0)
    for sharpen in (1.0, 3.0, 0.5)
]


class Population:
    """Two members, calibrated before they are sharpened, and a later round's two."""

    def __init__(self, ensemble: Ensemble, examples: int = 100_000) -> None:
        self._rng = rng = np.random.default_rng(0)
        self._truth = ensemble.signal * rng.standard_normal((examples, ensemble.classes))
        self._noise = ensemble.noise
        labels = (self._truth + rng.gumbel(size=self._truth.shape)).argmax(-1)
        logits = self._members(self._truth, 2)
        scale = posthoc.fit_calibrator(labels, logits=logits.mean(0)).parameters["temperature"]
        self.all = Scored(Outputs(logits * ensemble.sharpen / scale), labels)
        later = Scored(Outputs(self._members(self._truth, 2)), labels)
        self.later_correct, self.later_agreement = later.correct, later.agreement
        self.correct, self.agreement = self.all.correct, self.all.agreement
        self.members = self.all.member_predicted
        self.member_accuracy = (self.members == labels).mean()
        answers = interpret(self.all.outputs, 1.0, None)
        self.predicted = answers.labels
        self._logs = np.log(answers.probabilities[:20_000].T.clip(1e-300), order="C")

    def _members(self, truth: np.ndarray, members: int) -> np.ndarray:
        return truth + self._noise * self._rng.gumbel(size=(members, *truth.shape))

    @functools.cached_property
    def _pairs(self) -> tuple[np.ndarray, float]:
        """Errors and disagreements, `[2, pairs, examples]`, and the ratio of their means."""
        labels, pairs = self.all.labels[:20_000], []
        for _ in range(8 * PAIRS):
            classes = self._members(self._truth[:20_000], 2).argmax(-1)
            pairs.append([(classes != labels).mean(0), classes[0] != classes[1]])
        both = np.array(pairs, np.float32).swapaxes(0, 1)
        return both, both[0].mean() / both[1].mean()

    def estimates(self, rows: np.ndarray, rng: np.random.Generator) -> Outcomes:
        test = self.all.take(rows)
        reference = calibration.measured_on(test, "test", Reference(True, RISK, ""))
        older = dataclasses.replace(reference, squared_gap=None)
        low, high = wilson(test.correct.sum(), len(rows))
        yield "accuracy", low <= self.correct.mean() <= high
        for size in BATCHES:
            batch = rng.integers(len(self.correct), size=size)
            classes = self.members[:, batch], self.predicted[batch]
            for name, stored in (("ensemble, older model", older), ("ensemble", reference)):
                member, ensemble, warnings = estimate_accuracy(*classes, None, stored)
                if isinstance(ensemble, Figure):
                    low, high = ensemble.interval
                    yield f"{name}, batch of {size}", low <= self.correct[batch].mean() <= high
            yield f"no false warning of a shift, batch of {size}", not warnings
            if isinstance(member, Figure):
                low, high = member.interval
                yield f"agreement, batch of {size}", low <= self.agreement.mean() <= high
        withheld = accuracy_estimate.why_none_for_unlabeled(classes[0], reference) is not None
        bias = abs(self.agreement.mean() - self.member_accuracy)
        if bias < 0.02:
            yield "an estimate within 0.02 is shown", not withheld
        elif bias > 0.1:
            yield "an estimate out by over 0.1 is withheld", withheld

    def rounds(self, rows: np.ndarray, rng: np.random.Generator) -> Outcomes:
        change = posthoc.accuracy_difference(self.correct[rows], self.later_correct[rows])
        truth = self.later_correct.mean() - self.correct.mean()
        yield "the change by AGLS", change.low <= truth <= change.high
        shares = np.array([self.agreement[rows].mean(), self.later_agreement[rows].mean()])
        yield "equal rounds are called tied", bool(agls_results.tied(shares, 0, len(rows)))

    def calibrated(self, rows: np.ndarray, rng: np.random.Generator) -> Outcomes:
        held_out, log = self.all.take(rows), types.SimpleNamespace(warn=lambda text: None)
        temperature = (calibration.label_temperature(held_out, log) or (1.0,))[0]
        rule = calibration.abstention_rule({"calibration": held_out}, temperature, RISK, 2)
        before, after = (special.softmax(self._logs / t, 0).max(0) for t in (1, temperature))
        correct = self.correct[: len(after)]
        answers = correct[after >= (np.inf if rule.threshold is None else rule.threshold)]
        yield "the threshold keeps its risk", not len(answers) or 1 - answers.mean() <= RISK
        harm = metrics.ece(after, correct) - metrics.ece(before, correct)
        yield "a temperature from labels adds under 0.05 to ECE", harm < 0.05

    def study(self, rows: np.ndarray, rng: np.random.Generator) -> Outcomes:
        everything, truth = self._pairs
        pairs = rng.choice(everything.shape[1], PAIRS, replace=False)
        errors, disagreements = everything[:, pairs[:, None], rows % everything.shape[2]]
        noise = list(map(equality.ratio_error, errors, disagreements))
        row = equality.statistics(errors.mean(1), disagreements.mean(1), noise)
        if row["ratio_low"] is not None:
            yield "ggde's ratio", row["ratio_low"] <= truth <= row["ratio_high"]

    def rates(self, size: int, trials: int, *parts: str) -> dict[str, float]:
        rng, held = np.random.default_rng(size), collections.defaultdict(list)
        for _, part in itertools.product(range(trials), parts):
            for name, kept in getattr(self, part)(rng.integers(len(self.correct), size=size), rng):
                held[name].append(kept)
        return rates_of(held, trials)


def _measure(trials: int) -> Iterator[tuple[int, dict]]:
    for ensemble in ENSEMBLES:
        population, parts = Population(ensemble), ["estimates", "rounds", "calibrated"]
        if ensemble.sharpen == 1:  # A member's classes do not depend on it.
            parts.append("study")
        yield from ((size, population.rates(size, trials, *parts)) for size in SIZES)


if __name__ == "__main__":
    report(__doc__, _measure)
