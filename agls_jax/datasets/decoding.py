"""Decodes image files to pixels of one shape."""

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from agls_jax.datasets import large_images, limits, pixels
from agls_jax.datasets.dataset import Shape, Unreadable
from agls_jax.datasets.image_files import ImageFile
from agls_jax.datasets.pixel_scale import PixelScale
from agls_jax.files import memory
from agls_jax.progress import Advance, Progress
from agls_jax.runtime.machine import cores

DEFAULT_SIZE = 64

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
# A JPEG decodes faster at a fraction of its size. At four times the target it looks no different.
_DRAFT_MARGIN = 4
_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # Of a JPEG and of a PNG.
_DECODER_BYTES_PER_PIXEL = 8
_MOST_THREADS = 16
_FILES_PER_TASK = 16

_Image = TypeVar("_Image")
_Result = TypeVar("_Result")


@dataclasses.dataclass(frozen=True)
class Target:
    """The shape to decode to. A `size` (height, width) or `channels` of None follows the files."""

    size: tuple[int, int] | None
    channels: int | None
    resize: str

    @classmethod
    def exactly(cls, shape: Shape, resize: str) -> Self:
        height, width, channels = shape
        return cls((height, width), channels, resize)


def choose_shape(
    files: Sequence[ImageFile], target: Target, progress: Progress
) -> tuple[Shape, list[str]]:
    """Fills in what `target` leaves open from the files' headers; also returns notes."""
    if target.size and target.channels:
        return (*target.size, target.channels), []
    headers = in_parallel(_own_shape, files, "Looking at images", progress)
    shapes = {shape for shape in headers if not isinstance(shape, Unreadable)}
    channels = target.channels or max((shape[2] for shape in shapes), default=3)
    sizes = {target.size} if target.size else {shape[:2] for shape in shapes}
    if len(sizes) == 1 and (target.size or max(next(iter(sizes))) <= DEFAULT_SIZE):
        return (*sizes.pop(), channels), []
    how = "cropped to their central square and resized" if target.resize == "crop" else "stretched"
    note = (
        f"The images are {'of mixed sizes' if len(sizes) > 1 else 'large'}, so they were {how} "
        f"to {DEFAULT_SIZE}x{DEFAULT_SIZE} (data.image_size, data.resize)."
    )
    return (DEFAULT_SIZE, DEFAULT_SIZE, channels), [note]


def _own_shape(file: ImageFile) -> Shape:
    with _opened(file) as image:
        channels = 1 if Image.getmodebase(image.mode) == "L" else 3
        # Only a size that may be kept is worth turning upright, which needs a full decode.
        turn = image.width != image.height and max(image.size) <= DEFAULT_SIZE
        width, height = (_upright(image) if turn else image).size
    return height, width, channels


def decode(file: ImageFile, shape: Shape, resize: str, enlarge: bool = True) -> np.ndarray:
    """Returns the file's first frame, upright, as uint8 `[height, width, channels]`."""
    with _loaded(file, _DRAFT_MARGIN * max(shape[:2])) as image:
        return _fit(image, lambda height, width: shape, resize, enlarge)


def shrunk(original: ImageFile | np.ndarray, side: int) -> np.ndarray:
    """A whole image, upright and at most `side` across, as uint8 `[height, width, 3]`.

    Of an array whose channels are not those of a picture, it shows the first.
    """

    def shape(height: int, width: int) -> Shape:
        scale = min(side / max(height, width), 1)
        return max(round(scale * height), 1), max(round(scale * width), 1), 3

    if isinstance(original, np.ndarray):
        bands = original if original.shape[2] in (3, 4) else original[..., :1]
        return pixels.fit_array(bands, shape(*bands.shape[:2]), "stretch")
    with _loaded(original, side) as image:
        return _fit(image, shape, "stretch")


def _fit(
    image: Image.Image, shape: Callable[[int, int], Shape], resize: str, enlarge: bool = True
) -> np.ndarray:
    """Turns an image upright, and resizes it to `shape(height, width)` of its upright size."""
    eight_bit = _to_eight_bits(image)
    if image.width * image.height >= large_images.MIN_PIXELS:
        large = large_images.Upright(image)
        return large.fit(shape(large.height, large.width), resize, enlarge, eight_bit)
    image = eight_bit(_upright(image))
    return pixels.fit_image(image, shape(image.height, image.width), resize, enlarge)


