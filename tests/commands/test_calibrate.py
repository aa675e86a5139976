import csv
import json
from pathlib import Path

import numpy as np
import pytest

from agls_jax import posthoc, predictions
from agls_jax.auditing.posthoc_methods import METHODS
from agls_jax.main import main
from tests.metrics.samples import ensemble

NAMES = np.array(["ant", "=bee", "cat, wild", "dög", "eel"])


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sets = {name: ensemble(seed, examples=600, sharpen=0.3) for seed, name in enumerate("tv")}
    for name, (logits, labels) in sets.items():
        np.savez(f"{name}.npz", logits=logits, labels=labels, class_names=NAMES)
    return sets


def calibrate(arguments):
    return main(["calibrate", *arguments.split()])


@pytest.mark.parametrize("method", [name for name in METHODS if name != "platt"])
def test_a_saved_fit_gives_the_same_results_later(method):
    assert calibrate(f"t.npz --reference=v.npz --method={method} --risk=0.2 --out=now.npz") == 0
    assert calibrate("t.npz --calibrator=now.calibrator.json --out=later") == 0
    np.testing.assert_equal(dict(np.load("now.npz")), dict(np.load("later/calibrated.npz")))


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".csv"])
def test_new_scores_can_be_audited(data, suffix, capsys):
    assert calibrate(f"t.npz --reference=v.npz --out=new{suffix}") == 0
    fitted = posthoc.fit_calibrator(data["v"][1], logits=data["v"][0])
    assert f"T = {fitted.temperature:.4f}" in capsys.readouterr().out
    found = predictions.read([f"new{suffix}"])
    np.testing.assert_allclose(found.scores[0], fitted.apply(logits=data["t"][0]), rtol=1e-6)
    if suffix != ".npy":
        assert (found.class_names, found.labels.tolist()) == (tuple(NAMES), data["t"][1].tolist())


def test_abstention_as_a_table():
    assert calibrate("t.npz --reference=v.npz --method=abstain --risk=0.2 --out=new.csv") == 0
    threshold = json.loads(Path("new.calibrator.json").read_text())["threshold"]
    with open("new.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {(float(r["confidence"]) < threshold, r["abstain"]) for r in rows} == {
        (True, "1"),
        (False, "0"),
    }


def test_classes_are_matched_by_name(data):
    logits, labels = data["v"]
    np.savez("r.npz", logits=logits[..., ::-1], labels=4 - labels, class_names=NAMES[::-1])
    for name in "vr":
        assert calibrate(f"t.npz --reference={name}.npz --method=isotonic --out={name}.npy") == 0
    np.testing.assert_allclose(np.load("v.npy"), np.load("r.npy"))


def test_agreement_needs_no_labels_and_may_decline(data, capsys):
    np.save("all.npy", data["t"][0])
    np.save("few.npy", data["t"][0][:, :100])
    assert calibrate("all.npy --method=agreement --out=new.npz") == 0
    assert "T = 0." in capsys.readouterr().out
    assert calibrate("few.npy --method=agreement --out=new.npz") == 0
    assert "declined, so T = 1: it needs 500" in capsys.readouterr().out


def test_a_fit_at_its_bound_warns(capsys):
    np.savez("wrong.npz", logits=[[4.0, 0.0]] * 4, labels=[0, 1, 1, 1])
    assert calibrate("wrong.npz --reference=wrong.npz --out=new.npz") == 0
    warnings = capsys.readouterr().err
    assert "at its bound of 100" in warnings and "flatter" in warnings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("t.npz --out=new.npz", "give --reference"),
        ("t.npz --reference=v.npz --method=temp --out=new.npz", "did you mean 'temperature'"),
        ("t.npz --reference=v.npz --out=./v.npz", "one of the inputs"),
        ("t.npz --reference=v.npz --out=new.xlsx", "must end in"),
        ("t.npz --calibrator=v.npz --out=new.npz", "not a saved calibrator"),
        ("t.npz --calibrator=newer.json --out=new.npz", "upgrade"),
        ("t.npz --calibrator=newer.json --method=vector --out=new.npz", "leave out"),
        ("classes.npz --reference=v.npz --out=new.npz", "no score for every class"),
    ],
)
def test_bad_arguments_write_nothing(data, arguments, message, capsys):
    Path("newer.json").write_text('{"format_version": 99, "kind": "calibrator"}')
    np.savez("classes.npz", predicted=data["t"][0].argmax(-1))
    assert calibrate(arguments) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().glob("new.*"))
