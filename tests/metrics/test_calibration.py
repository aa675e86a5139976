import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from agls_jax import metrics
from tests.metrics.samples import marked


@pytest.mark.parametrize(
    ("text", "bins", "expected"),
    [(".92+ 1.0-", 10, 0.46), ("0+ .8+", 5, 0.6), (".5+ .75-", 2, 0.625)],
)
def test_bins_are_closed_above_and_hold_both_ends(text, bins, expected):
    assert metrics.ece(*marked(text), bins=bins) == pytest.approx(expected)


def test_a_confidence_a_hair_above_one_is_in_the_last_bin():
    assert metrics.mce(*marked(".92+ 1.0-"), bins=10) == pytest.approx(0.46)
    assert metrics.reliability(*marked(".95+ 1.0004+")).examples.tolist() == [2]


@pytest.mark.parametrize("metric", [metrics.ece, metrics.adaptive_ece])
def test_tied_confidences_share_a_bin(metric):
    assert metric(*marked(".7+ .7- .7- .7-")) == pytest.approx(0.45)


def test_equal_mass_bins():
    table = metrics.reliability(np.linspace(0, 1, 60) ** 3, np.ones(60), adaptive=True)
    assert table.examples.tolist() == [4] * 15


def test_overconfidence_ignores_modest_bins():
    assert metrics.overconfidence_error(*marked(".9+ .9- .3+ .3+")) == pytest.approx(0.18)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("levels", [7, 10**6])
def test_reliability_matches_scikit_learn(seed, levels):
    rng = np.random.default_rng(seed)
    confidence = rng.integers(levels + 1, size=300) / levels
    correct = rng.random(300) < confidence**2
    accuracy, mean = calibration_curve(correct, confidence, n_bins=15)
    table = metrics.reliability(confidence, correct)
    np.testing.assert_allclose([table.accuracy, table.confidence], [accuracy, mean], atol=1e-12)


def test_noise_floor_is_the_ece_of_a_calibrated_model():
    rng = np.random.default_rng(1)
    confidence = rng.uniform(0.3, 1, 160)
    errors = [metrics.ece(confidence, rng.random(160) < confidence) for _ in range(600)]
    floor = metrics.ece_noise_floor(confidence)
    assert floor.mean == pytest.approx(np.mean(errors), rel=0.05)
    assert floor.high == pytest.approx(np.quantile(errors, 0.95), rel=0.08)
