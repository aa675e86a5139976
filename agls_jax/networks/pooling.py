"""Pooling of maps `[batch, height, width, channels]`.

Max-pools have stride 2: windows of 2 without padding, or of 3 with a padding of 1.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from agls_jax.networks.windows import taps


def global_mean(x: jax.Array) -> jax.Array:
    return jnp.mean(x, (1, 2), dtype=jnp.float32)


def global_max(x: jax.Array) -> jax.Array:
    """Each channel's largest value. The first of equal ones gets all the gradient.

    The gradient of `max` divides by how many values equal the largest. That is none if XLA computes
    the map twice and rounds it differently.
    """
    x = x.reshape(len(x), -1, x.shape[-1])
    first = jnp.arange(x.shape[1])[:, None] == x.argmax(1, keepdims=True)
    return jnp.where(first, x, 0).sum(1, dtype=jnp.float32)


def by_windows(x: jax.Array, size: int) -> jax.Array:
    """XLA's own max-pool."""
    pad = (size - 1) // 2
    return nn.max_pool(x, (size, size), (2, 2), [(pad, pad)] * 2)


def by_slices(x: jax.Array, size: int) -> jax.Array:
    """A max-pool for a CPU, where the gradient of XLA's costs more than a convolution."""
    pad = (size - 1) // 2
    for axis in (2, 1):  # in this order, ties go to the first value in reading order
        count = (x.shape[axis] + pad) // 2
        x = _largest(taps(x, axis, range(-pad, size - pad), 2, count, fill=-jnp.inf))
    return x


@jax.custom_vjp
def _largest(parts: list[jax.Array]) -> jax.Array:
    """The elementwise maximum. As in PyTorch, the first of equal values gets all the gradient."""
    return functools.reduce(jnp.maximum, parts)


def _share_gradient(parts: list[jax.Array], g: jax.Array) -> tuple[list[jax.Array]]:
    largest, shares = _largest(parts), []
    for part in parts[:-1]:
        shares.append(jnp.where(part == largest, g, 0))
        g -= shares[-1]
    return ([*shares, g],)


_largest.defvjp(lambda parts: (_largest(parts), parts), _share_gradient)
