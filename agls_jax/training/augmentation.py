"""Augmentation of a batch, inside the training step."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp

from agls_jax.config import DataConfig

_JITTER = 0.4
_CUT_OUT = 0.375  # Of the side.


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Shifts of up to an eighth of the side, which bring in black, and horizontal flips.

    Attributes:
      light: shifts are half as far, and bring in the image's reflection.
      strong: shifts bring in the reflection; then colours change, and a square is cut out.
    """

    flip: bool
    light: bool = False
    strong: bool = False

    @classmethod
    def of(cls, config: DataConfig) -> Self:
        return cls(config.flip, config.augmentation == "light", config.augmentation == "strong")

    def __call__(self, key: jax.Array, images: jax.Array, enabled: jax.Array) -> jax.Array:
        """Augments `[batch, height, width, channels]`, whose white is 255, if it is `enabled`."""
        images = self.apply(images, self.draw(key, images.shape, enabled))
        if not self.strong:
            return images
        colour_key, square_key = jax.random.split(jax.random.fold_in(key, 1))
        changed = _cut_out(square_key, _jitter_colours(colour_key, images.astype(jnp.float32)))
        return jnp.where(enabled, changed, images)

    def draw(self, key: jax.Array, shape: tuple[int, ...], enabled: jax.Array) -> jax.Array:
        """Each example's shift down, shift right and flip: int `[batch, 3]`, 0 unless `enabled`."""
        rows, columns = self._farthest(shape)
        low, high = jnp.array([-rows, -columns, 0]), jnp.array([rows, columns, int(self.flip)])
        return jnp.where(enabled, jax.random.randint(key, (shape[0], 3), low, high + 1), 0)

    def apply(self, images: jax.Array, draws: jax.Array) -> jax.Array:
        """Pads `[batch, height, width, channels]`, then crops and flips it as drawn."""
        rows, columns = self._farthest(images.shape)
        padding = (0, 0), (rows, rows), (columns, columns), (0, 0)
        padded = jnp.pad(images, padding, "reflect" if self.light or self.strong else "constant")
        corners, size = jnp.array([rows, columns]) - draws[:, :2], images.shape[1:3]
        cropped = jax.lax.platform_dependent(
            cpu=lambda: _crop_by_slices(padded, corners, size),
            default=lambda: _crop_by_selects(padded, corners, size),
        )
        return jnp.where(draws[:, 2, None, None, None] == 1, cropped[:, :, ::-1], cropped)

    def _farthest(self, shape: tuple[int, ...]) -> list[int]:
        return [(side + 8) // 16 if self.light else side // 8 for side in shape[1:3]]


def _jitter_colours(key: jax.Array, images: jax.Array) -> jax.Array:
    """Scales each image's saturation, contrast and brightness."""
    shape = (3, len(images), 1, 1, 1)
    saturation, contrast, brightness = 1 + _JITTER * jax.random.uniform(key, shape, minval=-1)
    grey = images.mean(axis=3, keepdims=True)
    mean = grey.mean(axis=(1, 2), keepdims=True)
    images = mean + contrast * (grey + saturation * (images - grey) - mean)
    return jnp.clip(brightness * images, 0, 255)


def _cut_out(key: jax.Array, images: jax.Array) -> jax.Array:
    """Greys out a square of each image (DeVries and Taylor, 2017), which may overhang its edge."""
    centres = jax.random.uniform(key, (2, len(images), 1))
    rows, columns = (
        jnp.abs((jnp.arange(side) + 0.5) / side - centre) < _CUT_OUT / 2
        for side, centre in zip(images.shape[1:3], centres, strict=True)
    )
    return jnp.where(rows[:, :, None, None] & columns[:, None, :, None], 255 / 2, images)


def _crop_by_slices(images: jax.Array, corners: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """Four times as fast as the selects on a CPU; on a TPU, a serial loop over the batch."""

    def one(image: jax.Array, corner: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(image, (*corner, 0), (*size, image.shape[-1]))

    return jax.vmap(one)(images, corners)


def _crop_by_selects(images: jax.Array, corners: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """A barrel shifter: each select between two static slices halves the padding that is left."""
    for axis, (start, length) in enumerate(zip(corners.T, size, strict=True), 1):
        while jump := (images.shape[axis] - length + 1) // 2:
            jumps = start >= jump
            near = jax.lax.slice_in_dim(images, 0, -jump, axis=axis)
            far = jax.lax.slice_in_dim(images, jump, None, axis=axis)
            images, start = jnp.where(jumps[:, None, None, None], far, near), start - jump * jumps
    return images
