"""Intervals, guarantees and verdicts keep their promises: some of benchmarks/coverage.py."""

import numpy as np
import pytest

from agls_jax import metrics
from agls_jax.auditing import intervals
from benchmarks.coverage import SET_COVERAGE, Model, Population
from tests.auditing.samples import sample_of
from tests.metrics.samples import ensemble


@pytest.mark.parametrize(
    ("model", "size"),
    [
        (Model(10, 3.0, 1.0), 200),
        (Model(2, 1.5, 1.15), 1000),
        (Model(10, 25.0, 3.0), 50),
        (Model(10, 3.0, 0.5), 200),
    ],
)
def test_promises_hold_in_simulation(model, size):
    rates = Population(model, examples=50_000).rates(size, trials=150)
    assert {"accuracy", "ece", "brier", "hard_agreement"} < set(rates)
    sets = [rates.pop(name) for name in list(rates) if "sets" in name]
    assert min(sets) > SET_COVERAGE - 0.01
    assert {name: rate for name, rate in rates.items() if rate < 0.9} == {}


def test_intervals_are_as_wide_as_the_spread_over_fresh_samples():
    draws = [sample_of(*ensemble(seed, members=1, examples=800, sharpen=3)) for seed in range(80)]
    found = intervals.intervals(draws[0], 15)
    for name in ("ece", "auroc", "aurc"):
        spread = np.std([getattr(metrics, name)(d.confidence, d.correct) for d in draws])
        assert np.ptp(found[name]) == pytest.approx(2 * 1.96 * spread, rel=0.25)


def test_each_interval_lies_about_its_metric_with_ties_too():
    logits, labels = ensemble(members=1, examples=500, classes=2)
    sample = sample_of(logits.round(), labels)
    figures = metrics.evaluate(labels, logits=logits.round())
    for name, spread in intervals.spreads(sample, 15).items():
        assert (
            spread.low < spread.value == pytest.approx(figures[name]) and spread.value < spread.high
        )
        assert spread.influence.mean() == pytest.approx(0, abs=1e-9)


def test_a_sample_without_an_error_leaves_room_for_some():
    sample = sample_of(np.tile([30.0, 0], (50, 1)), np.zeros(50, int))
    found = intervals.intervals(sample, 15)
    assert found["ece"][1] > 0.05 and found["brier"][1] > 0.1
    assert set(found) == {"accuracy", "ece", "aurc", "brier"}
    assert set(intervals.paired_intervals(sample, sample, 15)) == {"accuracy", "ece"}


def test_rivals_that_rank_a_sample_alike_may_still_differ():
    logits, labels = ensemble(members=1, classes=2)
    found = intervals.paired_intervals(sample_of(logits, labels), sample_of(2 * logits, labels), 15)
    assert all(found[name][0] < 0 < found[name][1] for name in ("auroc", "aurc"))
