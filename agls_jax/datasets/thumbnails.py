"""Small JPEGs of examples, for the pages that show them to a person."""

import functools
import io
import math

import numpy as np
from PIL import Image

from agls_jax.datasets import decoding
from agls_jax.datasets.dataset import Rows, Split
from agls_jax.datasets.image_files import ImageFile
from agls_jax.progress import silent

_QUALITIES = (92, 80, 65, 50, 30, 15, 5)
# A thumbnail has the best of those qualities that keeps it within these.
_HEADER_BYTES, _BYTES_PER_PIXEL = 700, 0.2


def of(split: Split, rows: Rows, side: int) -> list[bytes | None]:
    """Each row's whole image, upright, and shrunk if need be to fit a square of `side`.

    None stands for a vector that came with no image, or a file that can no longer be read.
    """
    chosen = split.take(rows)
    if chosen.originals is None and chosen.holds_vectors:
        return [None] * len(chosen)
    images = list(originals(chosen))
    results = decoding.in_parallel(functools.partial(_jpeg, side=side), images, "", silent)
    return [result if isinstance(result, bytes) else None for result in results]


def originals(split: Split) -> np.ndarray:
    """A split's `originals`, or else its own images as such, with no pixel copied."""
    if split.originals is not None:
        return split.originals
    array = np.asarray(split.array)
    return np.fromiter((array[row] for row in split.rows), object, len(split))


def side_within(size: float) -> int:
    """The largest side at which no thumbnail takes more than `size` bytes."""
    return math.isqrt(int(max(size - _HEADER_BYTES, 0) / _BYTES_PER_PIXEL))


def _jpeg(original: ImageFile | np.ndarray, side: int) -> bytes:
    image = Image.fromarray(decoding.shrunk(original, side))  # Leaves all metadata behind.
    for quality in _QUALITIES:
        stream = io.BytesIO()
        colours = "4:4:4" if quality == _QUALITIES[0] else "4:2:0"
        image.save(stream, "JPEG", quality=quality, subsampling=colours)
        if stream.tell() <= _HEADER_BYTES + _BYTES_PER_PIXEL * side**2:
            break
    return stream.getvalue()
