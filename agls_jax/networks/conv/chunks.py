"""Runs a convolution on a few images at a time, so that its intermediates stay in the cache."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

Convolution = Callable[[jax.Array, jax.Array], jax.Array]  # Of maps and weights.
Pair = tuple[jax.Array, jax.Array]

_CACHED_VALUES = 2**18  # 1 MB; a core's own cache holds an intermediate or two of this size.
_FEWEST_CHUNKS = 8  # Fewer save less than the loop's copies cost.


def in_chunks(function: Convolution, x: jax.Array, weights: jax.Array, values: int) -> jax.Array:
    """Returns `function(x, weights)`, whose largest intermediate has `values` for each image."""
    most = max(_CACHED_VALUES // values, 1)
    if len(x) < _FEWEST_CHUNKS * most or weights.size > _CACHED_VALUES:
        return function(x, weights)
    size = min(range(most, most // 2, -1), key=lambda size: -len(x) % size)
    padded = jnp.pad(x, [(0, -len(x) % size), (0, 0), (0, 0), (0, 0)])
    return _loop(function, size, padded, weights)[: len(x)]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _loop(function: Convolution, size: int, x: jax.Array, weights: jax.Array) -> jax.Array:
    """Maps `function` over chunks. Under `vmap`, `lax.map` would copy its operands whole."""

    def forward(i: jax.Array, y: jax.Array) -> jax.Array:
        chunk = function(lax.dynamic_slice_in_dim(x, i * size, size), weights)
        return lax.dynamic_update_slice_in_dim(y, chunk, i * size, 0)

    empty = jnp.zeros(jax.eval_shape(function, x, weights).shape, x.dtype)
    return lax.fori_loop(0, len(x) // size, forward, empty)


def _gradients(function: Convolution, size: int, saved: Pair, g: jax.Array) -> Pair:
    """Computes each chunk's intermediates again, which is quicker than fetching them."""
    x, weights = saved

    def backward(i: jax.Array, so_far: Pair) -> Pair:
        x_chunk, g_chunk = (lax.dynamic_slice_in_dim(each, i * size, size) for each in (x, g))
        of_x, of_weights = jax.vjp(function, x_chunk, weights)[1](g_chunk)
        return lax.dynamic_update_slice_in_dim(so_far[0], of_x, i * size, 0), so_far[1] + of_weights

    return lax.fori_loop(0, len(x) // size, backward, (jnp.zeros_like(x), jnp.zeros_like(weights)))


_loop.defvjp(
    lambda function, size, *operands: (_loop(function, size, *operands), operands), _gradients
)
