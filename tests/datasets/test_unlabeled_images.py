from pathlib import Path

import numpy as np
import pytest

from agls_jax.datasets.unlabeled_images import read_images
from agls_jax.errors import InputError
from tests.datasets.images import noise, reds, tree

SHAPE = (4, 6, 3)
IMAGES = noise(3, *SHAPE)
CLASSES = ("ant", "bee", "train")


def read(path, class_names=CLASSES):
    return read_images(path, shape=SHAPE, resize="crop", class_names=class_names)


def labels(inputs):
    return None if inputs.split.labels is None else inputs.split.labels.tolist()


def test_a_nested_folder_with_an_unreadable_file(tmp_path):
    tree(tmp_path, "10.png", "2.png", "day 1/a.png")
    (tmp_path / "3.jpg").write_text("text")
    inputs = read(tmp_path)
    assert [Path(path).name for path in inputs.split.paths] == ["2.png", "10.png", "a.png"]
    assert (reds(inputs.split), labels(inputs)) == ([1, 0, 2], None)
    assert [file.path for file in inputs.unreadable] == [str(tmp_path / "3.jpg")]


def test_class_folders_give_labels(tmp_path):
    inputs = read(
        tree(tmp_path, "test/bee/a.png", "train/ant/a.png", "train/wasp/a.png", "x/bee/a.png")
    )
    assert labels(inputs) == [1, 0, -1, 1]
    assert "given for 1 image" in inputs.notes[-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.png\nb.png\n", None),
        ("photo\na.png\nb.png\n", None),
        ("path,camera\na.png,1\nb.png,0\n", None),
        ("path,label\na.png,bee\nb.png,\n", [1, -1]),
        ("path,label\na.png,2\nb.png,0\n", [2, 0]),
    ],
)
def test_a_csv_of_paths(tmp_path, text, expected):
    (tree(tmp_path, "a.png", "b.png") / "list.csv").write_text(text)
    inputs = read(tmp_path / "list.csv")
    assert (reds(inputs.split), labels(inputs)) == ([0, 1], expected)


def test_an_npy(tmp_path):
    np.save(tmp_path / "a.npy", IMAGES)
    split = read(tmp_path / "a.npy").split
    np.testing.assert_array_equal(split.inputs(), IMAGES)
    assert split.paths[2] == f"{tmp_path}/a.npy[2]"


def test_which_images_of_an_npz_are_read(tmp_path):
    arrays = {}
    for size, key in enumerate(["arr_0", "train_images", "test_images", "unlabeled_images"], 1):
        arrays[key] = noise(size, 8, 8)
        np.savez(tmp_path / "a.npz", **arrays)
        inputs = read(tmp_path / "a.npz")
        assert (len(inputs.split), inputs.split.shape) == (size, SHAPE)
        assert f"Read {key}" in inputs.notes[0]


@pytest.mark.parametrize(
    ("given", "own_names", "model", "expected"),
    [
        ([2, 0, -1], None, CLASSES, [2, 0, -1]),
        (["bee", "wasp", "ant"], None, CLASSES, [1, -1, 0]),
        ([0, 1, 2], ["bee", "wasp", "ant"], CLASSES, [1, -1, 0]),
        ([0, 1, 2], ["x", "y", "z"], CLASSES, None),
        ([0, 1, 2], ["x", "y", "z"], ("0", "1", "2"), [0, 1, 2]),
        ([10, 1, 2], None, ("1", "2", "10"), [2, 0, 1]),
        ([1, 2, 3], None, CLASSES, None),
    ],
)
def test_labels_are_mapped_to_the_models_classes(tmp_path, given, own_names, model, expected):
    names = {} if own_names is None else {"class_names": own_names}
    np.savez(tmp_path / "a.npz", test_images=IMAGES, test_labels=given, **names)
    assert labels(read(tmp_path / "a.npz", model)) == expected


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.jpg", "a.zip", "a.csv", "a.pdf"])
def test_a_file_that_is_not_what_it_seems_is_named(tmp_path, name):
    with pytest.raises(InputError, match="does not exist"):
        read(tmp_path / name)
    (tmp_path / name).write_text("some text")
    with pytest.raises(InputError, match=name):
        read(tmp_path / name)
