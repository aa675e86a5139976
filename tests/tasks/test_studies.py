import csv
import signal
from types import SimpleNamespace

import numpy as np
import pytest

from agls_jax import InputError, Stopped
from agls_jax.main import main
from agls_jax.progress import Row
from agls_jax.runs.folder import RunFolder
from agls_jax.tasks.studies import base, equality
from tests import tiny

GGDE = {"task": "ggde", "study.batch_sizes": (8, 16), "study.learning_rates": (0.1, 0.05)}
SMOOTHING = {
    "task": "smoothing",
    "study.seeds": 2,
    "study.epsilons": (0.1, 0.3),
    "study.repeats": 2,
}


def table(workdir):
    with (workdir / "table.csv").open() as file:
        return list(csv.DictReader(file))


def stop_at_row(index):
    def progress(event):
        if isinstance(event, Row) and event.index == index:
            signal.raise_signal(signal.SIGTERM)

    return progress


@pytest.mark.parametrize(("mean", "ours"), [(1, 7.1028e-6), (1.04, 0.113416), (2, 1.0)])
def test_only_our_test_of_equality_reads_the_mean(mean, ours):
    ratios = mean + np.linspace(-0.05, 0.05, 16)
    assert equality.p_values(ratios, 0.05) == pytest.approx((1.4206e-5, ours), rel=1e-4)


def test_equality_statistics_are_undefined_rather_than_wrong():
    row = equality.statistics(np.array([0.1, 0.2, 0.4]), np.array([0.05, 0.1, 0.2]))
    assert [row[key] for key in ("ratio", "r2", "tau")] == pytest.approx([2, 1, 1])
    assert row["p_0.1"] is None
    assert equality.statistics(np.array([0.1, 0.2]), np.zeros(2))["ratio"] is None


def test_the_interval_of_the_ratio_allows_for_the_test_set():
    errors, disagreements = 0.1 + np.linspace(-0.001, 0.001, 16), np.full(16, 0.1)
    row = equality.statistics(errors, disagreements, [0.1] * 16)
    assert row["p_0.025"] < 1e-6 and row["ratio_high"] == pytest.approx(1.196, abs=1e-3)
    assert equality.ratio_error(np.arange(50) < 3, np.arange(50) > 45) is None
    assert equality.statistics(errors, disagreements, [None] * 16)["ratio_high"] is None


def test_ggde_in_shards_equals_ggde_whole(source, tmp_path):
    whole = tiny.run(source, tmp_path / "whole", GGDE)
    assert len(table(tmp_path / "whole")) == 64 and len(whole["statistics"]) == 8
    assert len({row["stage"] for row in tiny.history(tmp_path / "whole")}) == 2
    assert len({pair["soft_error"] for pair in whole["table"]}) == 64

    shards = [str(tmp_path / f"shard{index}") for index in range(2)]
    for index, shard in enumerate(shards):
        tiny.run(source, shard, GGDE | {"study.num_shards": 2, "study.shard": index})
    assert main(["report", *shards[::-1], f"--out={tmp_path / 'merged'}"]) == 0
    merged = RunFolder(tmp_path / "merged").read_summary()
    for ours, expected in zip(merged["table"], whole["table"], strict=True):
        assert ours == pytest.approx(expected, abs=1e-4)
    assert (tmp_path / "merged/plots/soft_error_against_disagreement.png").exists()
    assert main(["report", shards[0], shards[0], f"--out={tmp_path / 'twice'}"]) == 2
    for taken in (shards[0], tmp_path / "whole"):
        assert main(["report", *shards, f"--out={taken}"]) == 2


def test_a_grid_marks_what_diverges_and_goes_on(source, tmp_path):
    changes = GGDE | {"study.learning_rates": (0.1, 1e30), "study.batch_sizes": (16,)}
    summary = tiny.run(source, tmp_path, changes)
    assert all(pair["diverged"] == (pair["learning_rate"] > 1) for pair in summary["table"])
    assert {row["pairs"] for row in summary["statistics"]} == {4}


