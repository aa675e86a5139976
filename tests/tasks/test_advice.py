from pathlib import Path

import pytest

from agls_jax import settings
from agls_jax.report import run_findings, terminal_summary
from agls_jax.runs.folder import RunFolder
from agls_jax.tasks import advice
from agls_jax.training import methods
from tests import tiny


@pytest.mark.parametrize(
    ("accuracies", "expected"),
    [
        ([0.64, 0.92, 0.95], True),
        ([0.64, 0.92, 1.0], False),
        ([0.02 * epoch for epoch in range(40)], True),
        ([min(0.05 * epoch, 0.96) for epoch in range(40)], False),
        ([], False),
    ],
)
def test_training_is_cut_short_while_it_still_improves(tmp_path, accuracies, expected):
    folder = RunFolder(tmp_path)
    for stage, values in (("pre-training", accuracies), ("other", [0.5])):
        for value in values:
            row = {"kind": "epoch", "stage": stage, "round": 0, "train_accuracy": value}
            folder.append_history(row)
    assert advice.cut_short(folder, "pre-training") == expected


@pytest.mark.usefixtures("no_reports")
def test_a_gain_after_short_pretraining_is_not_credited_to_agls(source, tmp_path):
    changes = {"train.epochs": 1, "agls.rounds": 1, "agls.epsilon": 0, "agls.max_epochs": 20}
    summary = tiny.run(
        source, tmp_path, changes | {"agls.min_epochs": 20, "agls.lr_drop_epochs": None}
    )
    assert summary["cut_short"] and summary["comparison"]["verdict"] == "helped"
    text = " ".join(terminal_summary.describe(summary, Path()).split())
    assert "pre-training was cut short" in text and "gain includes more training" in text
    assert "AGLS helped" not in text and next(run_findings.selection(summary))["tone"] == "plain"


@pytest.mark.usefixtures("no_reports")
def test_a_gain_from_other_train_images_is_not_credited_to_agls(source, tmp_path):
    earlier = tmp_path / "earlier"
    tiny.run(source, earlier, {"task": "train", "train.epochs": 1})
    images, labels = tiny.examples(200, seed=4)
    other = tiny.write_data(tmp_path / "other.npz", train_images=images, train_labels=labels)
    changes = {"agls.start_from": earlier / "model", "agls.rounds": 1, "agls.epsilon": 0}
    summary = tiny.run(other, tmp_path / "run", changes | {"agls.max_epochs": 8})
    assert summary["comparison"]["verdict"] == "helped" and "another train" in summary["verdict"]
    assert next(run_findings.selection(summary))["tone"] == "plain"
    assert not tiny.run(source, tmp_path / "same", changes)["other_train_set"]


def test_an_earlier_runs_folder_tells_whether_it_was_cut_short():
    older = Path(__file__).parents[1] / "stored/format1/exported"
    assert advice.returned_too_soon(RunFolder(older))
    assert not advice.returned_too_soon(RunFolder(older / "model"))


def test_nearly_uniform_targets_get_one_warning(finished):
    assert [row["epsilon"] > 0.9 for row in finished.summary["rounds"]] == [False, True] * 2
    assert sum("an epsilon of 0.93" in text for text in finished.summary["warnings"]) == 1
    for smoothing, warned in ((0.99, 1), (0.2, 0)):
        train = settings.resolve({"train.smoothing": smoothing}).train
        assert len([*advice.fixed_smoothing([methods.build("label_smoothing", train)])]) == warned


@pytest.mark.parametrize(
    ("preset", "changes", "side", "words"),
    [
        ("own_data", {}, 32, "32x32"),
        ("own_data", {}, 224, "SGD"),
        ("own_data", {"train.optimizer": "adam"}, 224, "a rate of 0.05"),
        ("own_data:pretrained", {}, 160, None),
    ],
)
def test_pretrained_weights_want_the_preset_for_them(preset, changes, side, words):
    found = list(advice.fine_tuning(settings.resolve(preset, changes), (side, side, 3)))
    assert len(found) == bool(words)
    assert all(words in text and "own_data:pretrained" in text for text in found)


@pytest.mark.parametrize(
    ("epsilons", "climbing"),
    [
        ([0.2, 0.21, 0.22, 0.23], True),
        ([0.2, 0.19, 0.2, 0.21, 0.22], True),
        ([0.2, 0.22, 0.24], False),
        ([0.2, 0.25, 0.24, 0.3], False),
        ([0.2, 0.2003, 0.2006, 0.2009], False),
        ([0.5, 0.3, 0.31, 0.32, 0.33], False),
    ],
)
def test_epsilon_climbs_only_if_it_rises_clearly_and_above_its_start(epsilons, climbing):
    assert advice.climbing(epsilons) == climbing
