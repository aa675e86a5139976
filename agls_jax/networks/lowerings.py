"""The values of `model.lowering`: how maps are laid out, convolved and pooled.

A network's parameters are the same under each, and its results differ only by rounding.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from agls_jax.networks import conv, pooling
from agls_jax.networks.conv import stock


class Lowering(NamedTuple):
    """The operations on a batch of maps, whose last axis is the channels.

    Attributes:
      batch_axis: where the batch lies; height and width keep their order around it.
      conv: of maps, a `[size, size, in, out]` kernel and a stride. It pads by `size // 2`.
      max_pool: of maps and a size, at stride 2: windows of 2, or of 3 with a padding of 1.
    """

    batch_axis: int
    conv: Callable[[jax.Array, jax.Array, int], jax.Array]
    max_pool: Callable[[jax.Array, int], jax.Array]

    @property
    def space(self) -> tuple[int, ...]:
        """The axes of height and width."""
        return tuple(axis for axis in range(3) if axis != self.batch_axis)

    def lay_out(self, images: jax.Array) -> jax.Array:
        """Takes `[batch, height, width, channels]`."""
        return jnp.moveaxis(images, 0, self.batch_axis)


LOWERINGS = {
    "cpu": Lowering(2, conv.by_products, pooling.by_slices),
    "grouped": Lowering(0, stock.conv, pooling.by_windows),
    "per_member": Lowering(0, stock.conv_per_member, pooling.by_windows),
}


def default_lowering(platform: str) -> str:
    """Returns the lowering for a JAX platform, by a fixed rule so that a resumed run repeats it."""
    return "cpu" if platform == "cpu" else "grouped"
