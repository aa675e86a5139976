import numpy as np
import pytest

from benchmarks import labelling
from tests import tiny


@pytest.mark.usefixtures("no_reports")
def test_it_scores_the_flagged_rows_against_the_true_labels(tmp_path):
    features, labels = tiny.vectors(60, noise=0.3)
    source = tiny.write_vectors(tmp_path / "d.npz", train_features=features, train_labels=labels)
    np.savez(tmp_path / "noisy.npz", crowd=(labels + (np.arange(60) < 3)) % tiny.CLASSES)
    flags = [f"--noisy={tmp_path / 'noisy.npz'}", "--draws=1"]
    found = labelling.main(["suspects", str(source), *flags])
    assert found == {"crowd: share wrong": 0.05, "crowd: precision": 1, "crowd: F1": 1}
