"""Convolution as one matrix product of the input's patches with the kernel."""

import jax
import jax.numpy as jnp
from jax import lax

from agls_jax.models.conv.matmul import matmul
from agls_jax.models.windows import taps


def conv(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    pad = len(kernel) // 2
    for axis in (1, 0):
        length = x.shape[axis]
        count = -(-length // stride)
        # Taps that only ever meet padding are left out: eight of nine on a 1x1 map.
        offsets = range(-min(pad, (count - 1) * stride), min(pad, length - 1) + 1)
        kernel = lax.slice_in_dim(kernel, pad + offsets.start, pad + offsets.stop, axis=axis)
        x = jnp.stack(taps(x, axis, offsets, stride, count), 3)
    y = matmul(lax.collapse(lax.collapse(x, 3), 0, 3), lax.collapse(kernel, 0, 3))
    return y.reshape(*x.shape[:3], -1)
