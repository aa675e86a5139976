"""Which runs are one setting, and when their data changed."""

import numpy as np
import pytest

from tests.report.test_sweeps import RATE, headline, make, said, sizes

START = "agls.start_from"
HELD_OUT = {"train": {"examples": 400}, "test": {"examples": 100, "origin": "held out"}}
UNRANKED, CHANGED = "The settings cannot be ranked.", "The data changed between runs."


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"checkpoint.every_seconds": 5, "data.dir": "cache", "data.stream": True}, ["all runs"]),
        ({"data.source": "./a.npz", "study.seeds": 9, "self_train.rounds": 1}, ["all runs"]),
        ({"task": "train", "agls.rounds": 1}, ["task=agls", "task=train"]),
        ({"data.source": "b.npz"}, ["source=a.npz", "source=b.npz"]),
        ({"ensemble.size": 10}, ["ensemble.size=2", "ensemble.size=10"]),
        ({"agls.lr_drop_epochs": (1, 2)}, ["lr_drop_epochs=(1,2)", "lr_drop_epochs=(3)"]),
    ],
)
def test_only_keys_that_can_affect_results_divide_runs(keys, expected):
    assert list(sizes([make(0), make(1, keys)])) == expected


def test_keys_of_one_name_are_spelt_out_and_long_labels_keep_what_they_need():
    both = {"agls.lr_drop_epochs": (), "train.lr_drop_epochs": ()}
    assert "train.lr_drop_epochs=(), agls.lr_drop_epochs=()" in sizes([make(), make(0, both)])
    many = {RATE: 1, "train.momentum": 0, "train.weight_decay": 0, "train.method": "mixup"}
    assert "learning_rate=1.0, momentum=0.0, weight_decay=0.0, …" in sizes([make(), make(0, many)])


def test_a_key_that_an_older_release_lacked_has_its_default():
    old, new = make(0), make(1)
    del old.record.config["train"]["schedule"]
    assert sizes([old, new]) == {"all runs": 2}


def test_automatic_epochs_that_follow_a_seed_s_split_divide_nothing():
    def run(seed, epochs, examples):
        return make(seed, {"train.epochs": epochs}, data={"train": {"examples": examples}})

    assert sizes([run(0, 40, 400), run(1, 39, 420)]) == {"all runs": 2}
    assert sizes([run(0, 40, 400), run(1, 39, 400)]) == {"epochs=39": 1, "epochs=40": 1}
    mixed = [run(0, 40, 400), run(1, 39, 420), run(0, 5, 400), run(1, 5, 420)]
    assert sizes(mixed) == {"epochs=5": 2, "epochs=auto": 2}


def test_contents_count_and_not_where_they_lie():
    moved = [make(0), make(0, {"data.source": "copy.npz"}), make(1, {"data.source": "copy.npz"})]
    assert sizes(moved) == {"all runs": 2}
    assert len(sizes([make(0), make(0, prints={"train": "more labels"})])) == 2
    assert len(sizes([make(0), make(1, prints={"test": "another"})])) == 2
    code = [
        make(seed, {"train.method": f"{file}:loss"}, prints={"train.method": digest})
        for seed, (file, digest) in enumerate([("a.py", "aa"), ("b.py", "aa"), ("a.py", "bb")])
    ]
    assert sizes(code) == {"method=a.py:loss #aa": 2, "method=a.py:loss #bb": 1}


def test_each_seed_may_start_from_its_own_run():
    def run(seed, start):
        path = f"base/seed={start}"
        return make(seed, {"agls.start_from": path}, prints={"agls.start_from": path})

    assert sizes([run(0, 0), run(1, 1)]) == sizes([run(0, 0), run(1, 0)]) == {"all runs": 2}
    assert list(sizes([run(*pair) for pair in np.ndindex(2, 2)]).values()) == [2, 2]


def two_settings(keys, split):
    """The second has another `split`, seed for seed."""
    return [
        make(s, k, accuracy + s / 100, {"test": f"{s}", split: f"{s} {accuracy}"}, data=HELD_OUT)
        for k, accuracy in ((None, 0.5), (keys, 0.9))
        for s in range(3)
    ]


def test_data_that_changed_between_settings():
    assert headline(two_settings({RATE: 1}, "test")) == UNRANKED
    assert headline(two_settings({"data.labels": ("more.csv",)}, "test")) == UNRANKED
    text = said(two_settings({RATE: 1}, "train"))
    assert CHANGED in text and "(in train)" in text and UNRANKED not in text
    other_seeds = [make(s, {RATE: s // 2 + 1}, prints={"test": f"{s // 2}"}) for s in range(4)]
    assert headline(other_seeds) == UNRANKED


@pytest.mark.parametrize("keys", [{"data.test_fraction": 0.3}, {"task": "train"}])
def test_keys_that_draw_another_test_set_are_no_change_of_data(keys):
    text = said(two_settings(keys, "test"))
    assert "is the most accurate" in text and CHANGED not in text


def test_data_that_changed_under_one_config():
    def versions(prints):
        return [make(s, prints=prints(version, s)) for version in "ab" for s in range(3)]

    assert list(sizes(versions(lambda v, s: {"train": f"{v}{s}", "test": v})).values()) == [3, 3]
    assert list(sizes(versions(lambda v, s: {"train": v})).values()) == [3, 3]
    runs = versions(lambda v, s: {"train": f"{v}{s}"})
    assert sizes(runs) == {"all runs": 3}
    assert f"{runs[3].folder.path} from {runs[0].folder.path}" in said(runs)


def test_paths_that_held_the_same_data_only_once_stay_apart():
    runs = [make(0), make(1), make(0, {"data.source": "b.npz"})]
    runs.append(make(1, {"data.source": "b.npz"}, prints={"train": "changed"}))
    assert sizes(runs) == {"source=a.npz": 2, "source=b.npz": 2}


@pytest.mark.parametrize(
    ("key", "automatic", "other"), [("epochs", 40, 200), ("batch_size", 32, 4)]
)
def test_an_unfinished_run_keeps_its_own_sized_keys(key, automatic, other):
    runs = [make(0, {f"train.{key}": automatic}), make(0, {f"train.{key}": other}, None)]
    runs.append(make(1, {f"train.{key}": automatic}, None))
    assert sizes(runs) == {f"{key}={automatic}": 1, f"{key}={other}": 0}


def starts(rate, version, base=None):
    paths = [f"base/seed={seed if base is None else base}" for seed in range(3)]
    return [
        make(seed, {RATE: rate, START: path}, prints={START: version + path})
        for seed, path in enumerate(paths)
    ]


def test_runs_from_a_retrained_base_are_another_setting():
    found = sizes(starts(1, "old") + starts(1, "new"))
    assert found == {"start_from=base/seed=* #1": 3, "start_from=base/seed=* #2": 3}


def test_a_setting_with_one_start_leaves_the_others_whole():
    assert sizes(starts(1, "") + starts(2, "", base=0)) == {
        "learning_rate=1.0, start_from=base/seed=*": 3,
        "learning_rate=2.0, start_from=base/seed=0": 3,
    }


def test_code_is_named_by_a_file_that_held_it():
    runs = [
        make(seed, {"train.method": f"{file}:loss"}, prints={"train.method": digest})
        for seed, (file, digest) in enumerate([("a.py", "aa"), ("b.py", "aa"), ("b.py", "bb")])
    ]
    assert sizes(runs) == {"method=a.py:loss": 2, "method=b.py:loss": 1}
