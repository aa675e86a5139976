"""The temperature and the abstention rule of a finished run, on made-up outputs."""

import types

import numpy as np
import pytest

from agls_jax import audit, load
from agls_jax.datasets.dataset import Split
from agls_jax.inference.prediction import interpret, score
from agls_jax.main import main
from agls_jax.networks.network import Outputs
from agls_jax.tasks import calibration
from agls_jax.tasks.calibration import Scored
from tests import tiny


def scored(examples, noise=1.0, sharpen=1.0, members=2, signal=3, seed=0):
    """With a noise under 1, the members agree more often than they are right."""
    rng = np.random.default_rng(seed)
    truth = signal * rng.normal(size=(examples, 5))
    labels = (truth + rng.gumbel(size=truth.shape)).argmax(-1)
    logits = sharpen * (truth + noise * rng.gumbel(size=(members, examples, 5)))
    return Scored(Outputs(logits), labels)


def fitted(part):
    """As members score the images that they have fitted."""
    return Scored(Outputs(np.eye(5)[np.stack([part.labels] * 2)]), part.labels)


def choose(train, **held_out):
    images = Split.from_arrays(tiny.examples(train.examples)[0], train.labels)
    run = types.SimpleNamespace(
        data=types.SimpleNamespace(train=images, unlabeled=True),
        independent=True,
        agreement_flaw=None,
        predict=lambda variables, split: train.outputs,
    )
    return calibration.choose_temperature(run, {}, held_out)


def test_the_train_labels_veto_a_temperature_that_would_do_harm():
    train, unlabeled, test = (scored(2000, 0.2, signal=1, seed=seed) for seed in range(3))
    chosen, tried = choose(train, unlabeled=unlabeled)
    assert score(*test)["ece"] < 0.05 < 0.2 < score(*test, tried.unguarded)["ece"]
    assert (chosen.value, tried.value) == (1, 1) and "raise ECE on them" in tried.declined


def test_members_that_fit_their_train_set_may_be_made_less_sure():
    unlabeled = scored(2000, sharpen=4)
    chosen, _ = choose(fitted(unlabeled), unlabeled=unlabeled)
    assert chosen.method == "agreement" and chosen.value > 1


def test_an_unlabelled_set_unlike_the_test_images_gives_no_temperature():
    easy, test = scored(2000, sharpen=0.05, signal=20), scored(500, seed=1)._replace(labels=None)
    assert "of the test images" in choose(fitted(easy), unlabeled=easy, test=test)[1].declined
    assert choose(fitted(easy), unlabeled=easy)[1].declined is None


@pytest.mark.parametrize(("sharpen", "applied"), [(0.7, False), (10, True)])
def test_a_few_labels_must_clearly_favour_their_temperature(sharpen, applied):
    warnings = []
    log = types.SimpleNamespace(warn=warnings.append)
    assert bool(calibration.label_temperature(scored(25, sharpen=sharpen), log)) == applied
    assert ["may be chance" in text for text in warnings] == [True] * (not applied)


@pytest.mark.parametrize(
    ("examples", "confidence", "after"), [(48, 0.85, 0.98), (48, 0.99, None), (10, 0.85, None)]
)
def test_labels_that_are_all_met_only_lift_a_low_confidence(examples, confidence, after):
    warnings, logits = [], np.log(np.tile([confidence, 1 - confidence], (2, examples, 1)))
    held_out = calibration.Scored(calibration.Outputs(logits), np.zeros(examples, int))
    fitted = calibration.label_temperature(held_out, types.SimpleNamespace(warn=warnings.append))
    if after is None:
        assert fitted is None and "data.calibration_fraction" in warnings[0]
    else:
        lifted = interpret(held_out.outputs, fitted.value, None).confidence
        assert lifted == pytest.approx(after, abs=1e-4) and not warnings


@pytest.mark.parametrize("sharpen", [0.3, 1, 3])
def test_without_a_threshold_the_least_confident_are_flagged(sharpen):
    unlabeled, new = (scored(5000, sharpen=sharpen, seed=seed) for seed in range(2))
    rule = calibration.abstention_rule({"unlabeled": unlabeled}, 1.0, 0.1, members=2)
    flagged, disputed = interpret(new.outputs, 1.0, rule.cutoff).abstain, new.agreement < 1
    assert rule.threshold is None and flagged.mean() == pytest.approx(disputed.mean(), abs=0.02)
    assert (~new.correct[flagged]).mean() > 2 * (~new.correct[~flagged]).mean()


def test_one_member_has_a_cutoff_too():
    alone = scored(1000, noise=0, members=1)
    cutoff = calibration.abstention_rule({"test": alone}, 1.0, 0.1, members=1).cutoff
    flagged = interpret(alone.outputs, 1.0, cutoff).abstain
    assert flagged.mean() == pytest.approx(1 - alone.correct.mean(), abs=0.03)
    assert calibration.abstention_rule({}, 1.0, 0.1, members=1).cutoff == 0.9


def test_the_stored_model_flags_as_its_summary_says(finished):
    rule = finished.summary["abstention"]
    answers = load(finished.workdir).predict(tiny.examples(45, seed=1)[0])
    np.testing.assert_array_equal(answers.abstain, answers.confidence < rule["cutoff"])
    assert 0 < rule["test_coverage"] == pytest.approx(1 - answers.abstain.mean())


@pytest.mark.usefixtures("no_reports")
def test_an_audit_of_predictions_finds_the_runs_own_threshold(tmp_path):
    images, labels = tiny.examples(400)
    source = tiny.write_data(tmp_path / "data.npz", train_images=images, train_labels=labels)
    changes = {"task": "train", "data.calibration_fraction": 0.4, "calibration.risk": 0.1}
    summary = tiny.run(source, tmp_path / "run", changes)
    saved, new = tmp_path / "run/predictions", tmp_path / "new.npz"
    assert summary["temperature"]["method"] == "labels"

    np.save(tmp_path / "new.npy", tiny.examples(50, seed=5)[0])
    assert main(["predict", str(saved.parent), str(tmp_path / "new.npy"), f"--out={new}"]) == 0
    result = audit(new, reference=saved / "calibration.npz", risk=0.1)
    assert not result.warnings
    threshold = result.to_dict()["abstention"]["threshold"]
    assert threshold == pytest.approx(summary["abstention"]["threshold"])
