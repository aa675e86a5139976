"""Augmentation of a batch, inside the training step."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp

from agls_jax.config import DataConfig


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Shifts of up to an eighth of the side, which bring in black, and horizontal flips.

    Attributes:
      light: shifts are half as far, and bring in the image's reflection.
    """

    flip: bool
    light: bool = False

    @classmethod
    def of(cls, config: DataConfig) -> Self:
        return cls(config.flip, config.augmentation == "light")

    def draw(self, key: jax.Array, shape: tuple[int, ...], enabled: jax.Array) -> jax.Array:
        """Each example's shift down, shift right and flip: int `[batch, 3]`, 0 unless `enabled`."""
        rows, columns = self._farthest(shape)
        low, high = jnp.array([-rows, -columns, 0]), jnp.array([rows, columns, int(self.flip)])
        return jnp.where(enabled, jax.random.randint(key, (shape[0], 3), low, high + 1), 0)

    def apply(self, images: jax.Array, draws: jax.Array) -> jax.Array:
        """Pads `[batch, height, width, channels]`, then crops and flips it as drawn."""
        rows, columns = self._farthest(images.shape)
        padding = (0, 0), (rows, rows), (columns, columns), (0, 0)
        padded = jnp.pad(images, padding, "reflect" if self.light else "constant")
        corners, size = jnp.array([rows, columns]) - draws[:, :2], images.shape[1:3]
        cropped = jax.lax.platform_dependent(
            cpu=lambda: _crop_by_slices(padded, corners, size),
            default=lambda: _crop_by_selects(padded, corners, size),
        )
        return jnp.where(draws[:, 2, None, None, None] == 1, cropped[:, :, ::-1], cropped)

    def _farthest(self, shape: tuple[int, ...]) -> list[int]:
        return [(side + 8) // 16 if self.light else side // 8 for side in shape[1:3]]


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
