"""Convolution as one matrix product of the input's patches with the kernel."""

import math

import jax
import jax.numpy as jnp

from agls_jax.networks.conv.matmul import matmul
from agls_jax.networks.windows import taps

_BEST_COLUMNS = 64  # A product with fewer runs far below the CPU's rate.


def conv(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Im2col. A narrow layer computes `block` neighbours in a row from one wider patch."""
    batch, height, width, _ = x.shape
    pad, outputs = len(kernel) // 2, kernel.shape[-1]
    rows, columns = -(-height // stride), -(-width // stride)
    # Taps that only ever meet padding are left out: eight of nine on a 1x1 map.
    down, across = (
        range(-min(pad, (count - 1) * stride), min(pad, length - 1) + 1)
        for count, length in ((rows, height), (columns, width))
    )
    kernel = kernel[pad + down.start : pad + down.stop, pad + across.start : pad + across.stop]

    block = math.gcd(columns, 4, max(_BEST_COLUMNS // outputs, 1))
    spread = (block - 1) * stride
    shifted = [
        jnp.pad(kernel, [(0, 0), (shift, spread - shift), (0, 0), (0, 0)])
        for shift in range(0, spread + 1, stride)
    ]
    weights = jnp.concatenate(shifted, -1).reshape(-1, block * outputs)

    across = range(across.start, across.stop + spread)
    x = jnp.stack(taps(x, 2, across, block * stride, columns // block), 3)
    x = jnp.stack(taps(x, 1, down, stride, rows), 3)
    return matmul(x.reshape(-1, len(weights)), weights).reshape(batch, rows, columns, outputs)
