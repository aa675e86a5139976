import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from agls_jax.config import DataConfig
from agls_jax.config.validation import resolve
from agls_jax.datasets import decoding, sources, splits
from agls_jax.datasets.unlabeled_images import read_images
from agls_jax.errors import InputError
from agls_jax.files.writing import write_csv
from tests.datasets.images import named, noise, reds, save, tree
from tests.datasets.test_embedder import Backbone

LABELLED = ("train/cat/0.png", "train/cat/1.png", "train/dog/2.png", "train/dog/3.png")
HELD_OUT = ("test/cat/4.png", "val/dog/5.png")
PILE = ("6.png", "7.png", "8.png", "é.png")
LEARN = ("path", "label", "suggested", "confidence", "purpose")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An image's red value is the number in its name, and 9 in é.png."""
    names = [*(f"set/{name}" for name in LABELLED + HELD_OUT), *(f"pile/{name}" for name in PILE)]
    monkeypatch.chdir(tree(tmp_path / "project", *names))
    return Path.cwd()


def plain(name, *rows):
    write_csv(name, ("path", "label"), rows)
    return name


def learn(name, *rows):
    write_csv(name, LEARN, [(*row, "cat", 0.5, "learn") for row in rows])
    return name


def load(*labels, source="set", unlabeled="pile", **options):
    return sources.load(DataConfig(source, "cache", unlabeled, labels=labels, **options))


def classes(dataset, part="train"):
    return dict(zip(reds(getattr(dataset, part)), named(dataset, part), strict=True))


def test_tables_correct_add_and_remove_in_order():
    first = learn("a.csv", ("pile/6.png", "dog"), ("pile/7.png", ""), ("pile/8.png", "(None)"))
    second = plain(
        "b.csv",
        ("pile/6.png", "cat"),
        ("pile/é.png", "dog"),
        ("pile/7.png", "n/a"),
        ("set/train/cat/0.png", "cat"),
        ("set/train/dog/3.png", "(none)"),
        ("set/test/cat/4.png", "dog"),
        ("set/val/dog/5.png", "cat"),
    )
    dataset = load(first, second)
    assert classes(dataset) == {0: "cat", 1: "cat", 2: "dog", 6: "cat", 9: "dog"}
    assert (classes(dataset, "test"), classes(dataset, "validation")) == ({4: "dog"}, {5: "cat"})
    assert dataset.train.chosen.tolist() == [False, False, False, True, False]
    assert reds(dataset.unlabeled) == [7]
    assert dataset.notes[-2:] == (
        "Labels from a.csv: 1 new, 1 removed, 1 blank.",
        "Labels from b.csv: 1 new, 3 corrected, 1 unchanged, 1 removed, 1 blank.",
    )


def test_only_what_a_model_picked_from_the_pile_is_chosen():
    rows = [("pile/6.png", "dog", "cat", 0.1, True), ("set/train/cat/0.png", "dog", "", "", False)]
    write_csv("suspects.csv", ("path", "label", "suggested", "score", "flagged"), rows)
    later = learn("learn.csv", ("pile/7.png", "dog"), ("set/test/cat/4.png", "dog"))
    dataset = load(plain("fair.csv", ("pile/7.png", "cat")), "suspects.csv", later)
    assert reds(dataset.train.take(dataset.train.chosen)) == [6]
    assert dataset.test.chosen is None


def test_a_table_that_changes_nothing_keeps_the_fingerprint():
    def fingerprint(*labels):
        data = splits.divide(load(*labels), DataConfig(), seed=0, needs_unlabeled=True)
        return splits.fingerprint(data)

    assert fingerprint(learn("a.csv", ("set/train/cat/0.png", "cat"))) == fingerprint()
    row = ("pile/6.png", "cat")
    assert fingerprint(learn("a.csv", row))["train"] != fingerprint(plain("b.csv", row))["train"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (
            "path;label;suggested;score\r\npile\\6.png; DOG ;cat;0,5\r\npile\\7.png;;cat;0,1",
            "utf-16",
        ),
        ("Notes,Suggested,Label,Path\nhm,cat,dog,./pile/6.png\n,,,\n", "utf-8-sig"),
        ("pile/6.png,dog\npile/7.png,\n", "utf-8"),
        ("file\tanimal\n6.png\tdog\n", "utf-8"),
        ("path,label\npile/6.png,1\n", "utf-8"),
        ("My labels\nof Monday,\npath,label\npile/6.png,dog\npile/7.png,\n", "utf-8"),
    ],
)
def test_tables_as_they_are_saved(text, encoding):
    Path("a.csv").write_text(text, encoding, newline="")
    dataset = load("a.csv")
    assert (classes(dataset)[6], reds(dataset.unlabeled)) == ("dog", [7, 8, 9])


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("3", "3.0"),
        ("007", "7"),
        ("true", "TRUE"),
        ("-x", "-x"),
        ("big cat", "Big  cat"),
        ("NA", "NA"),
    ],
)
def test_labels_that_a_spreadsheet_changed(name, typed):
    Path("set/train/dog").rename(f"set/train/{name}")
    shutil.rmtree("set/val")
    dataset = load(plain("a.csv", ("pile/6.png", typed)))
    assert (classes(dataset)[6], len(dataset.class_names)) == (name, 2)


