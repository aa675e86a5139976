import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from agls_jax import InputError, posthoc
from agls_jax.posthoc import foreign


def test_similarity_is_the_mean_cosine_to_the_five_nearest():
    known, vectors = np.split(np.random.default_rng(0).normal(size=(50, 7)), [30])
    nearest = np.sort(cosine_similarity(vectors, known))[:, -5:]
    np.testing.assert_allclose(foreign.similarity(vectors, known), nearest.mean(axis=1), 1e-5)
    others = np.sort(cosine_similarity(known))[:, -6:-1]
    found = foreign.similarity(known, known, leave_one_out=True)
    np.testing.assert_allclose(found, others.mean(axis=1), 1e-5)


def test_a_p_value_counts_the_example_itself_and_ties():
    found = foreign.p_values(np.array([0, 2, 9]), np.array([3, 1, 2]))
    assert found.tolist() == [0.25, 0.75, 1]
    assert foreign.p_values(np.array([0.5]), np.zeros(0)).tolist() == [1]


def test_false_alarms_come_at_the_stated_rate_and_foreign_inputs_are_marked():
    rng, rates = np.random.default_rng(0), []
    centres = rng.normal(size=(4, 40))
    for _ in range(60):
        known, new = np.split(centres[np.arange(299) % 4] + rng.normal(size=(299, 40)), [99])
        found = posthoc.foreign_inputs(np.concatenate([new, -known[:20]]), known, rate=0.05)
        assert 0.04 < found.rate <= 0.05 and found.foreign[200:].mean() > 0.8
        rates.append(found.foreign[:200].mean() - found.rate)
    assert np.mean(rates) == pytest.approx(0, abs=0.01)


def test_few_labels_state_the_rate_that_they_resolve():
    known = np.random.default_rng(0).normal(size=(9, 30))
    assert posthoc.foreign_inputs(known, known).rate == 0.1
    with pytest.raises(InputError, match="two or more vectors of 7 features"):
        posthoc.foreign_inputs(known[:, :7], known)


def test_the_mahalanobis_distance_sees_a_step_where_the_known_hardly_vary():
    known = np.random.default_rng(0).normal(size=(4000, 2)) * [2, 0.5]
    found = foreign.mahalanobis(known)(np.array([[2, 0], [0, 2]]))
    np.testing.assert_allclose(found, [1, 4], rtol=0.08)
