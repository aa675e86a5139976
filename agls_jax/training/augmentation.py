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
    _, height, width, channels = images.shape
    rows, columns = height // 8, width // 8
    padded = jnp.pad(images, ((0, 0), (rows, rows), (columns, columns), (0, 0)))

    def one(image: jax.Array, draw: jax.Array) -> jax.Array:
        corner = (rows - draw[0], columns - draw[1], 0)
        crop = jax.lax.dynamic_slice(image, corner, (height, width, channels))
        return jnp.where(draw[2] == 1, crop[:, ::-1], crop)

    return jax.vmap(one)(padded, draws)
