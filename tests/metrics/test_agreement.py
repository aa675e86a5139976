import itertools

import numpy as np
import pytest

from agls_jax import metrics
from tests.metrics.samples import probabilities


def test_agreement_is_the_mean_over_distinct_pairs():
    probs, _ = probabilities(members=4)
    pairs = list(itertools.combinations(probs, 2))
    soft = np.mean([(a * b).sum(-1) for a, b in pairs])
    hard = np.mean([a.argmax(-1) == b.argmax(-1) for a, b in pairs])
    assert metrics.soft_agreement(probs) == pytest.approx(soft)
    assert metrics.hard_agreement(probs) == pytest.approx(hard)


def test_two_sure_members_that_differ():
    probs = [[[1, 0, 0]], [[0, 1, 0]]]
    assert metrics.soft_agreement(probs) == metrics.hard_agreement(probs) == 0
    assert metrics.self_agreement(probs) == 0.5


def test_one_member_has_no_pairs():
    assert metrics.soft_agreement([[0.5, 0.5]]) is metrics.hard_agreement([[0.5, 0.5]]) is None


def test_epsilon_makes_delta_the_true_class_target():
    epsilon = metrics.smoothing_epsilon(0.73, 10)
    assert 1 - epsilon + epsilon / 10 == pytest.approx(0.73)
    assert (metrics.smoothing_epsilon(0.01, 10), metrics.smoothing_epsilon(1.001, 10)) == (1, 0)


def test_jitted_values_match_numpy():
    import jax

    def figures(probs, labels):
        delta = metrics.soft_agreement(probs)
        return [
            delta,
            metrics.self_agreement(probs),
            metrics.hard_agreement(probs),
            metrics.ecce(probs, labels),
            metrics.smoothing_epsilon(delta, probs.shape[-1]),
        ]

    probs, labels = probabilities()
    labels[:20] = -1
    np.testing.assert_allclose(jax.jit(figures)(probs, labels), figures(probs, labels), rtol=1e-5)


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_agreement_stays_inside_its_bounds(classes):
    probs = np.random.default_rng(0).dirichlet(np.full(classes, 1.5 / classes), 20_000)
    s, agreement, right = probs[:, 0], (probs**2).sum(-1), probs.argmax(-1) == 0
    for correct, rows in [(True, right), (False, ~right), (None, slice(None))]:
        lower, upper = metrics.agreement_bounds(s[rows], classes, correct=correct)
        assert -1e-12 < (agreement[rows] - lower).min() < 0.01
        assert -1e-12 < (upper - agreement[rows]).min() < 0.01


def test_bounds_are_nan_where_the_outcome_cannot_be():
    assert np.isnan(metrics.agreement_bounds(0.05, 10, correct=True)).all()
    assert np.isnan(metrics.agreement_bounds(0.6, 10, correct=False)).all()
