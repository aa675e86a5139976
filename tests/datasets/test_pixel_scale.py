import numpy as np
import pytest
from PIL import Image

from agls_jax.config import DataConfig
from agls_jax.datasets import sources
from agls_jax.datasets.pixel_scale import PixelScale, is_black_and_white
from agls_jax.datasets.pixels import conform
from agls_jax.datasets.unlabeled_images import read_images
from agls_jax.errors import InputError
from tests.datasets.images import load, noise, tree

SHAPE = (5, 7, 1)
BRIGHT = noise(5, 7)
DARK = BRIGHT // 128


def read(images, **known):
    """The pixels of the first image, and the warnings."""
    events = []
    scale = PixelScale(setting="--pixel-scale", predicting=True, **known)
    pixels = conform(np.stack(images), SHAPE, "crop", scale, events.append)
    return pixels[0, ..., 0].tolist(), [each.text for each in events if each.level == "warning"]


@pytest.mark.parametrize(
    ("dark", "bright", "stored"),
    [
        (BRIGHT.astype(np.uint16), BRIGHT * np.uint16(257), np.uint16),
        (DARK.astype(np.float32), BRIGHT.astype(np.float32), np.uint8),
        (DARK.astype(np.float16) * 9, BRIGHT.astype(np.float16), np.uint8),
        (BRIGHT / 37, BRIGHT / 1.1, np.uint8),
    ],
)
def test_a_dark_image_is_its_png_alone_and_in_a_batch(tmp_path, dark, bright, stored):
    Image.fromarray(np.rint(dark).astype(stored)).save(tmp_path / "a.png")
    png = read_images(tmp_path / "a.png", shape=SHAPE, resize="crop").split.inputs()
    (alone, [warning]), together = read([dark]), read([dark, bright])
    assert together == (alone, []) and alone == png[0, ..., 0].tolist()
    assert "a guess" in warning and "--pixel-scale" in warning


@pytest.mark.parametrize(
    ("image", "known", "expected"),
    [
        (BRIGHT / 255, {}, BRIGHT),
        (DARK / 255, {}, DARK),
        (BRIGHT.astype(np.float16) / 255, {"train_type": "float"}, BRIGHT),
        (DARK * 0.201, {"train_type": "float", "train_white": 1}, DARK * 51),
        (BRIGHT * 1.0, {"train_type": "float", "train_white": 1}, BRIGHT),
        (BRIGHT.astype(np.uint16), {"train_type": "uint16"}, BRIGHT),
        (BRIGHT * np.uint16(4), {"train_type": "uint16", "train_white": 1020}, BRIGHT),
        (BRIGHT * 4.0, {"train_type": "uint16", "train_white": 1020}, BRIGHT),
        (BRIGHT, {"train_type": "uint16", "train_white": 1020}, BRIGHT),
        (BRIGHT.astype(np.uint16), {"stated": 255}, BRIGHT),
        (BRIGHT.astype(np.int32) * 4, {"stated": 1020, "train_type": "integer"}, BRIGHT),
        (DARK * 1.0, {"stated": 1}, DARK * 255),
        (DARK * 1.0, {"stated": 255}, DARK),
        (DARK, {"stated": 1}, DARK * 255),
        (BRIGHT, {"stated": 4095}, BRIGHT),
        (DARK > 0, {"stated": 255}, DARK * 255),
    ],
)
def test_a_scale_that_is_stated_trained_on_or_plain_needs_no_warning(image, known, expected):
    assert read([image], **known) == (expected.tolist(), [])


