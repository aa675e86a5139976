"""Measures how often the audit's intervals, guarantees and verdicts are right.

    python -m benchmarks.coverage [--trials=400]

A model's predictions on a large population give the true figures. Each trial draws a sample from
it. A row of the table is one promise: its lowest rate over the models, at each size of sample.
"""

import argparse
import collections
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from agls_jax import metrics, posthoc
from agls_jax.auditing import analysis, intervals, slices, verdict
from agls_jax.auditing.sample import Sample
from agls_jax.metrics.calibration import BINS
from agls_jax.metrics.outputs import from_stack, pick
from agls_jax.metrics.summary import summarise

SIZES = (50, 200, 1000, 5000)
RIVALS = ("cooled", "pair", "faulty")
RISK, SET_COVERAGE, SLICES = 0.1, 0.9, 20


class Model(NamedTuple):
    """`signal` sets the accuracy. `sharpen` multiplies calibrated logits: above 1, too sure."""

    classes: int
    signal: float
    sharpen: float
    mislabelled: float = 0.0


MODELS = [
    Model(classes, signal, sharpen)
    for classes, signal in ((2, 1.5), (10, 3.0), (10, 25.0))  # 79%, 66% and 96% right.
    for sharpen in (1.0, 1.15, 3.0, 0.5)
] + [Model(10, 25.0, 1.01, mislabelled=0.01)]


def _sample(logits: np.ndarray, labels: np.ndarray) -> Sample:
    return Sample("logits", from_stack(logits, are_logits=True), labels, "ab"[: len(logits)])


class Population:
    """A model, its rivals (cooled, a noisy pair, and rarely nonsense), and their true figures."""

    def __init__(self, model: Model, examples: int = 400_000) -> None:
        rng = np.random.default_rng(0)
        truth = model.signal * rng.standard_normal((1, examples, model.classes))
        labels = (truth + rng.gumbel(size=truth.shape))[0].argmax(-1)
        labels[: int(model.mislabelled * examples)] = 0
        noise = 0.1 * model.signal * rng.standard_normal((2, examples, model.classes))
        faulty = truth + 0.01 * noise[:1]
        faulty[:, -examples // 200 :] = truth[:, : examples // 200]
        stacks = (truth, 1.3 * truth, truth + noise, faulty)
        self.model = model
        self.first, *self.rivals = (_sample(model.sharpen * each, labels) for each in stacks)
        self.truth, *self.rival_truths = (
            summarise(each.outputs, labels) for each in (self.first, *self.rivals)
        )

    def _intervals(self, rows: np.ndarray, drawn: Sample) -> Iterator[tuple[str, bool]]:
        for name, (low, high) in intervals.intervals(drawn, BINS).items():
            truth = 0.0 if name == "ece" and self.model.sharpen == 1 else self.truth[name]
            yield name, low <= truth <= high
        for kind, rival, truths in zip(RIVALS, self.rivals, self.rival_truths, strict=True):
            changes = intervals.paired_intervals(drawn, rival.take(rows), BINS)
            for name, (low, high) in changes.items():
                key = f"{name}_change, {kind}"
                yield key, low <= round(truths[name] - self.truth[name], 9) <= high
        low, high = intervals.share_interval(self.rivals[1].take(rows).agreement)
        yield "hard_agreement", low <= self.rival_truths[1]["hard_agreement"] <= high

    def _guarantees(self, drawn: Sample, rng: np.random.Generator) -> Iterator[tuple[str, float]]:
        rule = posthoc.fit_abstention(drawn.confidence, drawn.correct, risk=RISK)
        answers = self.first.correct[~rule.abstains(self.first.confidence)]
        yield "the threshold keeps its risk", not len(answers) or 1 - answers.mean() <= RISK
        other = self.first.take(rng.integers(len(self.first.labels), size=1000))
        for method in ("lac", "aps"):
            sets = posthoc.fit_conformal(
                drawn.labels, probs=drawn.scores, coverage=SET_COVERAGE, method=method
            )
            held = pick(sets.apply(probs=other.scores), other.labels).mean()
            yield f"{method} sets for {SET_COVERAGE} hold the label", held

    def _verdicts(self, drawn: Sample, rng: np.random.Generator) -> Iterator[tuple[str, bool]]:
        result = {
            "metrics": {
                "ece": metrics.ece(drawn.confidence, drawn.correct),
                "accuracy": drawn.correct.mean(),
            },
            "calibration": analysis.calibration_facts(drawn, BINS),
        }
        headline = verdict.calibration(result)["headline"]
        if self.model.sharpen == 1:
            yield "a calibrated model is not accused", headline.startswith(("Well", "No sign"))
        elif self.truth["ece"] > 0.05:
            yield "an ECE over 0.05 is not called well calibrated", not headline.startswith("Well")
        groups = rng.integers(SLICES, size=len(drawn.labels))
        sizes, hits = (np.bincount(g, minlength=SLICES) for g in (groups, groups[drawn.correct]))
        lags = slices.lagging(hits, sizes, (hits.sum(), sizes.sum()))
        yield f"none of {SLICES} random slices lags", not lags.any()

    def rates(self, size: int, trials: int) -> dict[str, float]:
        rng, held = np.random.default_rng(size), collections.defaultdict(list)
        for _ in range(trials):
            rows = rng.integers(len(self.first.labels), size=size)
            drawn = self.first.take(rows)
            for name, kept in itertools.chain(
                self._intervals(rows, drawn),
                self._guarantees(drawn, rng),
                self._verdicts(drawn, rng),
            ):
                held[name].append(kept)
        return rates_of(held, trials)


def rates_of(held: dict[str, list], trials: int) -> dict[str, float]:
    """The share of trials in which each promise held, of those in which it was made.

    A promise that was made in under a quarter of the trials has too few for a rate.
    """
    return {name: float(np.mean(kept)) for name, kept in held.items() if 4 * len(kept) >= trials}


def report(description: str, measure: Callable[[int], Iterator[tuple[int, dict]]]) -> None:
    """Prints the lowest and the mean of the rates that `measure(trials)` yields with their size."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--trials", type=int, default=400)
    table = collections.defaultdict(lambda: collections.defaultdict(list))
    for size, rates in measure(parser.parse_args().trials):
        for name, rate in rates.items():
            table[name][size].append(rate)
    print(f"{'lowest (mean)':50}" + "".join(f"{size:16,}" for size in SIZES))
    for name, row in table.items():
        cells = (f"{min(r):.3f} ({np.mean(r):.3f})" if (r := row[n]) else "-" for n in SIZES)
        print(f"{name:50}" + "".join(f"{cell:>16}" for cell in cells))


def _measure(trials: int) -> Iterator[tuple[int, dict]]:
    for population in map(Population, MODELS):
        yield from ((size, population.rates(size, trials)) for size in SIZES)


if __name__ == "__main__":
    report(__doc__, _measure)
