import io
import itertools
import shutil

import numpy as np
import pytest
from PIL import Image

from agls_jax.datasets import sources, thumbnails
from agls_jax.datasets.dataset import BackboneSpec, Split
from agls_jax.datasets.embedder import Embedder, Extractor
from agls_jax.datasets.feature_cache import FeatureCache
from tests.datasets.images import config_for, noise, save, tree


def wide(red):
    """40x120, with a white left end that a central crop loses."""
    image = np.full((40, 120, 3), (red, 0, 0), np.uint8)
    image[:, :20] = 255
    return image


def opened(jpeg):
    return Image.open(io.BytesIO(jpeg), formats=["JPEG"])


def load(source, backbone, **options):
    def embed(images):
        return (np.float32([[image.mean(), image.std()]]) for image in images)

    extractor = Extractor(BackboneSpec("mine", "", "a", 8, "crop"), 2, embed)
    config = config_for(source, image_size=8, **options)
    embedder = Embedder(lambda: extractor, FeatureCache(config.dir)) if backbone else None
    return sources.load(config, embedder=embedder)


def write_source(root, form, reds):
    files = [root / f"photos/{'ab'[i // 2]}/{i}.png" for i in range(len(reds))]
    labels = [file.parent.name for file in files]
    for file, red in zip(files, reds, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(wide(red)).save(file)
    path = root / f"photos{form}"
    if form == ".zip":
        shutil.make_archive(root / "photos", "zip", root / "photos")
    elif form == ".csv":
        path.write_text("path,label\n" + "".join(f"{f},{f.parent.name}\n" for f in files))
    elif form == ".parquet":
        import pyarrow as pa
        from pyarrow import parquet

        images = [{"bytes": file.read_bytes(), "path": file.name} for file in files]
        parquet.write_table(pa.table({"image": images, "label": labels}), path)
    elif form == ".npz":
        np.savez(path, train_images=list(map(wide, reds)), train_labels=labels)
    return path


@pytest.mark.parametrize(
    ("form", "backbone"),
    [*itertools.product(["", ".zip", ".csv", ".parquet"], [False, True]), (".npz", True)],
)
def test_a_thumbnail_shows_the_whole_of_its_own_image(tmp_path, form, backbone):
    source = write_source(tmp_path, form, [40, 80, 120, 160])
    for _ in ("cold", "cached"):
        split = load(source, backbone).train.take([3, 0, 2])
        shown = [np.asarray(opened(jpeg)) for jpeg in thumbnails.of(split, [2, 0], 60)]
        assert [image.shape for image in shown] == [(20, 60, 3)] * 2
        assert [image[10, 40, 0] for image in shown] == pytest.approx([120, 160], abs=4)
        assert all(image[10, 2].min() > 240 for image in shown)


@pytest.mark.parametrize("backbone", [False, True])
def test_unreadable_files_move_no_thumbnail(tmp_path, backbone):
    source = write_source(tmp_path, "", [40, 80, 120, 160])
    (source / "a/0.png").write_bytes(b"not an image")
    split = load(source, backbone, skip_unreadable=True).train
    (source / "b/2.png").unlink()
    first, gone, last = thumbnails.of(split, split.rows, 60)
    assert gone is None
    reds = [opened(jpeg).getpixel((40, 10))[0] for jpeg in (first, last)]
    assert reds == pytest.approx([80, 160], abs=4)


def test_a_photograph_is_turned_upright_and_loses_its_metadata(tmp_path):
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "Somebody"
    source = tree(tmp_path / "photos", "b/1.png")
    save(source / "a/0.jpg", size=(800, 400), exif=exif, comment="Somebody")
    (jpeg,) = thumbnails.of(load(source, backbone=False).train, [0], 100)
    assert opened(jpeg).size == (50, 100)
    assert b"Somebody" not in jpeg


@pytest.mark.parametrize("shape", [(5, 7, 1), (5, 7, 2), (5, 7, 4), (5, 7, 13), (1, 900, 3)])
def test_with_no_originals_the_pixels_are_shown_and_never_enlarged(shape):
    (jpeg,) = thumbnails.of(Split.from_arrays(noise(3, *shape)), [1], 64)
    assert opened(jpeg).size == (min(shape[1], 64), shape[0])


def test_vectors_have_none():
    assert thumbnails.of(Split.from_arrays(np.ones((3, 2), np.float32)), [0, 2], 64) == [None] * 2
