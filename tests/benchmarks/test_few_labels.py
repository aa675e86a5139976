import numpy as np

from benchmarks import few_labels
from tests import tiny


def test_a_draw_keeps_labels_pile_and_scored_rows_apart(tmp_path):
    features, labels = tiny.vectors(250)
    source = tiny.write_vectors(tmp_path / "d.npz", train_features=features, train_labels=labels)
    np.save(tmp_path / "foreign.npy", np.ones((7, 24)))
    arrays = few_labels.draw(source, 50, seed=0, tune=50, skew=16, foreign=tmp_path / "foreign.npy")
    assert np.bincount(arrays["train_labels"]).tolist() == [10] * 5
    np.testing.assert_array_equal(arrays["test_features"], features[200:])
    in_pile = np.isin(features[:, 0], arrays["unlabeled_features"][:, 0])
    assert sorted(np.bincount(labels[in_pile])) == [2, 4, 8, 15, 30]
    assert len(arrays["unlabeled_features"]) == in_pile.sum() + 7
    assert not np.isin(features[in_pile, 0], arrays["train_features"][:, 0]).any()
    assert not in_pile[200:].any()
