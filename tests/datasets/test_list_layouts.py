"""The image lists that other tools write: one-hot, by id, spaced, typed, or inside a folder."""

import json
import os
import shutil
import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow import parquet

from agls_jax.datasets import sources
from agls_jax.datasets.reading import Reading
from agls_jax.datasets.unlabeled_images import read_images
from agls_jax.errors import InputError
from tests.datasets.images import config_for, load, named, reds, tree

FILES = ["a.png", "b.png", "c.png"]
CLASSES = ["raw", "ripe", "raw"]
ONE_HOT = "filename, ripe, raw\na.png, 0, 1\nb.png, 1, 0\nc.png, 0, 1\n"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "set"


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def write_columns(path, /, **columns):
    table = pa.table(columns)
    if path.suffix == ".parquet":
        parquet.write_table(table, path)
        return path
    rows = table.to_pylist()
    if path.suffix == ".jsonl":
        return write(path, "".join(json.dumps(row) + "\n" for row in rows))
    return write(
        path, "\n".join(",".join(map(str, row)) for row in [columns, *map(dict.values, rows)])
    )


def read(dataset, part="train"):
    return dict(zip(reds(getattr(dataset, part)), named(dataset, part), strict=True))


def predicted(path, **reading):
    inputs = read_images(
        path,
        shape=(4, 6, 3),
        resize="crop",
        class_names=("raw", "ripe"),
        reading=Reading(**reading),
    )
    return None if inputs.split.labels is None else inputs.split.labels.tolist()


@pytest.mark.parametrize("zipped", [False, True])
def test_a_roboflow_export(root, zipped):
    tree(root, *(f"train/{name}" for name in FILES), "valid/a.png", "test/a.png", "test/b.png")
    write(root / "train/_classes.csv", ONE_HOT)
    write(root / "valid/_classes.csv", "filename, ripe, remarks\na.png, 1, blurred\n")
    write(root / "test/_classes.csv", "filename, Unlabeled, raw\na.png, 0, 1\nb.png, 1, 0\n")
    if zipped:
        shutil.make_archive(root, "zip", root.parent, root.name)
    source = root.with_suffix(".zip") if zipped else root
    dataset = load(source)
    assert (reds(dataset.train), named(dataset)) == ([0, 1, 2], CLASSES)
    assert (read(dataset, "validation"), read(dataset, "test")) == ({3: "ripe"}, {4: "raw"})
    assert reds(dataset.unlabeled) == [5]
    assert predicted(source) == [0, -1, 0, 1, 0, 1]
    write(root / "valid/_classes.csv", "filename, ripe, raw\na.png, 1, 1\n")
    with pytest.raises(InputError, match=r"valid/_classes\.csv, line 2"):
        load(root)


@pytest.mark.parametrize(
    ("name", "header", "classes"),
    [
        ("_classes.csv", "filename,50,10,20", ["50", "10", "20"]),
        ("_classes.csv", "filename,id,set,y", ["id", "set", "y"]),
        ("_classes.csv", "filename,target,dart,board", ["target", "dart", "board"]),
        ("truth.csv", "image,x,y,z", ["x", "y", "z"]),
    ],
)
def test_one_hot_classes_may_have_any_name(root, name, header, classes):
    rows = "\na.png,1.0,0.0,0.0\nb.png,0.0,1.0,0.0\nc.png,0.0,0.0,1.0\n"
    assert named(load(write(tree(root, *FILES) / name, header + rows))) == classes


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_hugging_face_metadata(root, suffix):
    tree(root, "train/1/a.png", "train/1/b.png", "train/2/c.png", "test/a.png", "train/stray.png")
    names = ["1/a.png", "./1/b.png", "2/c.png"]
    write_columns(root / f"train/metadata.{suffix}", file_name=names, text=FILES, label=CLASSES)
    write_columns(root / f"test/metadata.{suffix}", file_name=["a.png"], text=["a caption"])
    dataset = load(root)
    assert (reds(dataset.train), named(dataset), reds(dataset.unlabeled)) == (
        [0, 1, 2],
        CLASSES,
        [3],
    )
    assert any("Not used: 1 image" in note for note in dataset.notes)
    assert named(load(root / "train")) == named(load(root / f"train/metadata.{suffix}")) == CLASSES
    assert named(sources.load(config_for(root), legacy=True)) == ["1", "1", "2"]


