import os
import shutil
import unicodedata
import zipfile

import pytest

from agls_jax.datasets import limits
from agls_jax.errors import InputError
from tests.datasets.images import load, named, reds, save, tree


@pytest.fixture
def root(tmp_path):
    return tmp_path / "photos"


def test_a_class_has_one_number_in_every_part(root):
    train = ("train/ant/1.png", "train/bee/1.png", "train/cat/deeper/1.png")
    dataset = load(tree(root, *train, "Test/ant/1.png", "Test/cat/1.png", "valid/bee/1.png"))
    assert dataset.class_names == ("ant", "bee", "cat")
    assert (dataset.test.labels.tolist(), reds(dataset.test)) == ([0, 2], [3, 4])
    assert named(dataset, "validation") == ["bee"]
    assert dataset.train.paths[2] == str(root / train[2])
    assert dataset.notes == ()


def test_numbered_folders_keep_their_names(root):
    dataset = load(tree(root, "10/a.png", "1/a.png", "2/a.png"))
    assert dataset.class_names == ("1", "2", "10")
    assert dict(zip(reds(dataset.train), named(dataset), strict=True)) == {0: "10", 1: "1", 2: "2"}


def test_litter_is_neither_a_class_nor_an_image(root):
    litter = (".ipynb_checkpoints/a.png", "__MACOSX/ant/a.png", "ant/._x.jpg", "ant/Thumbs.db")
    tree(root, "ant/a.png", "bee/no_suffix", *litter)
    for name in (".DS_Store", "README", "ant/README.md"):
        (root / name).write_text("text")
    (root / "empty").mkdir()
    dataset = load(root)
    assert (named(dataset), dataset.class_names) == (["ant", "bee"], ("ant", "bee"))
    assert "Passed over 2 files" in dataset.notes[0]


def test_a_run_folder_among_the_classes_is_not_one(root):
    tree(root, "ant/a.png", "bee/a.png", "runs/own_data/plots/reliability.png")
    for name in ("config.json", "history.jsonl"):
        (root / "runs/own_data" / name).write_text("")
    assert load(root).class_names == ("ant", "bee")


def test_odd_names_stay_text(root):
    decomposed = unicodedata.normalize("NFD", "café")
    tree(root, "train/<b>x/=1+1.png", "train/=1+1/a.png", "train/café/a.png")
    tree(root, f"test/{decomposed}/" + os.fsdecode(b"\xe9.png"))
    dataset = load(root)
    assert dataset.class_names == ("<b>x", "=1+1", "café")
    assert named(dataset, "test") == ["café"]
    assert dataset.test.paths[0].endswith("\\xe9.png")


def test_a_class_may_be_called_train(root):
    assert named(load(tree(root, "bus/a.png", "train/a.png"))) == ["bus", "train"]


def test_images_outside_class_folders_are_accounted_for(root):
    tree(root, "train/ant/a.png", "train/bee/a.png", "test/1.png", "test/2.png", "sample.png")
    dataset = load(root)
    assert dataset.test is None and reds(dataset.unlabeled) == [2, 3]
    assert "Not used: 1 image" in dataset.notes[0] and "sample.png" in dataset.notes[0]
    assert "Taken as unlabelled: 2 images" in dataset.notes[1]


def test_the_unlabelled_folder_is_not_a_class(root):
    tree(root, "ant/a.png", "bee/a.png", "unlabelled/a.png")
    assert reds(load(root).unlabeled) == [2]
    save(root / "pile/day 1/a.png", (77, 0, 0), size=(30, 20))
    dataset = load(root, unlabeled=str(root / "pile"))
    assert dataset.class_names == ("ant", "bee")
    assert reds(dataset.unlabeled) == [77] and dataset.unlabeled.shape == dataset.train.shape


def test_links_are_followed_but_not_in_circles(root, tmp_path):
    tree(root, "ant/a.png")
    (root / "bee").symlink_to(tree(tmp_path / "elsewhere", "b.png"))
    (root / "ant/loop").symlink_to(root)
    assert named(load(root)) == ["ant", "bee"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.png", "b.png"], "no class folders"),
        (["train/a.png", "test/b.png"], "no class folders"),
        ([".hidden/a.png"], "no image files"),
        (["train/ant/a.png", "train/cat/a.png", "test/Cat/a.png"], "'Cat'.*did you mean 'cat'"),
    ],
)
def test_layouts_that_cannot_be_trained_on(root, names, message):
    with pytest.raises(InputError, match=message):
        load(tree(root, *names))


def test_unreadable_images_are_named_and_skipped_only_on_request(root, tmp_path):
    tree(root, "ant/1.png", "ant/3.png", "bee/1.png")
    (root / "ant/2.jpg").write_text("<html>")
    (root / "bee/0.png").symlink_to("gone.png")
    pile = tree(tmp_path / "pile", "a.png")
    (pile / "b.heic").touch()
    with pytest.raises(InputError, match=r"3 images.*2\.jpg.*0\.png.*b\.heic.*skip_unreadable"):
        load(root, unlabeled=str(pile))
    dataset = load(root, unlabeled=str(pile), skip_unreadable=True)
    assert (reds(dataset.train), named(dataset)) == ([0, 1, 2], ["ant", "ant", "bee"])
    assert len(dataset.unreadable) == 3 and "2.jpg" in dataset.notes[-1]


def test_a_folder_with_nothing_readable(root):
    save(root / "ant/a.png").write_text("text")
    with pytest.raises(InputError, match=r"No image .* can be read.*a\.png"):
        load(root, skip_unreadable=True)


@pytest.fixture
def archive(root, tmp_path):
    tree(root, "train/ant/a.png", "train/bée/a.png", "test/bée/a.png")
    path = shutil.make_archive(tmp_path / "photos", "zip", tmp_path, "photos")
    with zipfile.ZipFile(path, "a") as file:
        file.writestr("__MACOSX/photos/._a.png", "litter")
    return tmp_path / "photos.zip"


def test_a_zip_archive_reads_as_its_folder_does(root, archive):
    zipped, plain = load(archive), load(root)
    assert zipped.class_names == plain.class_names == ("ant", "bée")
    assert (reds(zipped.train), reds(zipped.test), named(zipped, "test")) == ([0, 1], [2], ["bée"])
    assert zipped.test.paths[0] == f"{archive}/photos/test/bée/a.png"


def test_archives_that_are_too_large_or_cut_off(archive, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ARCHIVE_BYTES", 100)
    with pytest.raises(InputError, match="limit for an archive"):
        load(archive)
    archive.write_bytes(archive.read_bytes()[:200])
    with pytest.raises(InputError, match="not a whole zip"):
        load(archive)
