import dataclasses

import numpy as np
import pytest

from agls_jax.config import DataConfig
from agls_jax.config.validation import resolve
from agls_jax.datasets import splits
from agls_jax.datasets.dataset import Dataset, Split
from agls_jax.datasets.survey import survey
from agls_jax.runs.record import RunRecord


def examples(ids, labels=None, chosen=()):
    """Each vector holds its id."""
    ids = np.array(ids)
    split = Split.from_arrays(np.float32(ids)[:, None], ids % 3 if labels is None else labels)
    return Dataset(
        dataclasses.replace(split, chosen=np.isin(ids, chosen)), class_names=tuple("abc")
    )


def divide(dataset, seed=0, folds=0, **options):
    needed = "unlabeled_size" in options
    config = DataConfig(**options)
    return splits.divide(dataset, config, seed=seed, needs_unlabeled=needed, folds=folds)


def ids(data):
    return {name: set(split.inputs()[:, 0].tolist()) for name, split in data.parts().items()}


@pytest.mark.parametrize("test_split", ["by_class", "by_content"])
def test_chosen_examples_train_and_move_no_other(test_split):
    options = {"unlabeled_size": None, "calibration_fraction": 0.2, "test_split": test_split}
    chosen = range(1, 120, 4)
    before = ids(divide(examples(np.setdiff1d(range(120), chosen)), **options))
    after = ids(divide(examples(range(120), chosen=chosen), **options))
    assert len(before) == 4 and after == before | {"train": before["train"] | set(chosen)}


def test_a_chosen_copy_of_a_test_example_does_not_train():
    test = examples([5, 50]).train
    data = divide(dataclasses.replace(examples(range(6), chosen=[4, 5]), test=test))
    assert ids(data)["train"] == set(range(5)) and "has a copy" in data.notes[-1]


@pytest.mark.parametrize(
    ("fair", "counted"),
    [(range(10), range(10)), (range(9), range(40)), (range(0, 40, 3), range(40)), ((), range(40))],
)
def test_estimates_leave_chosen_examples_out_if_they_can(fair, counted):
    dataset = examples(range(40), chosen=np.setdiff1d(range(40), fair))
    data = divide(dataset, folds=4, test_fraction=0)
    assert data.out_of_fold_rows.tolist() == list(counted) and (data.folds >= 0).all()


def test_content_alone_decides_the_test_set():
    def held_out(dataset, **options):
        return ids(divide(dataset, test_split="by_content", **options))["test"]

    whole = held_out(examples(range(1000)))
    assert 160 < len(whole) < 240 and whole != held_out(examples(range(1000)), seed=1)
    others = examples([*range(299, -1, -1), *range(100)], np.arange(400) % 2)
    assert held_out(others, unlabeled_size=50) == whole & set(range(300))
    assert not whole & ids(divide(others, test_split="by_content"))["train"]

    tested, rest = min(whole), sorted(set(range(20)) - whole)[:2]
    data = divide(examples([tested, *rest], [2, 0, 1]), test_split="by_content")
    assert ids(data)["test"] == {tested} and "Every vector of 'c'" in data.notes[0]
    assert divide(examples([tested, rest[0]], [0, 1]), test_split="by_content").test is None


def test_a_source_with_a_test_set_is_divided_alike_and_resumes_under_either_rule():
    dataset = dataclasses.replace(examples(range(60)), test=examples(range(60, 70)).train)
    records = []
    for rule in ("by_class", "by_content"):
        data = divide(dataset, test_split=rule, calibration_fraction=0.2)
        records.append(RunRecord.of(resolve({"data.test_split": rule}), splits.fingerprint(data)))
    assert records[0].differences(records[1]) == []
    records[1].fingerprint["test"] = "another"
    assert "data.test_split was 'by_class'" in records[0].differences(records[1])[0]


@pytest.mark.parametrize(("source", "prefix"), [("digits", "digits:"), ("", "")])
def test_folds_name_every_example_and_need_no_warning_of_few(source, prefix):
    dataset = dataclasses.replace(examples(range(12)), validation=examples(range(12, 15)).train)
    data = divide(dataset, folds=3, source=source, test_fraction=0)
    assert data.train.paths[[1, 13]].tolist() == [f"{prefix}train[1]", f"{prefix}validation[1]"]
    assert survey(dataset, data).warnings == ()
    assert "Fewer than 10" in survey(dataset, divide(dataset)).warnings[0]
