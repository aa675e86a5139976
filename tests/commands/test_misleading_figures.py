"""Inputs on which an audit could give a figure that misleads."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import agls_jax
from agls_jax import metrics, posthoc
from agls_jax.main import main
from agls_jax.posthoc import calibrators
from tests.auditing.samples import headlines
from tests.metrics.samples import ensemble

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_predict_writes(path, seed=0):
    """Under-confident members, and the probabilities after a temperature that mends them."""
    logits, labels = ensemble(seed, examples=1000, sharpen=0.3)
    probs = softmax(np.log(softmax(logits, -1).mean(0)) / 0.3, -1).astype(np.float32)
    arrays = {"logits": logits, "probabilities": probs, "confidence": probs.max(-1)}
    arrays |= {"predicted": probs.argmax(-1), "agreement": np.ones(1000), "labels": labels}
    np.savez(path, **arrays, abstain=np.zeros(1000, bool))
    return arrays


def test_predicts_file_is_audited_as_its_user_gets_it():
    saved = as_predict_writes("new.npz")
    result = agls_jax.audit("new.npz", risk=0.2).to_dict()
    correct = saved["predicted"] == saved["labels"]
    assert result["metrics"]["ece"] == pytest.approx(metrics.ece(saved["confidence"], correct))
    assert result["metrics"]["hard_agreement"] < 1 and result["input"]["members"] == 3
    answered = saved["confidence"] >= result["abstention"]["threshold"]
    assert 1 - correct[answered].mean() == pytest.approx(result["abstention"]["observed_risk"])
    assert agls_jax.audit("new.npz", scores_key="logits").metrics["ece"] > 0.2


def test_a_reference_of_logits_gets_the_predictions_temperature():
    _, seen = as_predict_writes("new.npz"), as_predict_writes("seen.npz", 1)
    raw = {"logits": seen["logits"], "labels": seen["labels"]}
    given, found = (agls_jax.audit("new.npz", reference=x, risk=0.2) for x in ("seen.npz", raw))
    assert found.metrics == given.metrics and not found.warnings
    assert found.to_dict()["abstention"] == pytest.approx(given.to_dict()["abstention"])


def test_a_confidence_head_gives_the_runs_figures():
    logits, labels = ensemble()
    confidence = np.random.default_rng(0).random(200)
    np.savez(
        "test.npz", logits=logits, labels=labels, confidence=confidence, class_names=[*"abcde"]
    )
    expected = metrics.evaluate(labels, logits=logits, confidence=confidence)
    assert agls_jax.audit("test.npz").metrics == pytest.approx(expected)


def test_a_fit_is_applied_on_the_scale_that_it_was_made_on(capsys):
    saved, seen = as_predict_writes("new.npz"), as_predict_writes("seen.npz", 1)
    np.savez("raw.npz", logits=seen["logits"], labels=seen["labels"])
    np.savez("probs.npz", probs=[seen["probabilities"]] * 3, labels=seen["labels"])
    for target, reference, temperature in [
        *(("new.npz", name, 1) for name in ("seen.npz", "raw.npz", "probs.npz")),
        ("raw.npz", "seen.npz", 0.3),
    ]:
        assert main(["calibrate", target, f"--reference={reference}", "--out=a.npz"]) == 0
        fit = json.loads(Path("a.calibrator.json").read_text())
        assert fit["parameters"]["temperature"] == pytest.approx(temperature, rel=0.2)
        again = ["--calibrator=a.calibrator.json", "--out=b.npz"]
        assert main(["calibrate", "new.npz", *again]) == 0
        assert np.load("b.npz")["probs"] == pytest.approx(saved["probabilities"], abs=0.1)
        assert main(["calibrate", "raw.npz", *again]) == 0
        assert ("may not hold" in capsys.readouterr().err) == (fit["fitted_on"] == "final")


@pytest.mark.parametrize("members", [ensemble()[0][[0, 0]], ensemble()[0] + 99 * np.eye(5)[1]])
def test_agreement_that_says_nothing_fails_the_gate(members):
    result = agls_jax.audit(members, require="estimated_accuracy>0.99")
    assert not result.passed and result.requirements[0]["value"] is None
    assert headlines(result.to_dict())["estimate"] == "Accuracy cannot be estimated."


def test_an_estimate_that_the_labels_refute_is_not_given():
    logits, labels = ensemble(examples=600, noise=0.05)
    result = agls_jax.audit(logits, labels, require="estimated_accuracy>0.9")
    assert "labels refute" in result.requirements[0]["reason"] and not result.passed
    assert "cannot be estimated" in headlines(result.to_dict())["estimate"]


def test_labelled_figures_say_when_many_labels_are_missing(capsys):
    logits, labels = ensemble(members=1, examples=1000)
    np.savez("a.npz", logits=logits, labels=np.where(logits[0].argmax(-1) == labels, labels, -1))
    assert main(["audit", "a.npz", "--require=accuracy.low>0.98"]) == 0
    out, errors = capsys.readouterr()
    assert "labels are missing" in out and "of 1,000 examples have a label" in errors
    assert main(["audit", "a.npz", "--require=labelled_share>95%"]) == 1
    labels[:3] = -1
    assert not agls_jax.audit(logits, labels).warnings


def test_recall_of_a_class_by_any_name():
    predicted, labels = [">50K", "Low pay", "Low pay", ">50K"], [">50K", ">50K", "Low pay", ">50K"]
    gates = ["recall.>50K>0.6", "Recall.Low pay >= 100%", "recall.low pay>0"]
    checks = agls_jax.audit(predicted, labels, require=gates).requirements
    assert [check["value"] for check in checks] == [pytest.approx(2 / 3), 1, None]
    assert "did you mean 'Low pay'" in checks[2]["reason"]


def test_isotonic_regression_between_subnormal_probabilities():
    reference = f"--reference={CASES / 'isotonic_reference.csv'}"
    new = str(CASES / "isotonic_new.csv")
    assert main(["calibrate", new, reference, "--method=isotonic", "--out=a.npy"]) == 0
    assert np.load("a.npy").sum(-1) == pytest.approx(1)
    assert main(["audit", new, reference]) == 0


@pytest.mark.parametrize("method", ["temperature", "isotonic"])
def test_one_failed_calibrator_stops_no_audit(method, monkeypatch):
    monkeypatch.setitem(calibrators._APPLIES, method, lambda _, scores: scores.probs * np.nan)
    result = agls_jax.audit(*ensemble(members=1, examples=1000, sharpen=3))
    trial = result.to_dict()["calibrators"]
    assert trial["recommended"] not in (method, "none") and f"'{method}' failed" in str(result)


def test_huge_scores_are_named_and_still_ranked(capsys):
    path = str(CASES / "huge_scores.csv")
    assert main(["calibrate", path, f"--reference={path}", "--out=a.npz"]) == 0
    errors = capsys.readouterr().err
    assert "scale is too large" in errors and "labels match" not in errors
    assert main(["calibrate", path, f"--reference={path}", "--method=isotonic", "--out=a.npz"]) == 0
    saved = np.load("a.npz")
    assert metrics.nll(saved["probs"], saved["labels"]) == pytest.approx(0.489, abs=5e-4)
    fitted = posthoc.from_dict(json.loads(Path("a.calibrator.json").read_text()))
    assert np.isfinite(fitted.apply(probs=[[0.0, 1.0], [0.5, 0.5]])).all()


def test_many_classes_give_the_most_confused_pairs():
    labels = np.arange(3000) % 30
    predicted = np.where((labels == 4) & (np.arange(3000) < 900), 17, labels)
    text = str(agls_jax.audit(predicted, labels))
    assert text.split("The most confused pairs")[1].splitlines()[2].split() == [
        "4",
        "17",
        "30",
        "30.0%",
    ]


def test_copies_of_rows_are_no_evidence_of_miscalibration():
    result = agls_jax.audit(CASES / "repeated_ids.csv").to_dict()
    assert headlines(result)["calibration"].startswith("No sign") and result["warnings"]


def test_class_names_on_the_command_line(capsys):
    np.savez("a.npz", probs=[[0.2, 0.8], [0.6, 0.4], [0.9, 0.1]], labels=[1, -1, 1])
    assert main(["audit", "a.npz", "--class-names=-1,1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["metrics"]["accuracy"] == pytest.approx(2 / 3)


def test_a_sound_reference_does_not_vouch_for_a_collapsed_or_copied_model():
    (logits, _), (seen, labels) = ensemble(examples=1000), ensemble(1, examples=1000)
    gate = {"reference_labels": labels, "require": "estimated_accuracy>0.99"}
    collapsed = agls_jax.audit(logits + 99 * np.eye(5)[0], reference=seen, **gate)
    copies = agls_jax.audit(logits.argmax(-1)[[0, 0]], reference=seen.argmax(-1)[:2], **gate)
    assert [each.requirements[0]["value"] for each in (collapsed, copies)] == [None, None]
