"""Convolution: XLA's own in `stock`, and here the CPU's, which is made of matrix products."""

import jax
import jax.numpy as jnp

from agls_jax.networks.conv import patches, winograd

_FEWEST_WINOGRAD_CHANNELS = 8  # below this, the transforms cost more than the products they save


def by_products(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Works in float32, since Winograd's transforms would magnify bfloat16's rounding."""
    _, height, width, channels = x.shape
    operands = x.astype(jnp.float32), kernel.astype(jnp.float32)
    tileable = stride == 1 and len(kernel) == 3 and min(height, width) > 1
    if tileable and channels >= _FEWEST_WINOGRAD_CHANNELS:
        return winograd.conv(*operands).astype(x.dtype)
    return patches.conv(*operands, stride).astype(x.dtype)
