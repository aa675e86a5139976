"""Augmentation of a batch, inside the training step."""

import jax
import jax.numpy as jnp


def draw(key: jax.Array, shape: tuple[int, ...], enabled: jax.Array, flip: bool) -> jax.Array:
    """Draws each example's shift down, shift right and flip: int `[batch, 3]`.

    A shift is up to an eighth of the image's side. All are 0 unless `enabled`.
    """
    batch, height, width, _ = shape
    low = jnp.array([-(height // 8), -(width // 8), 0])
    high = jnp.array([height // 8, width // 8, int(flip)])
    return jnp.where(enabled, jax.random.randint(key, (batch, 3), low, high + 1), 0)


def apply(images: jax.Array, draws: jax.Array) -> jax.Array:
    """Pads `[batch, height, width, channels]` with black, then crops and flips it as drawn."""
    return jax.lax.platform_dependent(images, draws, cpu=_by_slices, default=_by_selects)


def _by_slices(images: jax.Array, draws: jax.Array) -> jax.Array:
    """Four times as fast as the selects on a CPU; on a TPU, a serial loop over the batch."""
    _, height, width, channels = images.shape
    rows, columns = height // 8, width // 8
    padded = jnp.pad(images, ((0, 0), (rows, rows), (columns, columns), (0, 0)))

    def one(image: jax.Array, draw: jax.Array) -> jax.Array:
        corner = (rows - draw[0], columns - draw[1], 0)
        crop = jax.lax.dynamic_slice(image, corner, (height, width, channels))
        return jnp.where(draw[2] == 1, crop[:, ::-1], crop)

    return jax.vmap(one)(padded, draws)


def _by_selects(images: jax.Array, draws: jax.Array) -> jax.Array:
    down, right, flip = draws.T[..., None, None, None]
    shifted = _shift(_shift(images, down, axis=1), right, axis=2)
    return jnp.where(flip == 1, shifted[:, :, ::-1], shifted)


def _shift(images: jax.Array, by: jax.Array, axis: int) -> jax.Array:
    """A barrel shifter: each select between two static slices halves the padding that is left."""
    size = images.shape[axis]
    most = size // 8
    images = jnp.pad(images, [(most, most) if each == axis else (0, 0) for each in range(4)])
    start = most - by
    while jump := (images.shape[axis] - size + 1) // 2:
        jumps = start >= jump
        near = jax.lax.slice_in_dim(images, 0, -jump, axis=axis)
        far = jax.lax.slice_in_dim(images, jump, None, axis=axis)
        images, start = jnp.where(jumps, far, near), start - jump * jumps
    return images
