import json

import numpy as np
import pytest

from agls_jax import predictions
from agls_jax.auditing import posthoc_trials, sample
from agls_jax.auditing.analysis import Options, audit
from agls_jax.auditing.sample import Sample
from agls_jax.auditing.verdict import threshold_text
from agls_jax.errors import InputError
from agls_jax.metrics.outputs import from_classes
from tests.auditing.samples import headlines, sample_of
from tests.metrics.samples import ensemble


def run(target, reference=None, **options):
    result = audit(target, reference, Options(**options))
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    return result


@pytest.mark.parametrize(
    ("sharpen", "examples", "verdict", "calibrator"),
    [
        (2, 2000, "Over-confident by", "temperature"),
        (0.5, 2000, "Under-confident by", "temperature"),
        (1, 2000, "Well calibrated", "none"),
        (1, 160, "No sign of miscalibration, but too few", "none"),
    ],
)
def test_the_verdict_finds_a_known_fault(sharpen, examples, verdict, calibrator):
    result = run(sample_of(*ensemble(members=1, examples=examples, sharpen=sharpen)))
    assert headlines(result)["calibration"].startswith(verdict)
    assert result["calibrators"]["recommended"] == calibrator
    assert result["calibrators"]["temperature"] == pytest.approx(sharpen, rel=0.2)


def test_a_biased_class_needs_more_than_a_temperature():
    logits, labels = ensemble(members=1, examples=4000, classes=2)
    result = run(sample_of(logits + np.array([4, 0]), labels, class_names=["ant", "bee"]))
    assert result["calibrators"]["recommended"] == "platt"
    assert headlines(result)["class"] == "Class 'bee' lags behind."


def test_nothing_is_scored_where_it_was_fitted():
    trial = posthoc_trials.plan(sample_of(*ensemble()), None)
    for fit, check in trial.folds:
        assert not set(fit.rank) & set(check.rank)
    assert len(trial.labels) == 200


def test_the_targets_labels_reach_no_fit_when_there_is_a_reference():
    (logits, labels), reference = ensemble(0, examples=600), sample_of(*ensemble(1, examples=600))
    seen, blind = (run(sample_of(logits, y), reference, risk=0.2) for y in (labels, None))
    assert seen["calibrators"]["temperature"] == blind["calibrators"]["temperature"]
    assert seen["abstention"]["threshold"] == blind["abstention"]["threshold"] > 0
    assert [e["value"] for e in seen["estimates"]] == [e["value"] for e in blind["estimates"]]
    atc = next(row for row in seen["estimates"] if row["method"] == "atc")
    assert atc["error"] == pytest.approx(atc["value"] - seen["metrics"]["accuracy"])


def test_the_order_of_the_rows_changes_no_interval_and_no_fit():
    logits, labels = ensemble(sharpen=2)
    first, second = run(sample_of(logits, labels)), run(sample_of(logits[:, ::-1], labels[::-1]))
    assert first["verdict"] == second["verdict"]
    for name, interval in first["intervals"].items():
        assert second["intervals"][name] == pytest.approx(interval)
    assert first["calibrators"] == second["calibrators"]


def test_classes_alone_give_the_vote_and_say_what_is_left_out():
    votes = np.array([[0, 2, 1, 2], [0, 1, 1, 0], [1, 1, 1, 1]])
    result = run(Sample("classes", from_classes(votes, 5), np.array([0, 1, 2, 0]), "abc"))
    assert (result["metrics"]["accuracy"], result["metrics"]["hard_agreement"]) == (
        0.75,
        pytest.approx(5 / 12),
    )
    assert [row["accuracy"] for row in result["members"]] == [0.25, 0.75, 0.25]
    assert "no confidence" in result["reasons"]["ece"]
    assert set(result["left_out"]) == {
        "calibrators",
        "abstention",
        "conformal",
        "pnorm",
        "estimates",
    }


def test_the_table_by_class():
    result = run(sample_of(np.log([[0.8, 0.2], [0.6, 0.4], [0.3, 0.7], [0.9, 0.1]]), [0, 1, 1, -1]))
    first, second = result["classes"]
    assert (first["recall"], first["precision"], first["confidence"]) == (1, 0.5, 0.7)
    assert (second["examples"], second["recall"], second["mistaken_for"]) == (2, 0.5, "0")


def test_the_agreement_temperature_is_opt_in():
    target = sample_of(*ensemble(examples=1000, sharpen=0.3))
    assert run(target)["agreement_temperature"] is None
    result = run(target, agreement_temperature=True)
    assert result["agreement_temperature"]["ece"] < result["metrics"]["ece"] - 0.05


def test_unfit_references():
    target = sample_of(*ensemble())
    assert "not used" in run(target, target)["warnings"][0]
    for reference, message in [
        (sample_of(*ensemble(1, members=2)), "once for each member"),
        (sample_of(*ensemble(1, classes=4)), "5 classes"),
        (sample_of(ensemble(1)[0]), "--reference-labels"),
    ]:
        with pytest.raises(InputError, match=message):
            run(target, reference)


def test_too_many_examples_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "MAX_EXAMPLES", 199)
    np.save(tmp_path / "logits.npy", ensemble()[0])
    with pytest.raises(InputError, match="up to 199 examples"):
        Sample.of(predictions.read([tmp_path / "logits.npy"]))


def test_a_threshold_near_one_keeps_its_digits():
    assert list(map(threshold_text, [2 / 3, 0.99998712, 1.0])) == ["0.666", "0.9999871", "1"]
