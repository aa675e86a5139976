import numpy as np
import pytest

from agls_jax.datasets import dataset
from agls_jax.datasets.dataset import Split
from tests.datasets.images import noise


def test_subsets_share_pixels_and_keep_labels_and_paths_in_step():
    pixels = noise(7, 4, 5, 3)
    subset = Split.from_arrays(pixels, range(7), list("abcdefg")).take([6, 1, 3]).take(slice(1, 3))
    assert subset.array is pixels
    assert (len(subset), subset.shape) == (2, (4, 5, 3))
    assert (subset.labels.tolist(), subset.paths.tolist()) == ([1, 3], ["b", "d"])
    np.testing.assert_array_equal(subset.inputs(), pixels[[1, 3]])
    np.testing.assert_array_equal(subset.inputs(np.array([[1], [0]])), pixels[[[3], [1]]])


def test_chunks_cover_every_image_once(monkeypatch):
    monkeypatch.setattr(dataset, "_CHUNK_BYTES", 3 * 60)
    pixels = noise(7, 4, 5, 3)
    chunks = list(Split.from_arrays(pixels).chunks())
    assert [len(chunk) for chunk in chunks] == [3, 3, 1]
    np.testing.assert_array_equal(np.concatenate(chunks), pixels)


def test_only_uint8_is_wrapped():
    with pytest.raises(ValueError, match="uint8"):
        Split.from_arrays(np.zeros((2, 4, 4, 3)))
