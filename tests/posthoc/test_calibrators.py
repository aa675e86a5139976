import json

import numpy as np
import pytest
from scipy import special
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from agls_jax import posthoc
from agls_jax.errors import InputError
from agls_jax.metrics import evaluate
from agls_jax.posthoc import fit_calibrator, scaling
from agls_jax.posthoc.calibrators import METHODS
from tests.metrics.samples import ensemble, probabilities


@pytest.mark.parametrize("row", [[4, 0], [4, 0, -np.inf]])
def test_worked_temperature(row):
    fitted = fit_calibrator([0, 0, 0, 1], logits=[row] * 4)
    assert fitted.temperature == pytest.approx(3.641, abs=1e-3)
    np.testing.assert_allclose(fitted.apply(logits=[row])[0], [0.75, 0.25, 0][: len(row)])
    assert not fitted.warnings


@pytest.mark.parametrize(("labels", "bound"), [([0, 1, 1, 1], 100), ([0, 0, 0, 0], 0.01)])
def test_a_temperature_at_its_bound_warns(labels, bound):
    fitted = fit_calibrator(labels, logits=[[4, 0]] * 4)
    assert fitted.temperature == bound
    assert "at its bound" in fitted.warnings[0]


def test_an_ensembles_logits_are_the_log_of_its_mean():
    probs, labels = probabilities(sharpen=3)
    expected = fit_calibrator(labels, logits=np.log(probs.mean(0))).temperature
    assert fit_calibrator(labels, probs=probs).temperature == pytest.approx(expected)


def test_rounded_zeros_are_lifted_when_a_label_falls_on_one():
    probs, labels = probabilities(members=1, sharpen=3, examples=2000)
    fitted = fit_calibrator(labels, probs=probs.round(3))
    assert "zeros are read as 0.0005" in fitted.warnings[0]
    assert evaluate(labels, probs=fitted.apply(probs=probs.round(3)))["ece"] < 0.06


@pytest.mark.parametrize("method", METHODS)
def test_every_method_repairs_overconfidence_on_new_data(method):
    options = {"members": 1, "examples": 3000, "sharpen": 3, "classes": 3 - (method == "platt")}
    (fit_logits, fit_labels), (logits, labels) = ensemble(0, **options), ensemble(1, **options)
    fitted = fit_calibrator(fit_labels, logits=fit_logits, method=method)
    again = posthoc.from_dict(json.loads(json.dumps(fitted.to_dict(), allow_nan=False)))
    assert again == fitted and not fitted.warnings
    probs = again.apply(logits=logits)
    np.testing.assert_allclose(probs.sum(-1), 1)
    assert evaluate(labels, probs=probs)["ece"] < evaluate(labels, logits=logits)["ece"] / 3


@pytest.mark.parametrize(("method", "classes"), [("platt", 2), ("matrix", 3)])
def test_affine_fits_match_logistic_regression(method, classes):
    logits, labels = ensemble(members=1, examples=3000, classes=classes, sharpen=2)
    logs = special.log_softmax(logits[0] + np.arange(classes), axis=-1)
    features = np.diff(logs) if method == "platt" else logs
    expected = LogisticRegression(C=1e4, tol=1e-8).fit(features, labels).predict_proba(features)
    found = fit_calibrator(labels, logits=logs, method=method).apply(logits=logs)
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_isotonic_matches_scikit_learn_with_ties():
    probs, labels = probabilities(members=1, sharpen=2)
    seen, new = probs[0].round(2), probabilities(seed=1, members=1)[0][0]
    model = IsotonicRegression(out_of_bounds="clip")
    mapped = np.stack([model.fit(seen[:, k], labels == k).predict(new[:, k]) for k in range(5)], 1)
    found = fit_calibrator(labels, probs=seen, method="isotonic").apply(probs=new)
    np.testing.assert_allclose(found, mapped / mapped.sum(-1, keepdims=True), atol=1e-12)


def test_histogram_gives_each_bin_its_frequency():
    fitted = fit_calibrator([0, 0, 0, 1], probs=[[0.9, 0.1]] * 4, method="histogram")
    found = fitted.apply(probs=[[0.91, 0.09], [0.5, 0.5]])
    np.testing.assert_allclose(found, [[0.75, 0.25], [0.5, 0.5]])


def test_doubtful_fits_say_so(monkeypatch):
    monkeypatch.setattr(scaling, "_ITERATIONS", 1)
    logits, labels = ensemble()
    text = " ".join(fit_calibrator(labels % 4, logits=logits, method="matrix").warnings)
    assert "did not converge" in text and "overfit" in text and "1 of 5 classes" in text


def test_misuse_is_named():
    logits, labels = ensemble()
    with pytest.raises(InputError, match="did you mean 'isotonic'"):
        fit_calibrator(labels, logits=logits, method="isotone")
    with pytest.raises(InputError, match="two classes"):
        fit_calibrator(labels, logits=logits, method="platt")
    with pytest.raises(InputError, match="fitted on 5 classes"):
        fit_calibrator(labels, logits=logits).apply(logits=logits[..., :3])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade"),
        ({"format_version": None}, "not a saved calibrator"),
        ({"kind": "other"}, "does not know"),
        ({"method": "other"}, "damaged"),
        ({"parameters": {}}, "damaged"),
        ({"parameters": {"temperature": -1, "floor": -9}}, "damaged"),
        ({"parameters": {"temperature": np.inf, "floor": -9}}, "damaged"),
        ({"parameters": {"temperature": "hot", "floor": -9}}, "damaged"),
    ],
)
def test_damaged_or_newer_data_is_refused(change, message):
    logits, labels = ensemble()
    with pytest.raises(InputError, match=message):
        posthoc.from_dict(fit_calibrator(labels, logits=logits).to_dict() | change)
