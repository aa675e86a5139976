"""Brings images of any size to a backbone's side inside the graph, as `predict` does outside it."""

import jax
import jax.numpy as jnp
import numpy as np

from agls_jax.exporting.graph import BATCH, Node, Value, cast, ints, sizes, transpose
from agls_jax.exporting.translation import translate
from agls_jax.networks.bicubic import PYTORCH_A

_ZERO, _HALF, _ONE, _WHITE = np.array([0, 0.5, 1, 255], np.float32)
_PILLOW_A = -0.5


def to_side(images: Node, side: int, resize: str) -> Value:
    """Maps uint8 `[batch, height, width, 3]` to float32 `[batch, side, side, 3]`.

    What is too large is reduced as by `pixels.fit_image`, but for rounding: Pillow's depends on its
    version. What is then too small is enlarged as by `resize_bicubic`.
    """
    shape = cast(Node("Shape", images), np.float32)
    height, width = (Node("Gather", shape, np.int64(axis)) for axis in (1, 2))
    planes = cast(transpose(images, (0, 3, 1, 2)), np.float32)
    for length in (width, height):
        kept = Node("Min", height, width) if resize == "crop" else length
        planes = transpose(_reduce_rows(planes, length, kept, side), (0, 1, 3, 2))
    size = sizes((BATCH, 3, side, side))
    planes = Node("Resize", planes, None, None, size, mode="cubic", cubic_coeff_a=PYTORCH_A)
    # This tells runtimes the size, which they need to choose their layout.
    return transpose(Node("Reshape", planes, ints((-1, 3, side, side))), (0, 2, 3, 1))


def _reduce_rows(planes: Node, length: Node, kept: Node, side: int) -> Node:
    """Pillow's pass over the last axis: its central `kept` pixels become at most `side`."""
    target = Node("Min", kept, np.float32(side))
    old = Node("Unsqueeze", Node("Range", _ZERO, length, _ONE), ints([1]))
    new = Node("Range", _ZERO, target, _ONE)
    # Traced on scalars, it broadcasts to `[length, target]`.
    (weights,) = translate(jax.make_jaxpr(_weight)(*[_ONE] * 5), old, new, length, kept, target)
    weights = Node("Div", weights, Node("ReduceSum", weights, ints([0])))
    rounded = Node("Floor", Node("Add", Node("MatMul", planes, weights), _HALF))
    return Node("Clip", rounded, _ZERO, _WHITE)


def _weight(
    old: jax.Array, new: jax.Array, length: jax.Array, kept: jax.Array, target: jax.Array
) -> jax.Array:
    """The weight of pixel `old` in `new`: Keys' kernel, widened by the factor of reduction."""
    a, d = _PILLOW_A, jnp.abs((old + 0.5 - (length - kept) / 2) * target / kept - new - 0.5)
    return jnp.where(d < 1, ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * (d - 2) ** 2 * (d < 2))
