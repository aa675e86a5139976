"""Conformal sets and the abstention threshold keep their promises in simulation."""

import numpy as np
import pytest

from agls_jax import posthoc
from agls_jax.errors import InputError
from tests.metrics.samples import probabilities


@pytest.mark.parametrize("method", ["lac", "aps"])
@pytest.mark.parametrize("ties", [False, True])
def test_sets_cover_the_label(method, ties):
    probs, labels = probabilities(members=1, examples=40_000, sharpen=1.5)
    probs = np.random.default_rng(0).multinomial(10, probs[0]) / 10 if ties else probs[0]
    covered = []
    for rows in np.arange(40_000).reshape(200, 200):
        seen, new = rows[:49], rows[49:]
        fitted = posthoc.fit_conformal(labels[seen], probs=probs[seen], coverage=0.9, method=method)
        covered.append(fitted.apply(probs=probs[new])[np.arange(len(new)), labels[new]].mean())
    assert 0.89 < np.mean(covered) < (1 if ties else 0.91)


def test_adaptive_sets_treat_tied_classes_alike():
    probs = [[0.6, 0.3, 0.1]] * 9
    fitted = posthoc.fit_conformal([1] * 9, probs=probs, coverage=0.9, method="aps")
    sets = posthoc.from_dict(fitted.to_dict()).apply(probs=[[0.25, 0.5, 0.25], [0.1, 0.2, 0.7]])
    assert sets.tolist() == [[True, True, True], [False, False, True]]


def test_too_few_labels_give_full_sets_and_say_how_many_it_takes():
    probs, labels = probabilities(examples=18)
    fitted = posthoc.fit_conformal(labels, probs=probs, coverage=0.95)
    assert fitted.apply(probs=probs).all()
    assert "takes 19 labels" in fitted.warnings[0]


@pytest.mark.parametrize("levels", [8, 4000])
@pytest.mark.parametrize(("floor", "slope"), [(0.0, 0.4), (0.102, 0.0), (0.09, 0.04)])
def test_the_threshold_keeps_its_risk(levels, floor, slope):
    rng = np.random.default_rng(0)
    scores = np.arange(1, levels + 1) / levels
    chance_wrong = floor + slope * (1 - scores)
    too_risky, coverage = [], []
    for _ in range(300):
        drawn = rng.integers(levels, size=1000)
        correct = rng.random(1000) > chance_wrong[drawn]
        fitted = posthoc.fit_abstention(scores[drawn], correct, risk=0.1)
        answered = ~fitted.abstains(scores)
        too_risky.append(answered.any() and chance_wrong[answered].mean() > 0.1)
        coverage.append(answered.mean())
    assert np.mean(too_risky) <= 0.05
    assert floor or np.mean(coverage) > 0.15  # It would be 0.5 with endless labels.


def test_it_says_how_many_labels_a_risk_takes():
    few = posthoc.fit_abstention(np.arange(58), np.ones(58))
    assert (few.threshold, few.labels_needed) == (None, 59)
    assert "59 labels" in few.reason and few.abstains([np.inf]).all()
    enough = posthoc.fit_abstention(np.arange(59), np.ones(59))
    assert (enough.threshold, enough.coverage, enough.reason) == (0, 1, None)
    assert posthoc.from_dict(enough.to_dict()) == enough


def test_a_risk_in_percent_is_refused():
    with pytest.raises(InputError, match=r"5% is 0\.05"):
        posthoc.fit_abstention([0.5], [True], risk=5)
