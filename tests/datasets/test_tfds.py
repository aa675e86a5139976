"""Data sets that TFDS itself writes here, from images made in memory."""

import io
import os
import shutil
import struct

import numpy as np
import pytest
import tensorflow_datasets as library
from PIL import Image

from agls_jax.config import DataConfig
from agls_jax.datasets import official, sources, tfds
from agls_jax.errors import InputError
from tests.datasets.images import named, noise

IMAGES = noise(9, 32, 32, 3)
NAMES = ["cat", "ant", "bee"]


class AglsToy(library.core.GeneratorBasedBuilder):
    VERSION = library.core.Version("1.0.0")

    def __init__(self, **options):
        super().__init__(**{**options, "file_format": "array_record"})

    def _info(self):
        features = {
            "id": library.features.Text(),
            "image": library.features.Image(shape=(32, 32, 3)),
            "label": library.features.ClassLabel(names=NAMES),
            "coarse_label": library.features.ClassLabel(num_classes=1),
        }
        return library.core.DatasetInfo(
            builder=self, features=library.features.FeaturesDict(features)
        )

    def _split_generators(self, dl_manager):
        rows = {"train": range(6), "test": range(6, 8), "unlabelled": [8]}
        return {name: self._generate_examples(its) for name, its in rows.items()}

    def _generate_examples(self, rows):
        for row in rows:
            label = row % 3 if row < 8 else -1
            png = io.BytesIO()
            Image.fromarray(IMAGES[row]).save(png, "PNG")
            png.seek(0)
            yield row, {"id": f"x_{row}", "image": png, "label": label, "coarse_label": 0}


def load(source, root):
    return sources.load(DataConfig(source=source, dir=str(root)))


def assert_is_toy(dataset):
    np.testing.assert_array_equal(dataset.train.inputs(), IMAGES[:6])
    np.testing.assert_array_equal(dataset.test.inputs(), IMAGES[6:8])
    assert named(dataset) == NAMES * 2


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    return tmp_path_factory.mktemp("prepared")


@pytest.fixture
def root(prepared, tmp_path, monkeypatch):
    """A copy of the toy data set, which the first test to ask for it has TFDS prepare."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "usual"))
    monkeypatch.setattr(official, "fetch", lambda *_: pytest.fail("a download"))
    monkeypatch.setattr(tfds, "_has_tensorflow", lambda: True)
    assert_is_toy(load("tfds:agls_toy", prepared))
    monkeypatch.setattr(tfds, "_has_tensorflow", lambda: False)
    return shutil.copytree(prepared / "agls_toy", tmp_path / "data/agls_toy").parent


def to_tfrecord(folder):
    """Rewrites the shards as TFRecord files, with checksums of zero."""
    for shard in folder.glob("*.array_record-*"):
        records = [struct.pack("<QI", len(r), 0) + r + bytes(4) for r in tfds._array_records(shard)]
        shard.with_name(shard.name.replace("array_record", "tfrecord")).write_bytes(
            b"".join(records)
        )
        shard.unlink()
    info = folder / "dataset_info.json"
    info.write_text(info.read_text().replace("array_record", "tfrecord"))


@pytest.mark.parametrize("name", ["tfds:agls_toy", "tfds:agls_toy:1.0.0"])
def test_array_records_are_read_in_the_order_of_their_ids(root, name):
    dataset = load(name, root)
    assert_is_toy(dataset)
    np.testing.assert_array_equal(dataset.unlabeled.inputs(), IMAGES[8:])


def test_tfrecords(root):
    to_tfrecord(root / "agls_toy/1.0.0")
    assert_is_toy(load("tfds:agls_toy", root))


@pytest.mark.parametrize("convert", [to_tfrecord, lambda folder: None])
def test_a_cut_off_shard(root, convert):
    convert(root / "agls_toy/1.0.0")
    (shard,) = root.glob("agls_toy/1.0.0/*-train.*")
    shard.write_bytes(shard.read_bytes()[:5000])
    with pytest.raises(InputError, match="prepare it again"):
        load("tfds:agls_toy", root)


def test_a_named_data_set_is_found_in_tfdss_own_folder(root):
    shutil.copytree(root / "agls_toy", os.environ["TFDS_DATA_DIR"] + "/cifar10")
    dataset = load("cifar10", root)
    assert_is_toy(dataset)
    assert dataset.unlabeled is None


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tfds:absent", r"not prepared.*agls_jax\[tensorflow\]"),
        ("tfds:agls_toy:2.0.0", "not prepared"),
        ("tfds:community:name", "not of the form"),
    ],
)
def test_names_that_cannot_be_read(root, name, message):
    with pytest.raises(InputError, match=message):
        load(name, root)