@pytest.fixture(scope="module")
def smoothing(source, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("smoothing")
    return workdir, tiny.run(source, workdir, SMOOTHING)


def test_smoothing_runs_agls_itself_and_gives_the_controls_its_epochs(smoothing, finished):
    runs = smoothing[1]["records"][0]["runs"]
    assert runs["agls"]["rounds"] == finished.summary["rounds"]
    for name, epsilon in (("restarts", 0), ("fixed_epsilon", 0.1)):
        assert [row["epsilon"] for row in runs[name]["rounds"]] == [0, epsilon, 0, epsilon]
        for ours, theirs in zip(runs[name]["rounds"], runs["agls"]["rounds"], strict=True):
            assert ours["member_epochs"] == theirs["member_epochs"]


def test_smoothing_marks_its_oracles(smoothing):
    workdir, summary = smoothing
    rows = {row["method"]: row for row in summary["table"]}
    assert [row["method"] for row in table(workdir) if row["oracle"] == "True"] == [
        "opt_ls",
        "best_agls",
    ]
    assert rows["best_agls"]["accuracy"] >= rows["agls"]["accuracy"]
    tuned = [
        np.reshape([trial["accuracy"] for trial in seed["opt_ls"]], (2, 2)).mean(1).max()
        for seed in summary["records"]
    ]
    assert rows["opt_ls"]["accuracy"] == pytest.approx(np.mean(tuned))
    assert rows["opt_ls"]["accuracy_spread"] == pytest.approx(np.std(tuned, ddof=1))
    assert len({trial["ecce"] for trial in summary["records"][0]["opt_ls"]}) == 4
    assert "oracle" in (workdir / "report.html").read_text()


@pytest.mark.usefixtures("no_reports")
def test_a_study_resumes_in_any_of_its_stages(smoothing, source, tmp_path):
    workdir, summary = smoothing
    stages = [row["stage"] for row in tiny.history(workdir)]
    for stage in ("seed 0 restarts", "seed 0 opt_ls 0", "seed 1 pre-training"):
        with pytest.raises(Stopped):
            tiny.run(source, tmp_path, SMOOTHING, stop_at_row(stages.index(stage) + 1))
    assert tiny.run(source, tmp_path, SMOOTHING) == summary
    assert tiny.history(tmp_path) == tiny.history(workdir)


def test_too_many_shards_are_refused(source, tmp_path):
    with pytest.raises(InputError, match="2 parts, too few"):
        tiny.run(source, tmp_path, SMOOTHING | {"study.num_shards": 3})


def test_refinement_trains_every_method_and_confidnet_changes_no_prediction(source, tmp_path):
    changes = {"task": "refinement", "study.seeds": 2, "train.confidnet_epochs": 2}
    summary = tiny.run(source, tmp_path, changes | {"train.confidnet_tune_epochs": 1}, module=None)
    rows = {row["method"]: row for row in summary["table"]}
    assert len(table(tmp_path)) == len({row["ece"] for row in rows.values()}) == 6
    for name in ("accuracy", "brier"):
        assert rows["confidnet"][name] == pytest.approx(rows["cross_entropy"][name], abs=1e-6)
    assert len(tiny.history(tmp_path)[0]["member_loss"]) == 10
    assert (tmp_path / "plots/ece_against_auroc.png").exists()


def test_stacks_are_sized_by_all_variables_as_stored_checkpoints_expect(monkeypatch):
    # tiny.Net has 869 parameters and 24 batch statistics.
    run = SimpleNamespace(trainer=SimpleNamespace(classifier=tiny.classifier(tiny.Net())))
    for values, sizes in ((893, [4]), (892, [2, 2])):
        monkeypatch.setattr(base, "STACK_BYTES", 4 * 4 * values)
        assert list(map(len, base.in_stacks(run, range(4), members=1))) == sizes
