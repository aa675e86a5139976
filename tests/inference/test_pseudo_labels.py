import math

import numpy as np
import pytest
from scipy import special

from agls_jax.inference import pseudo_labels


@pytest.mark.parametrize("share", [0.25, 0.5, 1.0])
def test_each_class_gives_its_surest_share_of_the_agreed_and_eligible(share):
    rng = np.random.default_rng(0)
    logits = (2 * rng.normal(size=(90, 4)) + rng.normal(size=(3, 90, 4))).astype(np.float32)
    logits[..., 0] += 2  # So skewed that nothing is aligned.
    eligible, predicted = rng.random(90) < 0.8, logits.argmax(axis=-1)
    sureness = special.logit(special.softmax(np.float64(logits), -1).max(axis=-1)).mean(axis=0)
    expected = np.full(90, -1)
    for label in range(4):
        rows = np.flatnonzero(eligible & (predicted == label).all(axis=0))
        expected[rows[np.argsort(-sureness[rows])][: math.ceil(share * len(rows))]] = label
    np.testing.assert_array_equal(pseudo_labels.select(logits, eligible, share), expected)


def test_probabilities_that_round_to_one_are_still_ranked():
    logits = np.float32([[[40, 0], [90, 0], [50, 0], [60, 0]]])
    assert pseudo_labels.select(logits, np.ones(4, bool), 0.5).tolist() == [-1, 0, -1, 0]


@pytest.mark.parametrize(("sizes", "shifted"), [((59, 49, 39), True), ((99, 49, 9), False)])
def test_only_nearly_equal_classes_are_aligned(sizes, shifted):
    logits = np.eye(3, dtype=np.float32)[np.repeat([0, 1, 2, 0], [*sizes, 500])][None].repeat(2, 0)
    change = pseudo_labels.align(logits, np.arange(logits.shape[1]) < sum(sizes)) - logits
    ratios = np.array([1, 60 / 50, 60 / 40]) if shifted else np.ones(3)
    np.testing.assert_allclose(np.exp(change - change[..., :1])[1, 7], ratios, 1e-5)
