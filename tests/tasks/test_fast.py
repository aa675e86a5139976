"""The preset `fast` under each task, with a tiny network."""

import json
import types

import chex
import numpy as np
import pytest

import agls_jax
from agls_jax import InputError, settings, tasks
from agls_jax.main import main
from agls_jax.progress import silent
from agls_jax.runs.folder import RunFolder
from agls_jax.tasks import loading, runner, setup
from tests import tiny
from tests.runs.test_resume import EVERY_EPOCH, Killed, at_step, kill

pytestmark = pytest.mark.usefixtures("no_reports")
TINY = {"model.widths": (8,), "data.train_size": 256, "data.calibration_fraction": 0.25}
EPOCHS, BATCH = 50, 32  # By the rule, for that many images.
SHORT = {"train.epochs": 2, "agls.rounds": 1, "data.unlabeled_size": 40}


def examples(count, seed=0):
    """Classes differ in brightness, which shifts and flips leave alone."""
    images, labels = tiny.examples(count, seed)
    return (images // 2 + 16 * labels[:, None, None, None]).astype(np.uint8), labels


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    (train, labels), (test, _) = examples(400), examples(45, seed=1)
    path = tmp_path_factory.mktemp("data") / "large.npz"
    return tiny.write_data(path, train_images=train, train_labels=labels, test_images=test)


def config(source, changes=None):
    return settings.resolve("fast", TINY | {"data.source": source} | (changes or {}))


def run(source, workdir, changes=None, progress=silent):
    return runner.run(config(source, changes), workdir, progress)


def prepare(source, changes=None):
    given = config(source, changes)
    return setup.prepare(tasks.lookup(given)(given), loading.load_dataset(given, silent))


@pytest.fixture(scope="module")
def trained(source, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("fast")
    return types.SimpleNamespace(workdir=workdir, summary=run(source, workdir))


def test_a_run_trains_for_the_sized_epochs_and_records_them(trained):
    assert [row["epoch"] for row in tiny.history(trained.workdir)] == [*range(1, EPOCHS + 1)]
    record = json.loads((trained.workdir / "config.json").read_text())
    train = record["config"]["train"]
    assert (train["epochs"], train["batch_size"]) == (EPOCHS, BATCH)
    assert record["config"]["agls"]["max_epochs"] == EPOCHS // 2
    assert f"batch {BATCH}" in json.dumps(record["placement"])


def test_the_stored_model_has_its_temperature_and_predicts_as_the_run_did(trained):
    temperature = trained.summary["temperature"]
    assert temperature["method"] == "labels" and temperature["value"] != 1
    images, labels = examples(45, seed=1)
    answers = agls_jax.load(trained.workdir).predict(images)
    saved = RunFolder(trained.workdir).read_predictions("test")["logits"]
    mean = (np.exp(saved) / np.exp(saved).sum(-1, keepdims=True)).mean(0)
    expected = mean ** (1 / temperature["value"])
    expected /= expected.sum(-1, keepdims=True)
    np.testing.assert_allclose(answers.probabilities, expected, atol=1e-4)
    assert (expected.argmax(-1) == labels).mean() > 0.4


def test_every_member_keeps_the_whitening_of_the_train_images(source, trained):
    filters = prepare(source).pretrained["whitening"]["filters"]
    assert not np.allclose(filters, np.eye(4), atol=0.1)
    np.testing.assert_array_equal(
        tiny.weights(trained.workdir)["whitening"]["filters"], [filters] * 2
    )


def test_constant_images_get_finite_filters(tmp_path):
    images, labels = np.full((400, *tiny.SHAPE), 7, np.uint8), tiny.examples(400)[1]
    path = tiny.write_data(tmp_path / "grey.npz", train_images=images, train_labels=labels)
    assert np.isfinite(prepare(path).pretrained["whitening"]["filters"]).all()


@pytest.mark.parametrize(
    ("changes", "mirror"),
    [
        ({}, True),
        ({"data.flip": False}, False),
        ({"data.augment": False}, False),
        ({"model.name": "convnet", "model.widths": ()}, False),
    ],
)
def test_only_a_fast_network_that_learns_from_flips_averages_over_them(source, changes, mirror):
    assert prepare(source, changes).classifier.architecture.mirror == mirror


def test_automatic_widths_reach_the_network_and_the_record(source):
    prepared = prepare(source, {"model.widths": ()})
    assert prepared.classifier.architecture.widths == prepared.task.config.model.widths != ()


def test_a_warm_up_must_fit_the_sized_epochs(source):
    with pytest.raises(InputError, match=f"longer than the train.epochs={EPOCHS}"):
        prepare(source, {"train.warmup_epochs": EPOCHS + 1})


def test_the_same_command_resumes_a_killed_run(source, trained, tmp_path):
    with pytest.raises(Killed):
        run(source, tmp_path, EVERY_EPOCH, at_step(20, kill))
    events = []
    assert run(source, tmp_path, progress=events.append) == trained.summary
    assert any("resumed" in getattr(event, "text", "") for event in events)
    assert tiny.history(tmp_path) == tiny.history(trained.workdir)
    chex.assert_trees_all_equal(tiny.weights(tmp_path), tiny.weights(trained.workdir))


def test_the_smoothing_of_pretraining_caps_that_of_round_1(source, tmp_path):
    changes = SHORT | {"task": "agls", "agls.rounds": 3, "train.smoothing": 0.15}
    rounds = run(source, tmp_path / "soft", changes)["rounds"]
    assert [row["epsilon"] for row in rounds[:3]] == [0.15, 0.15, 0]
    assert 1 - rounds[0]["soft_agreement"] > 0.15 and rounds[3]["epsilon"] > 0.15
    assert [row["epochs"] for row in rounds] == [2, 1, 1, 1]
    fixed = run(source, tmp_path / "fixed", changes | {"agls.rounds": 1, "agls.epsilon": 0.5})
    assert fixed["rounds"][1]["epsilon"] == 0.5


def test_so_does_the_smoothing_of_an_earlier_run(source, trained, tmp_path):
    changes = SHORT | {"task": "agls", "agls.start_from": trained.workdir, "train.smoothing": 0.01}
    smoothing = config(source).train.smoothing
    assert [row["epsilon"] for row in run(source, tmp_path, changes)["rounds"]] == [smoothing] * 2
    with pytest.raises(InputError, match=r"model\.widths: \(8,\) there, \(4,\) here"):
        prepare(source, changes | {"model.widths": (4,)})


@pytest.mark.parametrize(
    ("task", "changes", "rows"),
    [
        ("ggde", {"batch_sizes": BATCH, "learning_rates": 0.01, "weight_decays": 0.1}, 8),
        ("smoothing", {"epsilons": 0.1, "controls": False}, 5),
        ("refinement", {"methods": "cross_entropy,confidnet"}, 3),
    ],
)
def test_each_study_runs(source, tmp_path, task, changes, rows):
    study = {f"study.{key}": value for key, value in changes.items()} | {"study.seeds": 1}
    summary = run(source, tmp_path, SHORT | study | {"task": task, "train.confidnet_epochs": 1})
    assert len(summary["table"]) == rows
    assert not any(record.get("diverged") for record in summary["records"])


def test_check_counts_the_sized_epochs(source, capsys, monkeypatch):
    monkeypatch.setattr("agls_jax.tasks.cost._TIMED_SECONDS", 0)
    flags = [f"--config.{key}={value}" for key, value in (TINY | {"data.source": source}).items()]
    assert main(["check", "--config=fast", *flags]) == 0
    assert f"at most {2 * EPOCHS} member-epochs" in capsys.readouterr().out
