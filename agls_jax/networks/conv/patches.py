"""Convolution as one matrix product of the input's patches with the kernel."""

import jax
import jax.numpy as jnp

from agls_jax.networks.conv.matmul import matmul
from agls_jax.networks.windows import taps


def conv(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    pad, used = len(kernel) // 2, {}
    for axis in (1, 0):
        length = x.shape[axis]
        count = -(-length // stride)
        # Taps that only ever meet padding are left out: eight of nine on a 1x1 map.
        offsets = range(-min(pad, (count - 1) * stride), min(pad, length - 1) + 1)
        used[axis] = slice(pad + offsets.start, pad + offsets.stop)
        x = jnp.stack(taps(x, axis, offsets, stride, count), 3)
    weights = kernel[used[0], used[1]].reshape(-1, kernel.shape[-1])
    return matmul(x.reshape(-1, len(weights)), weights).reshape(*x.shape[:3], -1)
