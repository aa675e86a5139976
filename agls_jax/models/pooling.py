"""Pooling of maps laid out as `[height, width, batch, channels]`."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

from agls_jax.models.windows import rows, total


def global_mean(x: jax.Array) -> jax.Array:
    return jnp.mean(x, (0, 1), dtype=jnp.float32)


@functools.partial(jax.jit, static_argnames="size")
def max_pool(x: jax.Array, size: int) -> jax.Array:
    """Max-pools at stride 2: windows of 2 without padding, or of 3 with a padding of 1.

    As in PyTorch, the first of equal values gets the whole gradient. That gradient is written
    out, since XLA's own (select-and-scatter) costs more on a CPU than the convolution before it.
    """
    height, width = x.shape[:2]
    pad = (size - 1) // 2
    down, across = (height + pad) // 2, (width + pad) // 2

    def candidates(x: jax.Array) -> list[jax.Array]:
        return [
            rows(rows(x, 0, i - pad, 2, down, -np.inf), 1, j - pad, 2, across, -np.inf)
            for i, j in itertools.product(range(size), repeat=2)
        ]

    def pool(x: jax.Array) -> jax.Array:
        return functools.reduce(jnp.maximum, candidates(x))

    def forward(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        y = pool(x)
        winner = jnp.full_like(y, size * size - 1)
        for place, candidate in reversed(list(enumerate(candidates(x)[:-1]))):
            winner = jnp.where(candidate == y, place, winner)
        return y, winner

    def backward(winner: jax.Array, g: jax.Array) -> tuple[jax.Array]:
        # Cell (a, b) of the input's 2x2 block (i, j) lies in the windows (i + di, j + dj).
        shares = []
        for di, dj in itertools.product(range(pad + 1), repeat=2):
            a, b = np.ix_(np.arange(2) + pad - 2 * di, np.arange(2) + pad - 2 * dj)
            place = np.where((a >= 0) & (b >= 0), a * size + b, -1).reshape(2, 1, 2, 1, 1)
            won, share = (
                rows(rows(array, 0, di, 1, down), 1, dj, 1, across)[:, None, :, None]
                for array in (winner, g)
            )
            shares.append(jnp.where(won == place, share, 0))
        blocks = total(shares).reshape(2 * down, 2 * across, *g.shape[2:])
        return (rows(rows(blocks, 0, 0, 1, height), 1, 0, 1, width),)

    with_gradient = jax.custom_vjp(pool)
    with_gradient.defvjp(forward, backward)
    return with_gradient(x)
