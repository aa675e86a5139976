import numpy as np
import pytest

from agls_jax import InputError, posthoc


def clusters(sizes, width=80):
    rng, kinds = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    return rng.normal(size=(len(sizes), width))[kinds] + 0.2 * rng.normal(
        size=(len(kinds), width)
    ), kinds


def test_the_first_labels_cover_every_cluster_from_the_largest():
    features, kinds = clusters([10, 50, 40, 20])
    assert kinds[posthoc.suggest_labels(features, 4)].tolist() == [1, 2, 3, 0]


def test_with_a_model_they_are_varied_close_calls():
    features, kinds = clusters([12, 12, 36, 36])
    doubt = np.select([kinds == 0, kinds == 1], [0.5, 0.4], 0.01)
    rows = posthoc.suggest_labels(features, 2, probs=np.stack([doubt, 1 - doubt], axis=1))
    assert set(kinds[rows]) == {0, 1}


@pytest.mark.parametrize(("count", "expected"), [(5, 5), (200, 70)])
def test_no_row_comes_twice_though_all_are_alike(count, expected):
    assert len(set(posthoc.suggest_labels(np.ones((70, 90)), count))) == expected


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="count must be at least 1"):
        posthoc.suggest_labels(np.eye(3), 0)
    with pytest.raises(InputError, match="probs has 2 examples"):
        posthoc.suggest_labels(np.eye(3), 1, probs=np.eye(2))
    with pytest.raises(InputError, match="finite"):
        posthoc.suggest_labels([[np.nan, 1]], 1)


def test_a_label_is_suspect_when_another_class_is_twice_as_likely():
    probs = [[0.6, 0.3, 0.1], [0.55, 0.35, 0.1], [0.1, 0.8, 0.1], [1, 0, 0]]
    found = posthoc.suspect_labels([1, 1, 1, -1], probs)
    assert found.flagged.tolist() == [True, False, False, False]
    assert found.suggested.tolist() == [0, 0, 1, 0]
    np.testing.assert_allclose(found.score, [0.7, 0.65, 0.2, np.nan])
