"""Winograd's 3x3 convolution at stride 1 (Lavin and Gray, 2016): up to 4x fewer multiplications.

Tiles of the input and the kernel are transformed, multiplied point by point (one matrix product
over the channels for each point), and transformed back. A map is transformed one axis at a time,
by sums of slices that XLA fuses into a single pass over memory.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from agls_jax.networks.conv.chunks import in_chunks
from agls_jax.networks.conv.matmul import matmul
from agls_jax.networks.windows import interleave, taps, total

Matrix = Sequence[Sequence[float]]


class _Algorithm(NamedTuple):
    offsets: range  # the inputs that a tile reads, counted from its first output
    input: Matrix  # [points, offsets]
    kernel: Matrix  # [points, 3]
    output: Matrix  # [outputs, points]

    def tiles(self, length: int) -> int:
        return -(-length // len(self.output))


# F(4, 3): four outputs from six products, by interpolation at 0, 1, -1, 2, -2 and infinity.
_TILES_OF_FOUR = _Algorithm(
    offsets=range(-1, 5),
    input=[
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    kernel=[
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ],
    output=[[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
)
# F(3, 3), without the point -2. It wastes less on an axis of length 3, 5, 6 or 9.
_TILES_OF_THREE = _Algorithm(
    offsets=range(-1, 4),
    input=[
        [2, -1, -2, 1, 0],
        [0, -2, -1, 1, 0],
        [0, 2, -3, 1, 0],
        [0, -1, 0, 1, 0],
        [0, 2, -1, -2, 1],
    ],
    kernel=[
        [1 / 2, 0, 0],
        [-1 / 2, -1 / 2, -1 / 2],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 6, 1 / 3, 2 / 3],
        [0, 0, 1],
    ],
    output=[[1, 1, 1, 1, 0], [0, 1, -1, 2, 0], [0, 1, 1, 4, 1]],
)
# An axis of length two is a 2x2 Toeplitz product, which takes three multiplications (Karatsuba).
_WHOLE_PAIR = _Algorithm(
    offsets=range(2),
    input=[[1, 0], [1, 1], [0, 1]],
    kernel=[[1, -1, 0], [0, 1, 0], [0, -1, 1]],
    output=[[0, 1, 1], [1, 1, 0]],
)


def conv(x: jax.Array, kernel: jax.Array) -> jax.Array:
    _, height, width, channels = x.shape
    down, across = _cheapest(height), _cheapest(width)
    transform = jnp.asarray(np.kron(down.kernel, across.kernel), kernel.dtype)
    points, tiles = len(transform), down.tiles(height) * across.tiles(width)

    def convolve(x: jax.Array, weights: jax.Array) -> jax.Array:
        x = _transform_input(x, down, axis=1, to=0)
        x = _transform_input(x, across, axis=3, to=1)  # [points, points, batch, tiles, tiles, in]
        y = matmul(x.reshape(points, -1, channels), weights).reshape(*x.shape[:-1], -1)
        y = interleave(_combine(across.output, jnp.unstack(y, axis=1)), 3, width)
        return interleave(_combine(down.output, jnp.unstack(y)), 1, height)

    weights = matmul(transform, kernel.reshape(9, -1)).reshape(points, channels, -1)
    return in_chunks(convolve, x, weights, points * tiles * max(kernel.shape[2:]))


def _cheapest(length: int) -> _Algorithm:
    if length <= 2:
        return _WHOLE_PAIR
    return min(_TILES_OF_FOUR, _TILES_OF_THREE, key=lambda a: a.tiles(length) * len(a.input))


def _transform_input(x: jax.Array, algorithm: _Algorithm, axis: int, to: int) -> jax.Array:
    parts = taps(x, axis, algorithm.offsets, len(algorithm.output), algorithm.tiles(x.shape[axis]))
    return jnp.stack(_combine(algorithm.input, parts), to)


def _combine(matrix: Matrix, parts: Sequence[jax.Array]) -> list[jax.Array]:
    return [
        total([part if c == 1 else c * part for c, part in zip(row, parts, strict=True) if c])
        for row in matrix
    ]