def test_new_classes_are_noted_and_a_corrected_one_is_forgotten():
    first = plain("a.csv", ("pile/6.png", "car"), ("pile/7.png", "ant"), ("pile/8.png", "dogg"))
    dataset = load(first, plain("b.csv", ("pile/8.png", "Ant")))
    assert dataset.class_names == ("cat", "dog", "ant", "car")
    assert named(dataset)[4:] == ["car", "ant", "ant"]
    assert "adds the classes 'car' (1), 'ant' (2)" in dataset.notes[-2]
    assert "line 2: 'car'" in dataset.notes[-1] and "misspelling of 'cat'" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\npile/6.png,cat\npile/7.png,dgo", "line 3: 'dgo' is no class; .* 'dog'"),
        ("path,label\npile/6.png,none", r"did you mean '\(none\)'"),
        ("pile/6.png,cat\npath,label\npile/7.png,dog", "line 1 is above the header"),
        ("path,label\npile/6.png,2", "no class number 2"),
        ("path,label\npile/60.png,cat", "line 2: 'pile/60.png' is in neither"),
        ("path,label\nother/6.png,cat", "like pile/6.png"),
        ("path,label\npile/6.png,cat\n,dog", "line 3"),
        ("path,label\npile/6.png,cat\n./pile/6.png,dog", "line 3: .* 'cat' in a.csv, line 2"),
        ("path,label,suggested\npile/6.png,,cat", "no label filled in"),
        ("path,suggested\npile/6.png,cat", "which column"),
        ("path,class,confidence,agreement,abstain\npile/6.png,cat,1,1,False", "which column"),
        ("pile/6.png,,cat,0.5,learn\npile/7.png,dog,cat,0.4,learn", "which column"),
    ],
)
def test_refusals(text, message):
    Path("a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load("a.csv")


def test_spellings_of_a_path(project):
    Path("link").symlink_to("pile")
    paths = ["../pile/6.png", f"{project}/pile/7.png", "link/8.png", "pile/e\u0301.png"]
    dataset = load(plain("lists/a.csv", *((path, "dog") for path in paths)))
    assert (reds(dataset.train)[4:], dataset.unlabeled) == ([6, 7, 8, 9], None)
    assert "by ending" not in dataset.notes[-1]


def test_a_moved_project_but_never_another_file(project, monkeypatch):
    plain("a.csv", (f"{project}/pile/6.png", "dog"), ("C:\\old\\set\\train\\cat\\0.png", "dog"))
    monkeypatch.chdir(shutil.copytree(project, project.with_name("copy")))
    dataset = load("a.csv")
    assert (classes(dataset)[6], classes(dataset)[0]) == ("dog", "dog")
    assert "2 paths matched by ending" in dataset.notes[-1]
    save(project / "pile/6.png", (99, 0, 0))
    found = classes(load("a.csv"))
    assert found[99] == found[0] == "dog" and 6 not in found
    with pytest.raises(InputError, match="in neither"):
        load(plain("a.csv", ("/old/set/test/cat/0.png", "dog")))
    save(Path("pile/0.png"), (50, 0, 0))
    with pytest.raises(InputError, match=r"could be pile/0\.png or set/|could be set/.* or pile/0"):
        load(plain("a.csv", ("0.png", "dog")))


def test_copies_leave_the_pile_and_unreadable_files_are_counted():
    shutil.copy("pile/6.png", "pile/again.png")
    shutil.copy("set/train/cat/0.png", "pile/junk.png")
    Path("pile/empty.png").touch()
    rows = ("pile/6.png", "dog"), ("set/train/cat/0.png", "(none)"), ("pile/empty.png", "cat")
    dataset = load(plain("a.csv", *rows), skip_unreadable=True)
    assert reds(dataset.unlabeled) == [7, 8, 9]
    assert "1 new, 1 removed, 1 unreadable" in dataset.notes[-2]


def test_an_unreadable_file_from_elsewhere_is_skipped_only_on_request():
    save(Path("more/a.png"), (50, 0, 0)).with_name("b.png").write_text("no image")
    labels = plain("a.csv", ("more/a.png", "dog"), ("more/b.png", "cat"))
    with pytest.raises(InputError, match=r"Cannot read 1 image: more/b\.png.*skip_unreadable"):
        load(labels)
    dataset = load(labels, skip_unreadable=True)
    assert reds(dataset.train) == [0, 1, 2, 3, 50]
    assert any(note.startswith("Left out 1 image") for note in dataset.notes)


@pytest.mark.parametrize(
    ("source", "unlabeled", "labels"),
    [
        ("", "pile", ["first.csv"]),
        ("pile", "", ["first.csv"]),
        ("pile", "./pile", ["first.csv"]),
        ("first.csv", "pile", []),
        ("first.csv", "", []),
        ("pile.zip", "", ["zipped.csv"]),
        ("zipped.csv", "pile.zip", []),
    ],
)
def test_a_pile_alone(source, unlabeled, labels):
    rows = [("6.png", "dog"), ("7.png", "Cat"), ("8.png", ""), ("é.png", "")]
    learn("first.csv", *((f"pile/{name}", label) for name, label in rows))
    learn("zipped.csv", *((f"pile.zip/top/{name}", label) for name, label in rows))
    with zipfile.ZipFile("pile.zip", "w") as archive:
        for name in PILE:
            archive.write(f"pile/{name}", f"top/{name}")
    dataset = load(*labels, source=source, unlabeled=unlabeled)
    assert (classes(dataset), dataset.class_names) == ({6: "dog", 7: "Cat"}, ("Cat", "dog"))
    assert reds(dataset.unlabeled) == [8, 9] and dataset.train.chosen.all()
    assert dataset.train.array is dataset.unlabeled.array


def test_folders_that_are_no_classes():
    tree(Path("days"), "mon/0.png", "mon/1.png", "tue/2.png")
    rows = ("days/mon/0.png", "cat"), ("days/tue/2.png", "dog")
    assert load(learn("a.csv", *rows), source="days", unlabeled="").class_names == ("cat", "dog")
    assert "as data.unlabeled" in load(plain("a.csv", *rows), source="days", unlabeled="").notes[0]


@pytest.mark.parametrize("array", [noise(5, 4, 4, 3), noise(5, 3).astype(np.float32)])
@pytest.mark.parametrize("source", ["", "pile.npy", "a.csv"])
def test_an_array_alone(array, source):
    np.save("pile.npy", array)
    plain("a.csv", ("pile.npy[3]", "10"), ("./pile.npy[1]", "2.0"))
    labels, unlabeled = ["a.csv"] * (source != "a.csv"), "pile.npy" * (source != "pile.npy")
    dataset = load(*labels, source=source, unlabeled=unlabeled)
    assert (named(dataset), dataset.class_names) == (["2", "10"], ("2", "10"))
    np.testing.assert_array_equal(dataset.train.inputs(), array[[1, 3]])
    np.testing.assert_array_equal(dataset.unlabeled.inputs(), array[[0, 2, 4]])


def test_rows_of_a_data_set_by_either_name():
    train, pile = noise(4, 4, 4, 1), noise(3, 4, 4, 1, seed=1)
    np.savez("data.npz", train_images=train, train_labels=[0, 1, 0, 1], unlabeled_images=pile)
    rows = ("data.npz:train[0]", 1), ("data.npz[2]", 0), ("data.npz:unlabeled[0]", 1)
    for unlabeled in ("", "data.npz"):
        dataset = load(plain("a.csv", *rows), source="data.npz", unlabeled=unlabeled)
        assert dataset.train.labels.tolist() == [1, 1, 0, 1, 1, 0]
        np.testing.assert_array_equal(dataset.train.inputs()[4:], pile[[0, 2]])
    config = DataConfig(labels=(plain("a.csv", ("train[1]", 0), ("unlabeled[1]", 1)),))
    dataset = sources.from_arrays(train, [0, 1, 0, 1], pile, config)
    assert (dataset.train.labels.tolist(), len(dataset.unlabeled)) == ([0, 0, 0, 1, 1], 2)
    dataset = load(plain("a.csv", ("digits:test[0]", "(none)")), source="digits", unlabeled="")
    assert len(dataset.test) == 499


@pytest.mark.parametrize("source", ["set", ""])
def test_a_second_pass_decodes_and_embeds_nothing(source, monkeypatch):
    first = learn("a.csv", ("pile/6.png", "dog"), ("pile/7.png", "cat"))
    second, backbone = learn("b.csv", ("pile/8.png", "dog")), Backbone("cache")
    load(first, source=source)
    backbone.load(source, unlabeled="pile", labels=(first,))
    monkeypatch.delattr(decoding, "decode")
    assert reds(load(first, second, source=source).unlabeled) == [9]
    dataset = backbone.load(source, unlabeled="pile", labels=(first, second))
    assert (backbone.embedded, dataset.train.inputs()[-3:, 2].tolist()) == (0, [6, 7, 8])
    assert named(dataset)[-3:] == ["dog", "cat", "dog"]


def test_predicting_a_suggested_list_takes_no_labels():
    options = {"shape": (4, 6, 3), "resize": "crop", "class_names": ("cat", "dog")}
    assert read_images(plain("a.csv", ("pile/6.png", "dog")), **options).split.labels == [1]
    inputs = read_images(learn("a.csv", ("pile/6.png", "dog")), **options)
    assert inputs.split.labels is None and "no fair sample" in inputs.notes[0]


def test_the_key_takes_one_path_or_several():
    def labels(value):
        return resolve({"data.labels": value}).data.labels

    assert (
        labels("a (1).csv, b.csv") == labels([Path("a (1).csv"), "b.csv"]) == ("a (1).csv", "b.csv")
    )
    assert labels("") == labels(None) == ()
    assert labels(plain("a,b.csv")) == ("a,b.csv",)
