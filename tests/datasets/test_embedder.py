import os
import shutil
import signal
import sqlite3
import time

import numpy as np
import pytest
from PIL import Image

from agls_jax.config import DataConfig
from agls_jax.datasets import decoding, sources, splits
from agls_jax.datasets.dataset import BackboneSpec
from agls_jax.datasets.embedder import Embedder, Extractor
from agls_jax.datasets.feature_cache import FeatureCache
from agls_jax.errors import InputError, Stopped
from agls_jax.progress import Advance, Message
from tests.datasets.images import named, noise, save, tree

NAMES = ("cat/0.png", "cat/1.png", "dog/2.png", "dog/3.png", "dog/4.png")


class Backbone:
    """Its features are an image's height, width and first pixel, plus `error`."""

    def __init__(self, cache):
        self.cache, self.checksum, self.error = cache, "a", 0
        self.on_image = lambda: None

    def embed(self, images):
        batch = []
        for image in images:
            self.embedded += 1
            self.on_image()
            batch.append([*image.shape[:2], *image[0, 0]])
            if len(batch) == 2:
                yield np.float32(batch) + self.error
                batch = []
        if batch:
            yield np.float32(batch) + self.error

    def load(self, source, deadline=np.inf, required=True, **options):
        config = DataConfig(source=str(source), dir=str(self.cache), **options)
        spec = BackboneSpec("mine", "", self.checksum, config.image_size or 8, config.resize)
        self.embedded, self.events = 0, []
        cache = FeatureCache(config.dir, self.events.append, required=required)
        extractor = Extractor(spec, 5, self.embed)
        embedder = Embedder(lambda: extractor, cache, self.events.append, deadline)
        return sources.load(config, embedder=embedder)


@pytest.fixture
def backbone(tmp_path):
    return Backbone(tmp_path / "cache")


@pytest.fixture
def photos(tmp_path):
    return tree(tmp_path / "photos", *NAMES)


def reds(split):
    return split.inputs()[:, 2].tolist()


def damage_pixels(path):
    """Writes a PNG whose header and end are whole."""
    Image.fromarray(noise(20, 20, 3)).save(path)
    content = path.read_bytes()
    path.write_bytes(content[:43] + b"\xff" * 200 + content[243:])


def test_a_folder_and_its_pile_become_features(backbone, photos, tmp_path):
    save(tmp_path / "pile/a.png", 77, mode="L")
    dataset = backbone.load(photos, unlabeled=str(tmp_path / "pile"))
    assert reds(dataset.train) == [0, 1, 2, 3, 4]
    assert named(dataset) == ["cat", "cat", "dog", "dog", "dog"]
    assert dataset.train.paths[2] == str(photos / "dog/2.png")
    assert dataset.unlabeled.inputs().tolist() == [[4, 4, 77, 77, 77]]
    assert backbone.events[-1] == Advance("Embedding 6 images", 6, 6)
    assert os.listdir(backbone.cache) == ["features.sqlite"]


@pytest.mark.parametrize(
    ("size", "resize", "expected"),
    [((30, 20), "crop", [8, 8]), ((30, 5), "crop", [5, 5]), ((30, 5), "stretch", [8, 5])],
)
@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_files_and_arrays_are_reduced_alike(backbone, tmp_path, size, resize, expected, channels):
    images = noise(2, *size, *channels)
    np.savez(tmp_path / "a.npz", train_images=images, train_labels=[0, 1])
    for label, image in enumerate(images):
        Image.fromarray(image).save(save(tmp_path / f"files/{label}/a.png"))
    arrays = backbone.load(tmp_path / "a.npz", resize=resize).train
    assert arrays.inputs()[0, :2].tolist() == expected
    assert arrays.paths[1] == f"{tmp_path}/a.npz:train[1]"
    files = backbone.load(tmp_path / "files", resize=resize).train
    assert backbone.embedded == 0
    np.testing.assert_array_equal(files.digests(), arrays.digests())


def test_only_what_is_new_is_decoded(backbone, photos, tmp_path, monkeypatch):
    backbone.load(photos)
    moved = photos.rename(tmp_path / "moved")
    archive = shutil.make_archive(tmp_path / "zipped", "zip", moved)
    with monkeypatch.context() as blind:
        blind.setattr(decoding, "_opened", None)
        for source in (moved, archive):
            assert reds(backbone.load(source).train) == [0, 1, 2, 3, 4]
        backbone.load(moved)
        assert backbone.events == []
    save(moved / "cat/0.png", (50, 0, 0))
    save(moved / "dog/5.png", (60, 0, 0))
    assert reds(backbone.load(moved).train) == [50, 1, 2, 3, 4, 60]
    assert backbone.embedded == 2


def test_other_weights_and_settings_are_embedded_anew(backbone, photos):
    for options in ({}, {"image_size": 2}, {"resize": "stretch"}):
        backbone.load(photos, **options)
        assert backbone.embedded == 5
    backbone.checksum = "b"
    backbone.load(photos)
    assert backbone.embedded == 5


def test_duplicates_are_embedded_once(backbone, photos):
    shutil.copy(photos / "cat/0.png", photos / "dog/copy.png")
    save(photos / "cat/0a.bmp", (0, 100, 200))
    train = backbone.load(photos).train
    assert (reds(train), backbone.embedded) == ([0, 0, 1, 2, 3, 4, 0], 5)
    assert len(set(train.digests())) == 5