def test_the_parts_of_a_folder_take_their_labels_from_one_column(root):
    tree(root, *(f"{part}/{name}" for part in ("train", "test") for name in FILES))
    write_columns(root / "train/metadata.csv", file_name=FILES, label=[0, 0, 1], ripe=[0, 1, 0])
    write_columns(root / "test/metadata.csv", file_name=FILES, label=[0, 0, 1])
    with pytest.raises(InputError, match=r"column 'ripe', and .*test/metadata\.csv in 'label'"):
        load(root, label_column="ripe")


def test_a_column_of_splits_divides_the_train_folder(root):
    columns = {"file_name": FILES, "label": CLASSES, "split": ["train", "train", "val"]}
    write_columns(tree(root / "train", *FILES) / "metadata.csv", **columns)
    assert reds(load(root).validation) == [2]


def test_class_folders_say_why_their_list_is_not_used(root):
    write(tree(root, "raw/a.png", "ripe/b.png") / "metadata.jsonl", '{"file_name": "raw/a.png"\n')
    assert "metadata.jsonl, line 1" in load(root).notes[-1]


def test_one_list_above_the_parts(root):
    names = ["train/a.png", "train/b.png", "test/c.png"]
    write_columns(tree(root, *names, "val/d.png") / "metadata.csv", file_name=names, kind=[0, 1, 0])
    with pytest.raises(InputError, match="no class folders"):
        sources.load(config_for(root), legacy=True)
    dataset = load(root)
    assert (read(dataset), read(dataset, "test")) == ({0: "0", 1: "1"}, {2: "0"})
    assert reds(dataset.unlabeled) == [3]


@pytest.mark.parametrize("column", [{"label": [0, 0, 1]}, {"category": [0, 1, 1]}, {"text": FILES}])
def test_class_folders_stand_unless_a_list_surely_corrects_them(root, column):
    names = ["raw/a.png", "raw/b.png", "ripe/c.png"]
    write_columns(tree(root, *names) / "metadata.jsonl", file_name=names, **column)
    dataset = load(root)
    assert named(dataset) == ["raw", "raw", "ripe"] and "data.label_column" in dataset.notes[-1]
    assert predicted(root) == [0, 0, 1]
    [(name, cells)] = column.items()
    assert named(load(root, label_column=name)) == list(map(str, cells))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("_classes.csv", ONE_HOT.replace("1, 0", "1, 1"), r"_classes.csv, line 3.*ripe, raw"),
        ("_classes.csv", ONE_HOT.replace("c.png, 0, 1", "c.png, 0, l"), "line 4: 'l' in column"),
        ("metadata.csv", "file_name,text\na.png,x\nb.png,y\n", "as captions do"),
        ("metadata.csv", "file_name,label\na.png,x\ngone.png,y\n", r"gone\.png \(not in the"),
        ("metadata.jsonl", '{"file_name": "a.png"}\n{"file', r"set/metadata.jsonl, line 2"),
        ("train.csv", "path,label\na.png,x\n", r"as data.source, such as .*train\.csv"),
    ],
)
def test_folders_whose_lists_cannot_be_used(root, name, text, message):
    write(tree(root, *FILES) / name, text)
    with pytest.raises(InputError, match=message):
        load(root)
    assert len(read_images(root, shape=(4, 6, 3), resize="crop").split) == 3


@pytest.mark.parametrize(
    ("name", "folders"),
    [
        ("train.csv", ["images"]),
        ("train.csv", ["."]),
        ("train.csv", ["train_images", "test_images", "train_masks"]),
        ("trainLabels.csv", ["train/train", "test/test"]),
        ("labels.csv", ["images", "masks"]),
        ("val.csv", ["jpeg/train"]),
        ("meta/train.csv", ["images"]),
    ],
)
@pytest.mark.parametrize("cells", [("1", "2", "3"), ("1.png", "2.png", "3.png")])
def test_names_are_found_in_the_folder_that_the_list_describes(root, name, folders, cells):
    tree(root, *(f"{folder}/{i}.png" for folder in folders for i in (1, 2, 3)))
    (root / "meta").mkdir()
    dataset = load(write_columns(root / name, id=cells, label=CLASSES))
    assert (reds(dataset.train), named(dataset)) == ([0, 1, 2], CLASSES)


