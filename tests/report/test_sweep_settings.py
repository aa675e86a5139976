"""Which runs are one setting, when files changed or runs have not finished."""

import pytest

from tests.report.test_sweeps import RATE, headline, make, said, sizes

START = "agls.start_from"
HELD_OUT = {"train": {"examples": 400}, "test": {"examples": 100, "origin": "held out"}}
UNRANKED, CHANGED = "The settings cannot be ranked.", "The data changed between runs."


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