def test_digests_and_fingerprints_ignore_the_rounding_of_features(backbone, photos, tmp_path):
    def fingerprint(dataset):
        divided = splits.divide(dataset, DataConfig(), seed=0, needs_unlabeled=False)
        return splits.fingerprint(divided)

    here = backbone.load(photos)
    backbone.cache, backbone.error = tmp_path / "elsewhere", 1e-4
    there = backbone.load(photos)
    assert reds(here.train) != reds(there.train)
    assert fingerprint(here) == fingerprint(there)
    joined = there.train.take([3]).joined(there.train.take([1, 0]))
    for field in ("labels", "paths", "image_digests"):
        assert getattr(joined, field).tolist() == getattr(here.train, field)[[3, 1, 0]].tolist()
    assert joined.inputs().tolist() == there.train.inputs([3, 1, 0]).tolist()
    save(photos / "cat/0.png", (50, 0, 0))
    assert fingerprint(backbone.load(photos)) != fingerprint(there)


@pytest.mark.parametrize("name", ["cut.png", "cut.jpg", "text.jpg", "empty.jpg"])
def test_plainly_unreadable_files_are_refused_before_any_embedding(backbone, photos, name):
    bad = save(photos.parent / "pile/good.png").with_name(name)
    Image.fromarray(noise(40, 40, 3)).save(bad)
    bad.write_bytes({"c": bad.read_bytes()[:-300], "t": b"words", "e": b""}[name[0]])
    with pytest.raises(InputError, match=f"Cannot read 1 image: .*{name}"):
        backbone.load(photos, unlabeled=str(bad.parent))
    assert backbone.embedded == 0


def test_a_file_that_fails_late_loses_no_work(backbone, photos):
    damage_pixels(photos / "cat/1.png")
    with pytest.raises(InputError, match=r"Cannot read 1 image: .*1\.png"):
        backbone.load(photos)
    dataset = backbone.load(photos, skip_unreadable=True)
    assert (reds(dataset.train), backbone.embedded) == ([0, 2, 3, 4], 0)
    assert named(dataset) == ["cat", "dog", "dog", "dog"]
    assert dataset.notes[-1].startswith("Left out 1 image")


def test_a_file_that_changes_meanwhile_does_not_poison_the_cache(backbone, photos, monkeypatch):
    def probe(file):
        save(photos / "cat/0.png", (50, 0, 0))
        return file

    with monkeypatch.context() as racing, pytest.raises(InputError, match="changed while"):
        racing.setattr(decoding, "probe", probe)
        backbone.load(photos)
    assert reds(backbone.load(tree(photos, *NAMES)).train) == [0, 1, 2, 3, 4]


def test_dark_files_are_noted_from_the_cache_too(backbone, tmp_path):
    for name in ("a/0.png", "b/0.png"):
        save(tmp_path / "dark" / name, (9, 8, 7))
    assert all("very dark" in backbone.load(tmp_path / "dark").notes[-1] for _ in range(2))


def test_vectors_need_no_backbone(tmp_path):
    np.savez(tmp_path / "a.npz", train_features=np.eye(2), train_labels=[0, 1])
    embedder = Embedder(pytest.fail, FeatureCache(None))
    dataset = sources.load(DataConfig(source=str(tmp_path / "a.npz")), embedder=embedder)
    assert dataset.backbone is None


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGUSR1"])
def test_a_signal_stops_the_work_and_keeps_it(backbone, photos, name):
    backbone.on_image = lambda: backbone.embedded == 3 and signal.raise_signal(signal.Signals[name])
    with pytest.raises(Stopped, match=f"stopped by {name}"):
        backbone.load(photos)
    assert reds(backbone.load(photos).train) == [0, 1, 2, 3, 4]
    assert backbone.embedded == 2


def test_every_start_makes_headway_under_a_time_limit(backbone, photos):
    for _ in range(4):
        with pytest.raises(Stopped, match="the time limit"):
            backbone.load(photos, deadline=time.monotonic())
    assert reds(backbone.load(photos, deadline=time.monotonic()).train) == [0, 1, 2, 3, 4]


def test_another_run_sees_features_before_the_first_has_ended(backbone, photos, monkeypatch):
    monkeypatch.setattr("agls_jax.datasets.feature_cache._SECONDS_BETWEEN_WRITES", 0)
    other = Backbone(backbone.cache)
    backbone.on_image = lambda: backbone.embedded == 3 and other.load(photos)
    assert reds(backbone.load(photos).train) == [0, 1, 2, 3, 4]
    assert (backbone.embedded, other.embedded) == (3, 3)


def test_a_damaged_cache_is_never_misread(backbone, photos):
    expected, file = backbone.load(photos).train.inputs(), backbone.cache / "features.sqlite"
    whole = file.read_bytes()
    used = np.flatnonzero(np.frombuffer(whole, np.uint8))
    flipped = [whole[:i] + bytes([whole[i] ^ 0x81]) + whole[i + 1 :] for i in used[20::23]]
    for content in (b"", b"nonsense" * 99, whole[:5000], *flipped):
        file.write_bytes(content)
        np.testing.assert_array_equal(backbone.load(photos).train.inputs(), expected)


def test_a_cache_that_cannot_be_written(backbone, photos):
    backbone.cache.write_text("a file, where a folder should be")
    with pytest.raises(InputError, match=r"Cannot keep the features in .* Set data\.dir"):
        backbone.load(photos)
    assert reds(backbone.load(photos, required=False).train) == [0, 1, 2, 3, 4]
    assert sum(isinstance(event, Message) for event in backbone.events) == 1


def test_a_locked_cache_is_not_taken_for_a_damaged_one(backbone, photos, monkeypatch):
    monkeypatch.setattr("agls_jax.datasets.feature_cache._SECONDS_TO_WAIT", 0)
    backbone.load(photos)
    other = sqlite3.connect(backbone.cache / "features.sqlite")
    other.execute("BEGIN EXCLUSIVE")
    with pytest.raises(InputError, match="database is locked"):
        backbone.load(photos)
    other.close()
    backbone.load(photos)
    assert backbone.embedded == 0
