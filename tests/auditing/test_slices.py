import numpy as np
import pandas as pd
import pytest

import agls_jax
from agls_jax.auditing import slices
from tests.auditing.samples import headlines

CAMERA = np.array([f"cam{i % 20}" for i in range(4000)])


def outputs(chance, seed=0):
    """Predictions of class 0 for examples of class 0, each right by this `chance`."""
    wrong = np.random.default_rng(seed).random(4000) > chance
    return {"predicted": wrong.astype(int), "confidence": np.full(4000, 0.9), "camera": CAMERA}


def audit(predictions, labels=(0,) * 4000, **options):
    return agls_jax.audit(predictions, labels, **options).to_dict()


def names(values):
    return [(value, len(rows)) for _, value, _, rows in slices.cut({"x": np.array(values, float)})]


def test_numbers_are_codes_if_few_and_else_quantiles():
    assert names([2, 10, 2, np.nan, 0.5]) == [("0.5", 1), ("2", 2), ("10", 1), (None, 1)]
    assert names(range(100)) == [(f"{i} to {i + 19}", 20) for i in range(0, 100, 20)]
    assert names([*range(30), *[99] * 270]) == [("0 to 29", 30), ("99", 270)]
    assert len({name for name, _ in names(1 + np.arange(100) * 1e-9)}) == 5
    assert names([np.nan] * 3) == [(None, 3)]


def test_too_many_values_are_refused():
    with pytest.raises(agls_jax.InputError, match="up to 10,000 values"):
        slices.cut({"id": np.arange(10_001).astype(str)})


def test_a_failing_camera_is_named_and_fails_its_gates():
    old, new = outputs(0.89), outputs(np.where(CAMERA == "cam7", 0.54, 0.91))
    result = audit(new, by="camera", require=["worst_slice_accuracy>0.7", "accuracy>0.85"])
    assert headlines(result)["slice"] == "Accuracy lags where camera is cam7."
    (row,) = (row for row in result["slices"] if row["lags"])
    assert row["examples"] == 200 and row["calibration_gap"] == pytest.approx(0.9 - row["accuracy"])
    assert [check["passed"] for check in result["requirements"]] == [False, True]

    gates = ["worst_slice_accuracy_change>-0.05", "accuracy_change.low>-0.02"]
    result = audit({"old": old, "new": new}, by="camera", compare=True, require=gates)
    assert headlines(result)["slice"] == "new is clearly worse where camera is cam7."
    (row,) = (row for row in result["slices"] if row["hurt"])
    low, high = row["accuracy_change_interval"]
    assert low < row["accuracy_change"] == result["requirements"][0]["value"] < high < -0.2
    assert [check["passed"] for check in result["requirements"]] == [False, True]


def test_chance_alone_rarely_names_one_of_many_slices():
    rng, sizes = np.random.default_rng(0), np.full(300, 40)
    draws = rng.binomial(sizes, 0.8, (100, 300))
    assert np.mean([slices.lagging(h, sizes, (h.sum(), 12_000)).any() for h in draws]) <= 0.05
    assert np.mean([slices.hurt(*rng.poisson(8, (2, 300))).any() for _ in range(100)]) <= 0.05


def test_small_slices_are_left_out_of_a_gate_and_it_says_so():
    by = {"site": np.where(np.arange(4000) < 29, "tiny", "big")}
    predictions = outputs(np.where(by["site"] == "tiny", 0, 0.9))
    (check,) = audit(predictions, by=by, require="worst_slice_accuracy>0.8")["requirements"]
    assert check["passed"] and "1 slice with under 30 labels" in check["note"]
    result = audit(predictions, require="worst_slice_accuracy>0")
    assert "--by" in result["requirements"][0]["reason"]
    assert "--by=camera" in result["verdict"][-1]["detail"]


def test_slices_without_labels_show_their_confidence():
    result = agls_jax.audit(outputs(0.9), by="camera")
    assert {row["accuracy"] for row in result.slices} == {None}
    assert result.slices[0]["mean_confidence"] == pytest.approx(0.9) and "cam19" in str(result)


def test_a_gate_says_which_slice_failed_and_which_codes_were_merged():
    site = np.arange(4000) % 100
    predictions, gate = outputs(np.where(site == 17, 0, 0.99)), "worst_slice_accuracy>0.5"
    (check,) = audit(predictions, by={"site": site}, require=gate)["requirements"]
    assert check["passed"] and "'site' was cut into ranges" in check["note"]
    for codes in (site.astype(str), pd.Series(site, dtype="category"), pd.Categorical(site)):
        (check,) = audit(predictions, by={"site": codes}, require=gate)["requirements"]
        assert not check["passed"] and check["note"] == "the worst is where site is 17"


def test_labels_that_are_missing_from_one_slice_are_named():
    predictions = outputs(np.where(CAMERA == "cam7", 0.7, 0.9))
    labels = np.where((CAMERA == "cam7") & (predictions["predicted"] == 1), -1, 0)
    result = audit(predictions, labels, by="camera", require="worst_slice_accuracy>0.8")
    assert result["missing_labels"] is None
    for text in (result["requirements"][0]["note"], result["warnings"][-1]):
        assert "missing where camera is cam7" in text


def test_neither_the_bulk_of_the_examples_nor_copies_of_rows_lag():
    assert not slices.lagging(
        np.array([297, 17_730]), np.array([300, 19_700]), (18_027, 20_000)
    ).any()
    counts = np.array([280, 360]), np.array([400, 400]), (640, 800)
    assert slices.lagging(*counts).any() and not slices.lagging(*counts, copies=20).any()


def test_numbers_that_are_spelt_apart_are_two_slices(tmp_path):
    rows = (
        f"0,{i % 2},{['1.1', '1.10', '1.2'][i % 3]},{[99.999, 1234.5][i % 2]}" for i in range(60)
    )
    (tmp_path / "a.csv").write_text("\n".join(["predicted,label,version,dose", *rows]))
    found = agls_jax.audit(tmp_path / "a.csv", by=["version", "dose"]).slices
    assert [row["value"] for row in found] == ["1.1", "1.10", "1.2", "99.999", "1234.5"]