@pytest.mark.parametrize(
    "text",
    [
        "image_id,label\nx.1,raw\ny,ripe\nz,raw\n",
        "x.1,raw\ny,ripe\nz,raw\n",
        "img,state\nx.1,raw\ny,ripe\nz,raw\n",
        "Fruit,\nid,state\nx.1,raw\ny,ripe\nz,raw\n",
        "image,ripe,raw\nx.1,0,1\ny,1,0\nz,0,1\n",
        ",patient,image_name,target\n0,y,x.1,raw\n1,y,y,ripe\n2,y,z,raw\n",
        "x.1 raw\ny ripe\nz raw\n",
    ],
)
def test_ids_without_suffixes_in_several_folders(root, text):
    tree(root, "part_1/x.1.JPG", "part_1/y.png", "part_2/z.jpeg")
    dataset = load(write(root / "list.csv", text))
    assert (reds(dataset.train), named(dataset)) == ([0, 1, 2], CLASSES)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["day/1.png", "day/2.png", "night/1.png", "night/2.png"], "day/1.png or .*night/"),
        (["1.png", "1.jpg", "2.png"], r"line 2: this could be .*1\.jpg or .*1\.png"),
        (["images/2.png"], r"1 \(no image beside train.csv has this name\)"),
        (["test/1.png", "test/2.png"], "no column of image files"),
    ],
)
def test_ids_that_name_no_one_image(root, files, message):
    with pytest.raises(InputError, match=message):
        load(write(tree(root, *files) / "train.csv", "id,label\n1,raw\n2,ripe\n"))


def test_ids_are_not_taken_from_masks_because_those_are_more_complete(root):
    tree(root, "photos/1.png", "masks/1.png", "masks/2.png", "masks/3.png")
    with pytest.raises(InputError, match="line 2: this could be"):
        load(write_columns(root / "train.csv", id=[1, 2, 3], label=CLASSES))


def test_ids_that_each_part_counts_anew_are_not_all_taken_from_one(root):
    tree(root, "data/train/1.png", "data/train/2.png", "data/test/1.png")
    rows = {"label": CLASSES, "split": ["train", "train", "test"]}
    with pytest.raises(InputError, match="with its folder and suffix"):
        load(write_columns(root / "labels.csv", id=[1, 2, 1], **rows))
    dataset = load(write_columns(root / "labels.csv", id=["train/1", "train/2", "test/1"], **rows))
    assert (reds(dataset.train), reds(dataset.test)) == ([0, 1], [2])


@pytest.mark.parametrize("suffix", ["csv", "txt", "tsv"])
@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("a.png 0\nb.png 1\nc.png 0\n", ["0", "1", "0"]),
        ("a.png   raw\nb.png  ripe\nc.png   raw\n", CLASSES),
        ("# Fruit\npath label\na.png raw\nb.png ripe\nc.png raw\n", CLASSES),
        ("a.png raw,\nb.png ripe,\nc.png raw,\n", CLASSES),
        ("a.png 0\nb (1).png 1\nc.png 0\n", ["0", "1", "0"]),
        ('a.png raw\n"b (1).png" ripe\nc.png raw\n', CLASSES),
    ],
)
def test_spaces_separate_cells_in_a_file_of_any_name(root, suffix, text, classes):
    tree(root, "a.png", "b (1).png" if "(1)" in text else "b.png", "c.png")
    dataset = load(write(root / f"list.{suffix}", text))
    assert (reds(dataset.train), named(dataset)) == ([0, 1, 2], classes)
    assert predicted(root / f"list.{suffix}") == [0, 1, 0]


def test_two_candidate_columns_need_the_key(root):
    path = write(tree(root, *FILES) / "labels.csv", "a.png  0.0  x\nb.png  1.0  x\nc.png  0.0  y\n")
    with pytest.raises(InputError, match=r"label_column to one of 2 \(such as '0.0'\), 3 "):
        load(path)
    assert named(load(path, label_column=2)) == ["0", "1", "0"]
    assert named(load(path, label_column="3")) == ["x", "x", "y"]
    for wrong in ("0", "1", "4", "kind"):
        with pytest.raises(InputError, match=f"label_column={wrong} does not name .* one of 2 "):
            load(path, label_column=wrong)


def test_the_cache_follows_the_label_column(root):
    columns = {"path": FILES, "first": ["x", "y", ""], "second": ["", "q", "p"]}
    path = write_columns(tree(root, *FILES) / "a.csv", **columns)
    expected = {"first": ({0: "x", 1: "y"}, [2]), "second": ({1: "q", 2: "p"}, [0])}
    for column in ("first", "second", "first"):
        dataset = load(path, label_column=column)
        assert (read(dataset), reds(dataset.unlabeled)) == expected[column]


def test_a_rival_to_the_named_column_is_pointed_out(root):
    columns = {"path": FILES, "label": [1, 1, 0], "Class Name": CLASSES}
    path = write_columns(tree(root, *FILES) / "a.csv", **columns)
    assert "not from column 'Class Name' (data.label_column)" in load(path).notes[0]
    dataset = load(path, label_column="class_name", unlabeled=str(path))
    assert named(dataset) == named(dataset, "unlabeled") == CLASSES


