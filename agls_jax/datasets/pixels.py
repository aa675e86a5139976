"""Brings pixels to the one form that networks see: uint8 NHWC of a given shape."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from agls_jax.datasets import limits, vectors
from agls_jax.datasets.conversion import to_numpy
from agls_jax.datasets.dataset import Shape
from agls_jax.datasets.pixel_scale import PixelScale
from agls_jax.errors import InputError
from agls_jax.progress import Message, Progress, silent
from agls_jax.wording import dimensions

_FILTER = Image.Resampling.BICUBIC
_CHUNK = 1024
_PREDICTING = PixelScale(predicting=True)


class Converted(NamedTuple):
    """A user's array as uint8 `[images, height, width, channels]`.

    Attributes:
      notes: what was done to it.
      warnings: what was done on a guess that may be wrong.
      scale: for the arrays that go with this one, if it holds the train images.
    """

    images: np.ndarray
    notes: list[str]
    warnings: list[str]
    scale: PixelScale


def as_images(array: ArrayLike, name: str, scale: PixelScale) -> Converted:
    """Checks a batch of images, and brings it to 8 bits with the channels last."""
    images, notes = _numeric(array, name), []
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4:
        flat = images.ndim == 2 and not scale.predicting
        hint = " Feature vectors go in as floats, and in an .npz as train_features." if flat else ""
        raise InputError(
            f"{name} has shape {images.shape}; reshape it to [images, height, width, channels] "
            f"or [images, height, width].{hint}"
        )
    if images.size == 0:
        raise InputError(f"{name} holds no images: its shape is {images.shape}.")
    if images.shape[1] in (1, 3) and images.shape[3] > 4:
        images = images.transpose(0, 2, 3, 1)
        notes.append(f"{name} has its channels first; they were moved last.")
    dtype, (white, in_doubt), warnings = images.dtype, scale.white(images, name), []
    if dtype != np.uint8 or white != 255:
        reading = f"{name} is {dtype}; its values were read as 0 to {white:,g}."
        if in_doubt:
            warnings.append(
                f"{reading} That is a guess, since the largest is {float(images.max()):g}: give "
                f"the value of white as {scale.setting}."
            )
        else:
            notes.append(reading)
        images = to_uint8(images, white)
    return Converted(images, notes, warnings, scale.trained_on(dtype, white))


def _numeric(array: ArrayLike, name: str) -> np.ndarray:
    values = to_numpy(array, name, "holds images of different sizes; resize them to one.")
    if values.dtype.kind not in "buif":
        raise InputError(f"{name} must be an array of pixel values, not of {values.dtype}.")
    return values


def to_uint8(values: np.ndarray, white: float) -> np.ndarray:
    """Scales 0..`white` to 0..255, without a full-size temporary."""
    result = np.empty(values.shape, np.uint8)
    for start in range(0, len(values), _CHUNK):
        chunk = values[start : start + _CHUNK].astype(np.float32)
        result[start : start + _CHUNK] = np.clip(np.rint(chunk * (255 / white)), 0, 255)
    return result


def fit_image(image: Image.Image, shape: Shape, resize: str, enlarge: bool = True) -> np.ndarray:
    """An 8-bit image of any mode as `[height, width, channels]`, with 1 or 3 channels.

    Without `enlarge`, the shape is a square, and a side that falls short of it is left so.
    """
    height, width, channels = shape
    if not enlarge:
        height, width = min(height, image.height), min(width, image.width)
        if resize == "crop":
            height = width = min(height, width)
    image = opaque(image, channels)
    if image.size != (width, height):
        scale = ImageOps.fit if resize == "crop" else Image.Image.resize
        image = scale(image, (width, height), _FILTER)
    return np.asarray(image).reshape(height, width, channels)


def opaque(image: Image.Image, channels: int) -> Image.Image:
    """An 8-bit image of any mode, laid on white, as grey or RGB."""
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    mode = "L" if channels == 1 else "RGB"
    return image if image.mode == mode else image.convert("RGB").convert(mode)


def fit_images(images: np.ndarray, shape: Shape, resize: str, name: str) -> np.ndarray:
    """Resizes uint8 NHWC images to `shape`, as `fit_image` does; copies nothing if they fit."""
    if images.shape[1:] == shape:
        return images
    require_channels(images.shape[3], shape[2], name)
    size = len(images) * int(np.prod(shape))
    limits.require_memory(size, f"{name} at {dimensions(shape)}")
    result = np.empty((len(images), *shape), np.uint8)
    for row, image in enumerate(images):
        result[row] = fit_array(image, shape, resize)
    return result


def require_channels(given: int, wanted: int, name: str) -> None:
    """Refuses images whose channels cannot be converted."""
    if given != wanted and not (given in (1, 3, 4) and wanted in (1, 3)):
        raise InputError(f"{name} has {given} channels, and the model takes {wanted}.")


def fit_array(image: np.ndarray, shape: Shape, resize: str, enlarge: bool = True) -> np.ndarray:
    """Does what `fit_image` does for uint8 `[height, width, channels]`."""
    if shape[2] in (1, 3):
        plain = image[..., 0] if image.shape[2] == 1 else image
        return fit_image(Image.fromarray(plain), shape, resize, enlarge)
    bands = [fit_array(image[..., [band]], (*shape[:2], 1), resize) for band in range(shape[2])]
    return np.concatenate(bands, axis=2)


def as_batch(images: ArrayLike, shape: Shape, name: str) -> np.ndarray:
    """Adds the batch axis to a single image. `shape`, the model's, settles what is ambiguous."""
    array, (height, width, channels) = _numeric(images, name), shape
    channels_last = array.ndim == 3 and array.shape[2] in (1, 3, 4, channels)
    channels_first = array.shape == (channels, height, width)
    grey_batch = channels == 1 and array.shape[1:] == (height, width)
    flattened = array.ndim == 2 and array.shape[1] == height * width * channels
    single = array.ndim == 2 or channels_last or channels_first
    return array[None] if single and not (grey_batch or flattened) else array


def as_inputs(images: ArrayLike, shape: Shape, name: str, scale: PixelScale) -> Converted:
    """Reads one image or a batch for a model of `shape`, and leaves its size as it is."""
    array = _numeric(images, name)
    like_vectors = vectors.are_vectors(array) and array.shape != shape[:2]
    doubt = "If its rows are feature vectors, they do not suit this model, which takes images."
    try:
        converted = as_images(as_batch(array, shape, name), name, scale)
    except InputError as error:
        raise InputError(f"{error} {doubt}" if like_vectors else str(error)) from None
    if like_vectors:
        converted.warnings.append(f"{name} was read as one grey image. {doubt}")
    return converted


def conform(
    images: ArrayLike,
    shape: Shape,
    resize: str,
    scale: PixelScale = _PREDICTING,
    progress: Progress = silent,
) -> np.ndarray:
    """Prepares one image or a batch as training did: uint8 `[images, *shape]`."""
    return fit_images(read_batch(images, shape, scale, progress), tuple(shape), resize, "images")


def read_batch(
    images: ArrayLike, shape: Shape, scale: PixelScale, progress: Progress
) -> np.ndarray:
    """One image or a batch as uint8 NHWC at its own size. `progress` hears what was done."""
    converted = as_inputs(images, shape, "images", scale)
    for note in converted.notes:
        progress(Message(note))
    for warning in converted.warnings:
        progress(Message(warning, "warning"))
    return converted.images
