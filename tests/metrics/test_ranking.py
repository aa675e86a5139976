import numpy as np
import pytest
from sklearn import metrics as sk

from agls_jax import metrics
from tests.metrics.samples import marked


def test_worked_example_with_ties():
    data = marked(".9+ .8+ .8- .8+ .6- .5+")
    expected = {
        "aurc": 0.228704,
        "eaurc": 0.228704 - 0.088889,
        "augrc": 0.138889,
        "auroc": 0.625,
        "aupr_success": 0.791667,
        "aupr_error": 0.45,
    }
    found = {name: getattr(metrics, name)(*data) for name in expected}
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("text", [".9+ .9-", ".9- .9+"])
def test_the_order_of_ties_does_not_matter(text):
    assert metrics.aurc(*marked(text)) == 0.5


def test_fpr95():
    assert metrics.fpr95(*marked(".9+ .8+ .7+ .6+ .65- .5-")) == 0.5


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("levels", [2, 5, 10**6])
def test_matches_scikit_learn(seed, levels):
    rng = np.random.default_rng(seed)
    score = rng.integers(levels, size=120) / levels
    correct = rng.random(120) < 0.3 + score / 2
    fpr, tpr, _ = sk.roc_curve(correct, score, drop_intermediate=False)
    assert metrics.auroc(score, correct) == pytest.approx(sk.roc_auc_score(correct, score))
    assert metrics.fpr95(score, correct) == pytest.approx(fpr[tpr >= 0.95].min())
    success = sk.average_precision_score(correct, score)
    assert metrics.aupr_success(score, correct) == pytest.approx(success)
    error = sk.average_precision_score(~correct, -score)
    assert metrics.aupr_error(score, correct) == pytest.approx(error)


def test_soft_risk_is_one_minus_the_true_probability():
    risks = metrics.risk_coverage([3, 1, 2], [0.9, 0.2, 0.7])
    np.testing.assert_allclose(risks, [0.1, 0.2, 0.4])


def test_refinement_gap_is_confidence_less_the_detectors_mean_accuracy():
    rng = np.random.default_rng(0)
    confidence = np.sort(rng.random(400))[::-1]
    correct = rng.random(400) < confidence**0.5
    detector = [np.mean((np.arange(400) < accepted) == correct) for accepted in range(401)]
    result = metrics.refinement_gap(confidence, correct)
    assert result.gap == pytest.approx(confidence.mean() - np.trapezoid(detector, dx=1 / 400))
    terms = result.alpha * confidence.mean() - result.beta * metrics.auroc(confidence, correct)
    assert result.gap == pytest.approx(terms - result.gamma)
