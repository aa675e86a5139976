import numpy as np
import pytest

from agls_jax.datasets import folds
from agls_jax.datasets.dataset import Split


def split(labels, copies=()):
    vectors = np.arange(len(labels), dtype=np.float32)[:, None]
    for row, original in copies:
        vectors[row] = original
    return Split.from_arrays(vectors, np.array(labels))


@pytest.mark.parametrize("seed", range(5))
def test_folds_and_each_class_within_them_differ_by_one_example_at_most(seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(6), rng.integers(2, 30, 6)))
    table = np.zeros((6, 7), int)
    np.add.at(table, (labels, folds.deal(split(labels), 7, seed)), 1)
    assert np.ptp(table, axis=1).max() <= 1 and np.ptp(table.sum(axis=0)) <= 1


def test_the_seed_alone_decides():
    train = split([0, 1] * 20)
    first, again, other = (folds.deal(train, 4, seed).tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_copies_stay_in_one_fold_whatever_their_labels():
    dealt = folds.deal(split([0, 1] * 10, copies=[(4, 0), (8, 0), (11, 2)]), 5, 0)
    assert dealt[0] == dealt[4] == dealt[8] and dealt[2] == dealt[11]


def test_a_class_of_one_distinct_example_is_in_no_fold():
    train = split([0, 0, 0, 0, 0, 1, 2, 2, 3, 3], copies=[(7, 6)])
    assert np.flatnonzero(folds.deal(train, 3, 0) == folds.NO_FOLD).tolist() == [5, 6, 7]
    alone, few = folds.small_classes(train, "abcd")
    assert "'b', 'c'" in alone.replace(" and", ",") and "'d' (2)" in few and "'a'" not in few