@pytest.mark.parametrize(("image", "white"), [(DARK * 0.7, 255), (DARK * 1.0, 1)])
def test_doubtful_floats_follow_the_train_images_with_a_warning(image, white):
    pixels, [warning] = read([image], train_type="float", train_white=white)
    assert pixels == (DARK * (255 // white)).tolist() and f"0 to {white}." in warning


def test_zeros_and_ones_are_black_and_white_if_the_train_images_were():
    assert is_black_and_white((DARK.mean(),), (DARK.std(),))
    assert not is_black_and_white((BRIGHT.mean() / 255,), (BRIGHT.std() / 255,))
    assert read([DARK * 1.0], black_and_white=True)[0] == (DARK * 255).tolist()


@pytest.mark.parametrize(
    ("image", "known", "message"),
    [
        ((BRIGHT / 255 - 0.13) / 0.31, {}, "without normalising"),
        ((BRIGHT / 255 - 0.13) / 0.31, {"stated": 255}, "without normalising"),
        (BRIGHT / 200, {}, "white as --pixel-scale"),
        (BRIGHT.astype(np.int16) * 16, {}, "white as --pixel-scale"),
        (BRIGHT, {"stated": 1}, "outside 0 to --pixel-scale=1"),
        (BRIGHT * 9.0, {"train_type": "float", "train_white": 1023}, "train images' 0 to 1023"),
        (BRIGHT * np.uint16(9), {"train_type": "uint16"}, "train images' 0 to 255. Give"),
        (BRIGHT, {"train_type": "uint8", "train_white": 1}, "train images' 0 to 1. Give"),
        *((BRIGHT, {"stated": bad}, "above 0") for bad in (0, -1, np.nan, np.inf, "255")),
    ],
)
def test_values_off_the_scale_are_refused(image, known, message):
    with pytest.raises(InputError, match=message):
        read([image], **known)


@pytest.mark.parametrize(("legacy", "expected"), [(False, DARK), (True, DARK * 255)])
def test_every_part_is_on_the_scale_of_the_train_images(tmp_path, legacy, expected):
    bright, dark = BRIGHT[None] * 1.0, DARK[None] * 1.0
    np.savez(tmp_path / "a.npz", x_train=bright, y_train=[0], x_test=dark, y_test=[0])
    np.save(tmp_path / "pile.npy", dark)
    config = DataConfig(source=str(tmp_path / "a.npz"), unlabeled=str(tmp_path / "pile.npy"))
    dataset = sources.load(config, legacy=legacy)
    for split in (dataset.test, dataset.unlabeled):
        np.testing.assert_array_equal(split.inputs()[0, ..., 0], expected)


def test_a_data_set_is_not_taken_for_black():
    dataset = sources.from_arrays(BRIGHT[None].astype(np.uint16), [0], None, DataConfig())
    np.testing.assert_array_equal(dataset.train.inputs()[0, ..., 0], BRIGHT)
    assert "a guess" in dataset.notes[0] and "data.pixel_scale" in dataset.notes[0]


def test_twelve_bits_are_announced_and_can_be_stated_after_a_first_reading(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=BRIGHT[None] * np.uint16(16), y_train=[0])
    assert "a guess" in load(tmp_path / "a.npz").notes[0]
    dataset = load(tmp_path / "a.npz", pixel_scale=255 * 16)
    np.testing.assert_array_equal(dataset.train.inputs()[0, ..., 0], BRIGHT)


def test_a_stated_scale_leaves_eight_bit_images_beside_the_train_images_alone():
    config = DataConfig(pixel_scale=17)
    dataset = sources.from_arrays(BRIGHT[None] / 15, [0], BRIGHT[None], config)
    for split in (dataset.train, dataset.unlabeled):
        np.testing.assert_array_equal(split.inputs()[0, ..., 0], BRIGHT)


def test_a_scale_stated_for_image_files_is_said_to_be_unused(tmp_path):
    dataset = load(tree(tmp_path / "set", "ant/a.png"), pixel_scale=4095)
    assert "data.pixel_scale was not used" in dataset.notes[0]


def test_a_scale_that_only_a_shifted_set_uses_is_not_said_to_be_unused(tmp_path):
    np.savez(tmp_path / "deep.npz", x_test=np.full((1, 4, 6), 4095, np.uint16), y_test=["ant"])
    source = tree(tmp_path / "set", "ant/a.png")
    dataset = load(source, pixel_scale=4095, shifted=(str(tmp_path / "deep.npz"),))
    assert (dataset.shifted["deep"].inputs() == 255).all()
    assert not any("was not used" in note for note in dataset.notes)
