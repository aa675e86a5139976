import numpy as np
from sklearn.metrics.pairwise import cosine_similarity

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
