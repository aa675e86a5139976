import csv
import dataclasses
import html
import itertools
import warnings
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import agls_jax
from agls_jax.config.validation import resolve
from agls_jax.main import main
from agls_jax.report import drawing, sweep, sweep_findings, sweep_plots
from agls_jax.report.saved_run import SavedRun
from agls_jax.report.side_by_side import side_by_side_page
from agls_jax.report.text import format_page
from agls_jax.runs.folder import RunFolder
from agls_jax.runs.record import RunRecord
from tests.metrics.samples import ensemble

RATE = "train.learning_rate"
OWN_TEST = {"examples": 1000, "origin": "the source's test set"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(drawing, "png", lambda plot: b"")


def make(seed=0, keys=None, accuracy=0.5, prints=None, **summary):
    """A run in runs/, which has not finished if `accuracy` is None."""
    folder = RunFolder(f"runs/seed={seed},a_folder_with_a_long_name={len(everything()):02}")
    config = dataclasses.asdict(resolve({"seed": seed, "data.source": "a.npz"}, keys))
    prints = {"train": f"seed {seed}", "test": "shared"} | (prints or {})
    folder.write_record(RunRecord(config, prints, versions={}))
    if accuracy is not None:
        results = {
            "baseline": {"accuracy": 0.25},
            "selected": {"round": 1, "accuracy": accuracy, "ece": accuracy / 3},
            "rounds": [{"round": t, "accuracy": accuracy * t, "epsilon": 0.1} for t in range(3)],
            "data": {"train": {"examples": 400}, "test": OWN_TEST},
        }
        folder.write_summary(results | summary)
    return SavedRun.read(folder.path)


def everything():
    return sorted(map(str, Path("runs").glob("*")))


def seeds(rate, *accuracies):
    return [make(seed, {RATE: rate}, each) for seed, each in enumerate(accuracies)]


def sizes(runs):
    return {each.label: len(each.counted) for each in sweep.group(runs)}


def headline(runs):
    return next(sweep_findings.ranking(sweep.group(runs)))["headline"]


def said(runs):
    return " ".join(format_page(side_by_side_page(runs, sweep.group(runs))).split())


def rows_of(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_gives_each_setting_s_mean_and_spread(undrawn, capsys):
    seeds(0.1, 0.5, 0.6, 0.7, None), seeds(1e-5, 0.2), seeds(10, None)
    again = make(2, {RATE: 0.1}, 0.99)
    Path("runs/logs").mkdir(), Path("runs/slurm-1.out").write_text("log")
    for _ in range(2):  # The second glob catches the first one's page and table.
        assert main(["report", *everything(), "--out=runs/lr.html"]) == 0
    low, middle, high = rows_of("runs/lr.csv")
    assert list(low)[:4] == ["setting", RATE, "n", "accuracy_mean"]
    assert [low[key] for key in (RATE, "n", "accuracy_mean", "accuracy_std")] == [
        "1e-05", "1", "0.2", ""
    ]  # fmt: skip
    assert (middle["setting"], middle["seeds"]) == ("learning_rate=0.1", "0 1 2")
    assert float(middle["accuracy_mean"]) == pytest.approx(0.6, abs=1e-15)
    assert float(middle["ece_std"]) == pytest.approx(0.1 / 3, abs=1e-15)
    assert (high["n"], high["accuracy_mean"]) == ("0", "")
    out, err = capsys.readouterr()
    assert "0.6000 ± 0.1000" in out and "2 runs have not finished" in out
    assert f"No mean counts {again.folder.path}." in out
    assert "runs/logs, runs/lr.csv, runs/lr.html, runs/slurm-1.out" in err
    assert "tune on the test set" in html.unescape(Path("runs/lr.html").read_text("utf-8"))


@pytest.mark.parametrize("content", [b"setting,note\nmine,kept\n", b"", b"\xff\x00\x01"])
def test_another_file_of_the_table_s_name_is_kept(undrawn, capsys, content):
    seeds(0.1, 0.5, 0.6)
    Path("comparison.csv").write_bytes(content)
    assert main(["report", *everything()]) == 0
    assert Path("comparison.csv").read_bytes() == content and Path("comparison.html").exists()
    assert "comparison.csv holds something else" in capsys.readouterr().err


def test_a_run_s_own_table_is_not_written(undrawn, capsys):
    first = seeds(0.1, 0.5, 0.6, 0.7)[0].folder
    assert main(["report", *everything(), f"--out={first.path}/table.html"]) == 0
    assert "table.csv belongs to a run" in capsys.readouterr().err
    assert (first.path / "table.html").exists() and not first.table.exists()


def test_a_typo_and_a_folder_of_runs_are_refused_with_a_hint(capsys):
    seeds(0.1, 0.5, 0.6)
    assert main(["report", *everything(), "runs/typo"]) == main(["report", "runs"]) == 2
    typo, parent = capsys.readouterr().err.splitlines()
    assert typo.endswith("it does not exist") and parent.endswith("give runs/*")


def test_unreadable_folders_are_left_out_among_several(undrawn, capsys):
    first, *_, cut = (run.folder for run in seeds(0.1, 0.5, 0.6, 0.9))
    cut.summary.write_text("{")
    Path("runs/hub").mkdir(), Path("runs/hub/config.json").write_text('{"model_type": "vit"}')
    assert main(["report", *everything()]) == 0
    page = html.unescape(Path("comparison.html").read_text("utf-8"))
    assert f"{cut.summary} is damaged" in page and "hub/config.json has no format_version" in page
    assert [row["accuracy_mean"] for row in rows_of("comparison.csv")] == ["0.55"]
    assert main(["report", str(first.path), "runs/hub"]) == 0 and not first.report.exists()
    assert main(["report", str(cut.path)]) == main(["report", "runs/hub"]) == 2
    assert "--workdir" not in page + capsys.readouterr().err
    shard = make(0, {"task": "ggde", "study.num_shards": 2}, table=[]).folder
    assert main(["report", str(shard.path), str(cut.path)]) == 2


def test_a_leader_is_named_only_beyond_the_seeds():
    low = seeds(0.1, 0.50, 0.51, 0.52)
    # With 4 degrees of freedom t must pass 2.776, which is a gap of 0.0227.
    assert headline(low + seeds(0.2, 0.523, 0.533, 0.543)).startswith("learning_rate=0.2 is the")
    unclear = "No setting is clearly the most accurate."
    assert headline(low + seeds(0.2, 0.522, 0.532, 0.542)) == unclear
    assert headline(low + seeds(0.2, 0.9)) == unclear
    assert headline(seeds(0.1, 0.5, 0.5, 0.5) + seeds(0.2, 0.501, 0.501, 0.501)) == unclear
    assert headline(seeds(0.1, 0.1) + seeds(0.2, 0.9)).startswith("With one seed each")
    other = [make(s, {"data.source": "b.npz"}, 0.9, {"test": "other"}) for s in range(3)]
    assert headline(low + other) == "The settings cannot be ranked."


def test_runs_with_no_test_set_and_studies(undrawn, capsys):
    none = {"baseline": None, "selected": {"round": 0}, "rounds": []}
    folds = [make(s, cross_validated={"accuracy": 0.6 + s / 10}, **none) for s in range(3)]
    assert headline(folds) == "Cross-validated accuracy is 70.0% (± 10.0 points, 3 seeds)."
    assert headline([make(s, {RATE: 1}, **none) for s in (0, 1)]).endswith("cannot be ranked.")
    make(0, {"task": "ggde"}, table=[], **none)
    assert main(["report", *everything()]) == 0
    assert [row["n"] for row in rows_of("comparison.csv")] == ["3", "2"]
    out = capsys.readouterr().out
    assert (
        "ROUNDS" not in out and "0.7000 ± 0.1000" in out and "Studies have no figures here." in out
    )


def test_rounds_are_drawn_as_a_mean_and_a_band():
    accuracy, _ = sweep_plots.by_round({"rate": seeds(0.1, 0.1, 0.2, 0.3)})
    accuracy.draw(figure := Figure(layout="constrained"))
    (axes,) = figure.axes
    assert axes.lines[0].get_ydata() == pytest.approx([0, 0.2, 0.4])
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(0.6)
    sweep_plots.by_round({"rate": seeds(0.1, 0.1, 0.5, 0.5)})[0].draw(figure := Figure())
    assert figure.axes[0].collections[0].get_paths()[0].vertices[:, 1].max() == 1
    assert not sweep_plots.by_round({"none": [make(rounds=[{"round": 0, "accuracy": 0.5}])]})


@pytest.mark.parametrize("count", [5, 20])
def test_plots_keep_their_room_under_long_names(count):
    names = (f"/a/long/path/{'xy'[i % 2] * 30}/{i}/weights.safetensors" for i in range(count))
    runs = [make(s, {"model.init": name}) for name in names for s in range(20 // count)]
    page = side_by_side_page(runs, sweep.group(runs))
    assert len(page.findings) == 2
    for plot in (section.plots[0] for section in page.sections if section.plots):
        figure = Figure(figsize=(10.4 if plot.wide else 5.1, 3.7), layout="constrained")
        with warnings.catch_warnings(action="error"):
            plot.draw(figure)
            figure.draw_without_rendering()
        assert sum(np.prod(axes.get_position().size) for axes in figure.axes) > 0.35
        titles = [axes.title.get_window_extent() for axes in figure.axes if axes.get_title()]
        assert not any(a.overlaps(b) for a, b in itertools.combinations(titles, 2))


def paired_page(runs):
    logits, truth = ensemble()
    for run in runs:
        run.folder.write_predictions("test", logits=logits, labels=truth)
    return side_by_side_page(runs, sweep.group(runs))


def test_settings_of_one_seed_are_paired_with_the_leader():
    page = paired_page([seeds(rate, each)[0] for rate, each in ((4, 0), (1, 0), (2, 1), (3, 0))])
    table, *others = page.sections[-1].tables
    assert [row[0][-3:] for row in table.rows] == ["2.0", "1.0", "3.0", "4.0"]
    assert [row[-1] for row in table.rows] == ["-", "0", "0", "0"] and len(others) == 2
    assert "learning_rate=2.0 is clearly behind 0 of 3 rivals" in format_page(page)
    for plot in (page.sections[1].plots[0], page.sections[-1].plots[0]):
        with drawing.drawn(plot) as figure:
            assert [text.get_text()[-3] for text in figure.legends[0].texts] == list("1234")


def test_a_few_seeds_are_paired_too_unless_their_predictions_are_damaged():
    runs = seeds(0.1, 0.5, 0.7, 0.6)
    titles = [table.title for table in paired_page(runs).sections[-1].tables]
    assert titles[:2] == ["seed=0 against seed=1", "seed=2 against seed=1"]
    (runs[0].folder.predictions / "test.npz").write_text("cut")
    assert "test.npz is damaged" in said(runs[:2])


def test_calibration_is_given_before_and_after_the_temperature():
    scaled = {"temperature": {"method": "labels"}, "calibrated": {"ece": 0.052}}
    page = paired_page([make(0, calibrated={"ece": 0.077}), make(1, **scaled)])
    before, after = (each for each in page.findings if each["topic"] == "calibration")
    assert before["headline"].endswith("calibrated, before any temperature.")
    assert "0.052 for seed=1, 0.077 for seed=0" in after["detail"]
    runs = [make(seed, **scaled) for seed in range(4)]
    assert "0.1667 ± 0.0000 0.0520 ± 0.0000" in said(runs)


def test_the_runs_warnings_are_summed_up():
    runs = [
        make(s, cut_short=s > 0, warnings=["A poor guide.", *[f"Epsilon is 0.9{s}."] * (s < 2)])
        for s in range(4)
    ]
    text = said(runs)
    assert "4 of 4 runs: A poor guide. 2 of 4 runs, such as seed=0: Epsilon is 0.90." in text
    assert "cut short in 3 of 4 runs" in text


def test_each_run_s_table_leads_with_the_ranking_figure_and_has_no_empty_column():
    none = {"baseline": None, "selected": None, "rounds": [], "estimated_member_accuracy": 0.9}
    runs = [make(s, cross_validated={"accuracy": 0.5}, **none) for s in range(3)]
    assert "run cross validated accuracy estimated member accuracy seed=0" in said(runs)


def test_an_audit_of_many_models_is_summed_up():
    logits, truth = ensemble(members=1, examples=600)
    shifts = {"old": 0, "same": 0, "better": 9, "worse": -9, "worst": -99}
    models = {
        f"/data/experiments/of_many_years_ago/{name}/model.npz": logits[0]
        + shift * np.eye(5)[truth]
        for name, shift in shifts.items()
    }
    audit = agls_jax.audit(models, truth, compare=True)
    text = " ".join(repr(audit).split())
    assert "old/model.npz is clearly behind 1 of 4 rivals, and clearly ahead of 2." in text
    assert "In accuracy, …" in text
    assert sum(each["topic"] == "accuracy" for each in audit.verdict) == 4
    assert "rivals change 0 to" in str(agls_jax.audit(models, compare=True))


def test_a_long_path_keeps_the_words_that_differ():
    paths = [f"/data/experiments/resnet_1e-{power}/checkpoints/weights.pt" for power in (4, 3)]
    first, second = sizes([make(0, {"model.init": path}) for path in paths])
    assert "1e-4" in first and "1e-3" in second and "/data" not in first
