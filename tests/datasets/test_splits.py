import dataclasses

import numpy as np
import pytest

from agls_jax.config import DataConfig
from agls_jax.datasets import splits
from agls_jax.datasets.dataset import Dataset, Split
from agls_jax.errors import InputError
from tests.datasets.images import noise

LABELS = np.repeat([0, 1, 2], [120, 60, 20])
ALONE = Dataset(Split.from_arrays(noise(200, 4, 5, 3), LABELS), class_names=("a", "b", "c"))
OTHER = Split.from_arrays(noise(30, 4, 5, 3, seed=1), np.arange(30) % 3)
WITH_TEST = dataclasses.replace(ALONE, test=OTHER)


def divide(dataset=WITH_TEST, seed=0, needed=True, **options):
    return splits.divide(dataset, DataConfig(**options), seed=seed, needs_unlabeled=needed)


def rows(result):
    return {name: split.rows.tolist() for name, split in result.parts().items()}


def relabel(dataset, part, labels):
    split = dataclasses.replace(getattr(dataset, part), labels=labels)
    return dataclasses.replace(dataset, **{part: split})


def test_held_out_splits_partition_the_images():
    result = divide(ALONE, calibration_fraction=0.25)
    assert {name: len(part) for name, part in rows(result).items()} == {
        "unlabeled": 40,
        "test": 32,
        "calibration": 32,
        "train": 96,
    }
    assert sorted(np.concatenate(list(rows(result).values()))) == list(range(200))
    assert "no test set" in result.notes[0]
    assert "none" not in result.origins.values()


def test_classes_are_held_out_in_proportion():
    result = divide(ALONE, needed=False, train_size=80, calibration_fraction=0.125)
    assert result.unlabeled is None
    assert np.bincount(result.test.labels).tolist() == [24, 12, 4]
    assert np.bincount(result.calibration.labels).tolist() == [6, 3, 1]
    assert np.bincount(result.train.labels).tolist() == [48, 24, 8]


def test_every_class_keeps_an_image_to_train_on():
    dataset = relabel(ALONE, "train", np.repeat([0, 1, 2], [197, 2, 1]))
    result = divide(dataset, needed=False, test_fraction=0.9, train_size=3)
    assert result.train.labels.tolist() == [0, 1, 2]


def test_the_order_of_precedence_for_v():
    given = Split.from_arrays(noise(9, 4, 5, 3))
    dataset = dataclasses.replace(WITH_TEST, unlabeled=given)
    result = divide(dataset, transductive=True, unlabeled_size=5)
    assert result.unlabeled is given and len(result.train) == 200
    assert "data.transductive has no effect" in result.notes[0]
    result = divide(transductive=True, unlabeled_size=5)
    assert result.unlabeled is OTHER and len(result.train) == 200
    assert len(divide(unlabeled_size=5, needed=False).unlabeled) == 5


def test_the_default_v_leaves_room_for_the_train_size():
    assert len(divide(train_size=190).unlabeled) == 10
    assert len(divide(ALONE, train_size=150).train) == 150


def test_a_validation_set_is_the_calibration_set():
    result = divide(dataclasses.replace(ALONE, validation=OTHER), calibration_fraction=0.5)
    assert result.calibration is OTHER and len(result.train) == 128


def test_no_draw_depends_on_the_labels_of_v_or_of_the_test_set():
    options = {"train_size": 50, "calibration_fraction": 0.2}
    result = divide(**options)
    labels = LABELS.copy()
    labels[result.unlabeled.rows] = 2
    scrambled = relabel(relabel(WITH_TEST, "train", labels), "test", OTHER.labels[::-1])
    assert rows(divide(scrambled, **options)) == rows(result)
    reversed_labels = divide(relabel(ALONE, "train", LABELS[::-1]))
    assert rows(reversed_labels)["unlabeled"] == rows(result)["unlabeled"]


def test_the_seed_decides_the_draw():
    assert rows(divide(seed=1)) == rows(divide(seed=1)) != rows(divide(seed=2))


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (WITH_TEST, {"unlabeled_size": 0}, "unlabelled set is empty"),
        (WITH_TEST, {"train_size": 200}, "unlabelled set is empty"),
        (WITH_TEST, {"unlabeled_size": 200}, "nothing to train on"),
        (WITH_TEST, {"train_size": 201}, "does not fit"),
        (WITH_TEST, {"train_size": 150, "unlabeled_size": 51}, "149 are left"),
        (ALONE, {"transductive": True, "test_fraction": 0}, "there are none"),
        (relabel(ALONE, "train", LABELS * 0 + 1), {}, "of the class 'b'"),
    ],
)
def test_splits_that_cannot_be_made(dataset, options, message):
    with pytest.raises(InputError, match=message):
        divide(dataset, **options)


def test_what_is_missing_is_noted():
    dataset = relabel(ALONE, "train", LABELS % 2)
    result = divide(
        dataset, needed=False, test_fraction=0, train_size=200, calibration_fraction=0.1
    )
    assert result.test is None and result.calibration is None
    for note, words in zip(result.notes, ("no test set", "calibrate", "'c'"), strict=True):
        assert words in note


def test_the_fingerprint_follows_content_alone():
    result = divide()
    before = splits.fingerprint(result)
    train = result.train
    moved = Split.from_arrays(train.inputs(), train.labels, ["elsewhere"] * len(train))
    assert splits.fingerprint(dataclasses.replace(result, train=moved)) == before
    moved.array[-1, -1, -1, -1] ^= 1
    test = dataclasses.replace(OTHER, labels=OTHER.labels[::-1])
    after = splits.fingerprint(dataclasses.replace(result, train=moved, test=test))
    assert [name for name in before if before[name] != after[name]] == ["train", "test"]


def test_channel_statistics():
    pixels = noise(11, 4, 5, 3)
    pixels[..., 2] = 80
    mean, std = splits.channel_statistics(Split.from_arrays(pixels).take(slice(9)))
    scaled = pixels[:9].reshape(-1, 3) / 255
    np.testing.assert_allclose(mean, scaled.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(std, [*scaled.std(axis=0)[:2], 1], rtol=1e-6)