def test_columns_of_zeros_and_ones_are_not_always_one_hot(root):
    path = write_columns(tree(root, *FILES) / "a.csv", path=FILES, old=[0, 1, 0], red=[0, 0, 1])
    with pytest.raises(InputError, match="label_column to one of old"):
        load(path)
    write_columns(path, path=FILES, target=[0, 1, 0], benign=[1, 0, 1])
    assert named(load(path)) == ["0", "1", "0"]


def test_an_ordinary_list_may_have_roboflows_name(root):
    columns = {"path": FILES, "target": [0, 1, 0], "split": ["train", "train", "test"]}
    dataset = load(write_columns(tree(root, *FILES) / "_classes.csv", **columns))
    assert (read(dataset), read(dataset, "test")) == ({0: "0", 1: "1"}, {2: "0"})


def test_a_first_row_of_the_class_y_is_no_header(root):
    path = write(tree(root, *FILES) / "a.csv", "a.png,y\nb.png,x\nc.png,y\n")
    assert named(load(path)) == ["y", "x", "y"]
    assert named(sources.load(config_for(path), legacy=True)) == ["x", "y"]


@pytest.mark.parametrize(
    ("first", "unlabeled"), [("sep=,", []), ("My fruit,\n,", []), ("d.png,", [3])]
)
def test_a_list_without_a_header_may_start_with_a_title_or_a_blank_label(root, first, unlabeled):
    text = f"{first}\na.png,0\nb.png,1\nc.png,0\n"
    dataset = load(write(tree(root, *FILES, "d.png") / "a.csv", text))
    assert read(dataset) == {0: "0", 1: "1", 2: "0"}
    assert (reds(dataset.unlabeled) if dataset.unlabeled else []) == unlabeled


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (CLASSES, CLASSES),
        ([1, None, 0], ["1", "0"]),
        ([True, False, True], ["True", "False", "True"]),
        ([["raw"], [], ["so, so"]], ["raw", "so, so"]),
        ([[0, 1], [1, 0], None], ["1", "0"]),
    ],
)
def test_typed_lists(root, suffix, labels, classes):
    columns = {"image": [{"path": name} for name in FILES], "box": [[1, 2]] * 3, "labels": labels}
    assert named(load(write_columns(tree(root, *FILES) / f"a.{suffix}", **columns))) == classes


def test_several_classes_for_one_image_are_refused(root):
    labels = [["raw"], ["raw", "ripe"], ["ripe"]]
    with pytest.raises(InputError, match="line 2: the image has the classes raw, ripe"):
        load(write_columns(tree(root, *FILES) / "a.jsonl", path=FILES, labels=labels))
    assert predicted(root / "a.jsonl") is None


def test_images_stored_in_parquet(root):
    images = [
        {"bytes": (tree(root, *FILES) / name).read_bytes(), "path": "c.png"} for name in FILES
    ]
    dataset = load(write_columns(root / "a.parquet", image=images, kind=CLASSES))
    assert (reds(dataset.train), named(dataset)) == ([0, 1, 2], CLASSES)
    assert dataset.train.paths[1] == f"{root}/a.parquet[1]"


def test_accented_paths_under_an_ascii_locale(root):
    names = ["é/ü.png", "é/猫.png"]
    write_columns(tree(root, *names) / "metadata.csv", file_name=names, label=["é", "猫"])
    write_columns(root / "ids.csv", id=["ü", "猫"], label=["é", "猫"])
    write_columns(root / "gone.csv", path=[*names, "ø.png"], label=["é", "猫", "é"])
    given = [root, root / "metadata.csv", root / "ids.csv", root / "gone.csv"]
    script = """
import json, pathlib, sys
from tests.datasets.images import load, named
assert sys.getfilesystemencoding() == "ascii" or sys.platform == "darwin"
found = [load(pathlib.Path(path), skip_unreadable=True) for path in sys.argv[1:]]
facts = [[named(x), x.train.paths[1][-7:], [y.reason for y in x.unreadable]] for x in found]
print(json.dumps(facts))
"""
    result = subprocess.run(
        [sys.executable, "-c", script, *given, shutil.make_archive(root, "zip", root)],
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        cwd=os.path.dirname(__file__) + "/../..",
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr
    reasons = [[], [], [], ["No such file or directory"], []]
    assert json.loads(result.stdout) == [[["é", "猫"], names[1], each] for each in reasons]
