import numpy as np
import pytest

from benchmarks import check_coverage


def test_a_synthetic_pile_has_the_accuracy_that_was_asked_for():
    for accuracy in (0.5, 0.95, 1.0):
        assert check_coverage.synthetic("over-confident", accuracy, 200)[1].mean() == accuracy


def test_a_file_that_is_all_checked_is_known_exactly(tmp_path, capsys):
    confidence, correct = check_coverage.synthetic("calibrated", 0.8, 20)
    np.savez(tmp_path / "pile.npz", confidence=confidence, correct=correct)
    check_coverage.main([str(tmp_path / "pile.npz"), "--counts=10", "--draws=3"])
    assert "| pile | 20 | 0.800 | 10 |" in capsys.readouterr().out
    assert check_coverage.trials((confidence, correct), 20, range(2)) == (1, 0)
    assert check_coverage.random_widths(correct, 20)[1] == pytest.approx(0)
