import itertools

import numpy as np
import pytest

from agls_jax import InputError, Stopped
from agls_jax.datasets.dataset import Split
from agls_jax.main import main
from agls_jax.report import study_findings
from agls_jax.runs.folder import RunFolder
from agls_jax.tasks.studies import train_size
from agls_jax.training.planner import Planner
from tests import tiny
from tests.tasks.test_studies import stop_at_row

STUDY = {"task": "train_size", "study.seeds": 2, "study.train_sizes": (40, 20)}


@pytest.mark.parametrize(
    ("examples", "sizes"),
    [(30, [30]), (71, [71]), (400, [400, 200, 100, 50]), (1200, [1200, 600, 300, 150, 75, 37])],
)
def test_the_sizes_are_all_the_data_halved_down_to_about_fifty(examples, sizes):
    assert train_size.halvings(examples) == sizes


def test_train_sets_are_nested_and_in_proportion_to_the_classes():
    train = Split.from_arrays(*tiny.examples(200)).take(np.arange(100, 200))
    sets = [train_size.nested(train, size, seed=0) for size in (10, 20, 40, 100)]
    assert all(np.isin(small, large).all() for small, large in itertools.pairwise(sets))
    assert [set(np.bincount(train.labels[rows])) for rows in sets] == [{2}, {4}, {8}, {20}]
    assert set(sets[0]) != set(train_size.nested(train, 10, seed=1))


@pytest.mark.usefixtures("no_reports")
@pytest.mark.parametrize(("diversity", "own", "shared"), [("folds", 20, 20), ("all_diff", 10, 0)])
def test_a_pair_sees_its_train_set_alone(diversity, own, shared, source, tmp_path, monkeypatch):
    seen, draw = {}, Planner._steps

    def spy(planner, index, epoch):
        steps = draw(planner, index, epoch)
        seen.setdefault(index, set()).update(steps.rows.ravel())
        return steps

    monkeypatch.setattr(Planner, "_steps", spy)
    changes = {"study.train_sizes": 20, "ensemble.diversity": diversity, "train.batch_size": 8}
    tiny.run(source, tmp_path, STUDY | changes)
    assert [len(rows) for rows in seen.values()] == [own] * 4
    assert len(seen[0] & seen[1]) == len(seen[2] & seen[3]) == shared
    assert seen[0] | seen[1] != seen[2] | seen[3]


def test_the_table_is_the_same_whole_resumed_or_in_shards(source, tmp_path):
    whole = tiny.run(source, tmp_path / "whole", STUDY)
    assert [(row["train_size"], row["seeds"]) for row in whole["table"]] == [(20, 2), (40, 2)]
    ratios = [r["soft_error"] / r["soft_disagreement"] for r in whole["records"][:2]]
    row = whole["table"][0]
    assert row["soft_ratio_low"] < row["soft_ratio"] == pytest.approx(np.mean(ratios))
    assert any("at train size 20" in text for text in whole["warnings"])
    assert (tmp_path / "whole/plots/ratio_by_train_size.png").exists()

    with pytest.raises(Stopped):
        tiny.run(source, tmp_path / "0", STUDY | {"study.num_shards": 2}, stop_at_row(4))
    for shard in "01":
        tiny.run(source, tmp_path / shard, STUDY | {"study.num_shards": 2, "study.shard": shard})
    assert main(["report", str(tmp_path / "0"), str(tmp_path / "1"), f"--out={tmp_path}/all"]) == 0
    merged = RunFolder(tmp_path / "all").read_summary()
    for ours, expected in zip(merged["table"], whole["table"], strict=True):
        assert ours == pytest.approx(expected, abs=1e-3)


@pytest.mark.usefixtures("no_reports")
def test_a_tiny_set_trains_on_until_its_batch_statistics_have_settled(source, tmp_path):
    changes = {"study.train_sizes": 20, "study.seeds": 1, "train.stop_when_fit": True}
    changes |= {"train.epochs": 100, "train.batch_size": 4, "train.learning_rate": 0.01}
    summary = tiny.run(source, tmp_path, STUDY | changes)
    assert [(r["epochs"], r["train_accuracy"]) for r in summary["records"]] == [(400 // 5, 1)]


@pytest.mark.parametrize(
    ("gaps", "reach", "worst"),
    [
        (
            (0.01, 0.3, 0.04, -0.02),
            "from 200 train",
            "At 100 it is 30.0 points too high",
        ),
        ((0, 0, 0, -0.1), "even at the largest", "At 400 it is 10.0 points too low"),
    ],
)
def test_the_page_says_from_which_size_agreement_holds(gaps, reach, worst):
    table = [
        {"train_size": 50 << n, "seeds": 1, "hard_error": 0.5, "hard_disagreement": 0.5 - gap}
        for n, gap in enumerate(gaps)
    ]
    (found,) = study_findings.answers({"task": "train_size", "table": table})
    assert reach in found["headline"] and worst in found["detail"]


def test_pairs_that_diverge_leave_an_empty_row(source, tmp_path):
    summary = tiny.run(source, tmp_path, STUDY | {"train.learning_rate": 1e30})
    assert [(row["seeds"], row["hard_ratio"]) for row in summary["table"]] == [(0, None)] * 2


def test_a_size_beyond_the_train_set_is_refused(source, tmp_path):
    with pytest.raises(InputError, match="has 41, and the train set only 40 images"):
        tiny.run(source, tmp_path, STUDY | {"study.train_sizes": (20, 41)})


@pytest.mark.usefixtures("no_reports")
@pytest.mark.parametrize(("diversity", "warned"), [("init_order", True), ("all_diff", False)])
def test_a_run_and_predict_warn_of_members_that_share_few_labels(
    diversity, warned, source, tmp_path, capsys
):
    changes = {"task": "train", "ensemble.diversity": diversity, "train.epochs": 10}
    summary = tiny.run(source, tmp_path / "run", changes)
    assert summary["estimated_member_accuracy"]
    assert any("the same 40 examples" in text for text in summary["warnings"]) == warned
    assert main(["predict", str(tmp_path / "run"), str(source), f"--out={tmp_path}/out.csv"]) == 0
    assert ("the same 40 examples" in " ".join(capsys.readouterr().out.split())) == warned
