import html
import shutil
from pathlib import Path

import numpy as np
import pytest

from agls_jax.main import main
from agls_jax.metrics import evaluate
from agls_jax.report import drawing, run_findings, write_run_report
from agls_jax.report.runs import run_page
from agls_jax.report.saved_run import SavedRun
from agls_jax.report.text import format_page
from agls_jax.runs.folder import RunFolder
from agls_jax.runs.record import RunRecord
from tests.metrics.samples import ensemble


def write_history(folder, rounds, figures):
    for t in range(rounds + 1):
        for epoch in (1, 2):
            curves = {"member_loss": [1 / epoch, None, 2], "member_train_accuracy": [0.5, 1, 1]}
            stage = "AGLS" if t else "pre-training"
            folder.append_history({"kind": "epoch", "stage": stage, "round": t} | curves)
        if rounds:
            row = {"kind": "round", "stage": "AGLS", "round": t, "epochs": 2, **figures}
            folder.append_history(row | {"epsilon": 0.2 * (t % 2), "accuracy": 0.5 + t / 10})


def make_run(path, rounds=2, part="test", seed=0, **extra):
    folder, (logits, labels) = RunFolder(path), ensemble(seed, sharpen=2)
    config = {
        "task": "agls" if rounds else "train",
        "seed": seed,
        "ensemble": {"size": 3},
        "data": {"transductive": False},
    }
    folder.write_record(RunRecord(config, {"test": str(seed)}, versions={}))
    figures = evaluate(labels, logits=logits)
    write_history(folder, rounds, figures)
    scored = figures if part == "test" else None
    summary = {
        "task": config["task"],
        "class_names": ["<b>x", "b", "c", "d", "e"],
        "baseline": scored,
        "calibrated": scored,
        "temperature": {"value": 1.0, "method": None},
        "abstention": {"risk": 0.1, "threshold": None, "declined": "there is no calibration set"},
        "warnings": ["Epsilon climbed."],
    }
    if rounds:
        summary |= {"selected": {"round": 1} | (scored or {}), "verdict": "AGLS helped."}
    folder.write_summary(summary)
    if part:
        known = labels if part == "test" else None
        folder.write_predictions(part, logits=logits, labels=known, **extra)
    return folder


def text_of(path):
    return html.unescape(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(("members", "words"), [(1, "never abstains"), (2, "members disagree")])
def test_without_a_threshold_only_an_ensemble_abstains(members, words):
    rule = {"risk": 0.1, "threshold": None, "declined": "no labels", "members": members}
    assert words in next(run_findings.abstention({"abstention": rule}))["detail"]


def test_a_page_is_made_from_the_saved_files_alone(tmp_path):
    folder = make_run(tmp_path / "run")
    assert write_run_report(folder.path) == folder.report
    page = text_of(folder.report)
    order = ["Mean confidence", "Epsilon climbed", "Over-confident", "<img", "AGLS helped"]
    assert sorted(order, key=page.index) == order
    assert "an oracle that picks by test labels, is round 2" in page
    assert "<b>" not in folder.report.read_text(encoding="utf-8")
    plots = {path.stem for path in folder.plots.iterdir()}
    assert {"epsilon_by_round", "accuracy_by_round", "training_loss", "reliability"} < plots
    assert page.count("<img") == len(plots)


@pytest.mark.parametrize(
    ("part", "words"), [("unlabeled", "estimated at"), (None, "nothing to be scored on")]
)
def test_a_run_without_rounds_or_a_test_set(tmp_path, part, words):
    page = run_page(SavedRun.read(make_run(tmp_path, rounds=0, part=part).path))
    assert words in format_page(page)
    filled = {section.title for section in page.sections if section.plots or section.tables}
    assert "Training" in filled and not {"AGLS rounds", "Results"} & filled


def test_a_learnt_confidence_is_what_is_audited(tmp_path):
    folder = make_run(tmp_path, confidence=np.full(200, 0.25))
    tiles = {tile.label: tile.value for tile in run_page(SavedRun.read(folder.path)).tiles}
    assert (tiles["Mean confidence"], tiles["AUROC"]) == ("25.0%", "0.500")


def test_an_unfinished_run_shows_its_progress(tmp_path):
    folder = make_run(tmp_path / "run", rounds=0)
    folder.summary.unlink()
    assert main(["report", str(folder.path), f"--out={tmp_path / 'now.html'}"]) == 0
    page = text_of(tmp_path / "now.html")
    assert page.index("has not finished") < page.index("<nav>") < page.index("<img")
    assert not folder.report.exists()


def test_runs_side_by_side_are_paired_only_on_one_test_set(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(make_run("a/run", rounds=0).path, "b/run")
    make_run("other", seed=1)
    assert main(["report", "a/run", "b/run"]) == 0
    assert "b/run is not clearly more or less accurate" in text_of(tmp_path / "comparison.html")
    assert main(["report", "a/run", "other", "--out=two.html"]) == 0
    assert "cannot be paired" in text_of(tmp_path / "two.html")
    assert ["seed", "0", "1"] in [line.split() for line in capsys.readouterr().out.splitlines()]


def test_bad_folders_and_outputs(tmp_path, capsys):
    folder = make_run(tmp_path / "run")
    (folder.predictions / "test.npz").write_bytes(b"PK\x03\x04cut off")
    for arguments, message in [
        ([tmp_path], "not a run folder"),
        ([folder.path, f"--out={folder.summary}"], "must be an .html file"),
        ([folder.path], "test.npz is damaged"),
    ]:
        assert main(["report", *map(str, arguments)]) == 2
        assert message in capsys.readouterr().err


def test_a_stopped_study_does_not_join_its_seeds_and_controls_into_one_run():
    # It has begun five series of rounds, with 3 epochs of pre-training and 2 in each round.
    page = run_page(SavedRun.read(Path(__file__).parents[1] / "stored/format2/stopped_smoothing"))
    (rounds,) = next(each.tables for each in page.sections if each.title == "AGLS rounds")
    assert [row[0] for row in rounds.rows] == ["0", "1", "2", "3"]
    plots = {plot.name: plot for section in page.sections for plot in section.plots}
    with drawing.drawn(plots["training_loss"]) as figure:
        assert len(figure.axes[0].lines[0].get_xdata()) == 3 + 3 * 2
    assert "reached the stage 'seed 1 restarts'" in page.alerts[0]["detail"]