def probe(file: ImageFile) -> ImageFile:
    """Fails on most unreadable files, and decodes only those that may have been cut off."""
    with file.open() as stream:
        stream.seek(max(stream.seek(0, os.SEEK_END) - max(map(len, _ENDINGS)), 0))
        whole = stream.read().endswith(_ENDINGS)
    with _opened(file) as image:
        in_doubt = not whole and image.format in ("JPEG", "PNG")
    with _loaded(file, 1) if in_doubt else contextlib.nullcontext():
        return file


@contextlib.contextmanager
def _opened(file: ImageFile) -> Iterator[Image.Image]:
    with memory.reading(f"the image {file.path}"), file.open() as stream:
        try:
            image = Image.open(stream, formats=_formats())
        except OSError as error:
            if "could not create decoder" in str(error):  # WebP's, which allocates at once.
                _require_room(limits.MAX_IMAGE_PIXELS)
            raise
        with image:
            if image.width * image.height > limits.MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            yield image


@contextlib.contextmanager
def _loaded(file: ImageFile, side: int) -> Iterator[Image.Image]:
    """Yields the decoded image, and then frees it. A JPEG may be shrunk, but not below `side`."""
    with _opened(file) as image:
        pixel_count = image.width * image.height
        image.draft(None, (side, side))
        with large_images.admitted(image), contextlib.closing(image):
            try:
                image.load()
            except OSError:
                if image.format != "PNG":
                    _require_room(pixel_count)
                raise
            yield image


def _require_room(pixel_count: int) -> None:
    """Raises `MemoryError` if such an image would not fit; some decoders blame the file."""
    np.empty(_DECODER_BYTES_PER_PIXEL * pixel_count, np.uint8)  # Never touched, so it is cheap.


def _formats() -> list[str]:
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def _upright(image: Image.Image) -> Image.Image:
    image.load()  # Damaged pixels must fail here, where nothing is suppressed.
    try:
        ImageOps.exif_transpose(image, in_place=True)
    except Exception as error:  # Damaged metadata leaves the pixels usable.
        memory.reraise(error)
    return image


def _to_eight_bits(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """A function that scales any part of `image` to 8 bits, where Pillow would clip at 255."""
    if not image.mode.startswith(("I", "F")):
        return lambda part: part
    white = 65535.0
    if image.mode in ("I", "F"):
        values = np.asarray(image if image.mode == "F" else image.getextrema())
        if image.mode == "F" or values.min() < 0 or values.max() > white:
            white = PixelScale().white(values, "it").value
    return lambda part: Image.fromarray(pixels.to_uint8(np.asarray(part), white))


def in_parallel(
    work: Callable[[_Image], _Result], files: Sequence[_Image], name: str, progress: Progress
) -> Generator[_Result | Unreadable, None, None]:
    """Yields `work(file)` for each file in order, or why it failed, holding few results at once."""

    def attempt(file: _Image) -> _Result | Unreadable:
        try:
            return work(file)
        except Exception as error:  # Pillow's decoders raise errors of every kind.
            if memory.ran_out(error) or not isinstance(file, ImageFile):
                raise
            return Unreadable(file.path, _reason(error))

    def task(start: int) -> list[_Result | Unreadable]:
        return [attempt(file) for file in files[start : start + _FILES_PER_TASK]]

    threads = min(cores(), _MOST_THREADS)
    block = 4 * threads * _FILES_PER_TASK
    with warnings.catch_warnings(), ThreadPoolExecutor(threads) as pool:
        warnings.filterwarnings("ignore", module="PIL")
        for start in range(0, len(files), block):
            stop = min(start + block, len(files))
            for results in pool.map(task, range(start, stop, _FILES_PER_TASK)):
                yield from results
            progress(Advance(name, stop, len(files)))


def _reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "damaged, or not in a supported format such as JPEG or PNG"
    if isinstance(error, Image.DecompressionBombError):
        return f"more than the limit of {limits.MAX_IMAGE_PIXELS // 10**6} megapixels"
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return reason.split(". ")[0]
