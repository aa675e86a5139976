import numpy as np
import pytest
from PIL import Image

from agls_jax.datasets import limits, sources
from agls_jax.datasets.pixels import conform
from agls_jax.datasets.unlabeled_images import read_images
from agls_jax.errors import InputError
from tests.datasets.images import config_for, load, noise, save


def only(tmp_path, image, name="a.png", **options):
    """Loads a folder that holds this one image."""
    (tmp_path / "set/ant").mkdir(parents=True)
    image.save(tmp_path / "set/ant" / name, **options)
    return load(tmp_path / "set").train.inputs()[0]


def test_every_format_and_mode_loads(tmp_path):
    kinds = {
        "1.JPG": ("RGB", (80, 80, 80)),
        "2.jpeg": ("CMYK", (0, 0, 0, 175)),
        "3.png": ("L", 80),
        "4.webp": ("RGB", (80, 80, 80)),
        "5.bmp": ("P", (80, 80, 80)),
        "6.tif": ("RGBA", (80, 80, 80, 255)),
        "7.gif": ("P", (80, 80, 80)),
        "8.png": ("LA", (80, 255)),
        "9.tiff": ("F", 80 / 255),
        "10.pgm": ("I", 80 * 257),
        "11.png": ("RGBA", (0, 0, 0, 175)),
    }
    for number, (name, (mode, colour)) in enumerate(kinds.items()):
        save(tmp_path / "set/ant" / name, colour, (8 + number, 90), mode)
    dataset = load(tmp_path / "set")
    assert (len(dataset.train), dataset.train.shape) == (len(kinds), (64, 64, 3))
    np.testing.assert_allclose(dataset.train.inputs(), 80, atol=1)
    assert (dataset.train.inputs([2]) == 80).all()
    assert "mixed sizes" in dataset.notes[0]


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg", "a.webp"])
def test_exif_orientation(tmp_path, name):
    stored = np.zeros((4, 6, 3), np.uint8)
    stored[:, :3] = 255
    exif = Image.Exif()
    exif[274] = 6
    upright = only(tmp_path, Image.fromarray(stored), name, exif=exif)
    assert upright.shape == (6, 4, 3)
    assert upright[:3].min() > 200 and upright[3:].max() < 50


def test_damaged_exif_does_not_cost_the_image(tmp_path):
    image = Image.new("RGB", (6, 4))
    assert only(tmp_path, image, exif=b"Exif\0\0nonsense").shape == (4, 6, 3)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bit_grey(tmp_path, name):
    image = Image.fromarray(np.array([[0, 25700, 65535]], np.uint16))
    assert only(tmp_path, image, name).tolist() == [[[0], [100], [255]]]


def test_twelve_bits_stored_in_sixteen_are_pointed_out(tmp_path):
    save(tmp_path / "set/ant/a.tif", 4095, mode="I;16")
    assert "no pixel above 16" in load(tmp_path / "set").notes[0]


def test_large_images_get_the_default_size_and_grey_ones_one_channel(tmp_path):
    save(tmp_path / "set/ant/a.png", 80, (65, 65), "L")
    dataset = load(tmp_path / "set")
    assert dataset.train.shape == (64, 64, 1) and "large" in dataset.notes[0]
    dataset = sources.load(config_for(tmp_path / "set", image_size=9), rgb=True)
    assert dataset.train.shape == (9, 9, 3) and dataset.notes == ()


def test_crop_keeps_the_centre_and_stretch_keeps_the_sides():
    image = np.zeros((8, 48, 3), np.uint8)
    image[:, 12:36] = 200
    assert (conform(image, (4, 4, 3), "crop") == 200).all()
    row = conform(image, (4, 4, 3), "stretch")[0, 0, :, 0]
    assert row[0] == row[3] < 50 < 150 < row[1]


@pytest.mark.parametrize("resize", ["crop", "stretch"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_training_files_and_arrays_are_prepared_alike(tmp_path, resize, channels):
    array = noise(21, 34, channels).squeeze()
    path = save(tmp_path / "set/ant/a.png")
    Image.fromarray(array).save(path)
    config = config_for(tmp_path / "set", image_size=8, resize=resize)
    trained = sources.load(config).train
    expected, shape = trained.inputs(), trained.shape
    inputs = read_images(path, shape=shape, resize=resize)
    np.testing.assert_array_equal(inputs.split.inputs(), expected)
    np.testing.assert_array_equal(conform(array / 255, shape, resize), expected)
    if channels < 4:
        given = sources.from_arrays(array[None], [0], None, config)
        np.testing.assert_array_equal(given.train.inputs(), expected)


def test_a_large_jpeg_decoded_at_a_fraction_is_nearly_the_same(tmp_path):
    Image.fromarray(noise(12, 16, 3)).resize((1024, 768)).save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as image:
        full = conform(np.asarray(image), (16, 16, 3), "crop")
    fast = read_images(tmp_path / "a.jpg", shape=(16, 16, 3), resize="crop").split.inputs()
    np.testing.assert_allclose(fast.astype(int), full.astype(int), atol=3)


@pytest.mark.parametrize(
    ("given", "model", "images"),
    [
        ((8, 8), (8, 8, 1), 1),
        ((8, 8, 1), (8, 8, 1), 1),
        ((5, 8, 8), (8, 8, 3), 5),
        ((3, 8, 8), (8, 8, 1), 3),
        ((3, 8, 8), (8, 8, 3), 1),
        ((2, 3, 9, 9), (8, 8, 3), 2),
        ((2, 9, 9, 5), (8, 8, 5), 2),
    ],
)
def test_conform_takes_one_image_or_a_batch(given, model, images):
    assert conform(noise(*given), model, "crop").shape == (images, *model)


@pytest.mark.parametrize(("given", "message"), [((5, 64), "reshape"), ((2, 8, 8, 5), "5 channels")])
def test_conform_refuses_what_it_would_misread(given, message):
    with pytest.raises(InputError, match=message):
        conform(noise(*given), (8, 8, 1), "crop")


def test_a_cut_off_jpeg_is_not_padded(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(noise(64, 64, 3)).save(path)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"a\.jpg .*truncated"):
        read_images(path, shape=(8, 8, 3), resize="crop")


@pytest.mark.parametrize("limit", ["MAX_IMAGE_PIXELS", "MAX_IMAGE_FILE_BYTES"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 23)
    with pytest.raises(InputError, match=r"a\.png .*the limit"):
        read_images(save(tmp_path / "a.png"), shape=(8, 8, 3), resize="crop")
