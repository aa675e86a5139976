"""The values of `model.lowering`: how maps are convolved and pooled.

Between layers, maps are `[batch, height, width, channels]`, as cuDNN's fastest kernels read them;
any other layout is a lowering's own affair. Parameters are the same under each lowering, and
results differ only by rounding.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax

from agls_jax.networks import conv, pooling
from agls_jax.networks.conv import stock


class Lowering(NamedTuple):
    """The operations whose best form depends on the device.

    Attributes:
      conv: of maps, a `[size, size, in, out]` kernel of odd size, and a stride; it pads by
        `size // 2`.
      max_pool: of maps and a size, at stride 2: windows of 2, or of 3 with a padding of 1.
    """

    conv: Callable[[jax.Array, jax.Array, int], jax.Array]
    max_pool: Callable[[jax.Array, int], jax.Array]


_traced_once = functools.partial(jax.jit, static_argnums=2)  # for each shape and stride

LOWERINGS = {
    "cpu": Lowering(_traced_once(conv.by_products), pooling.by_slices),
    "grouped": Lowering(_traced_once(stock.conv), pooling.by_windows),
    "per_member": Lowering(_traced_once(stock.conv_per_member), pooling.by_windows),
}


def default_lowering(platform: str) -> str:
    """Returns the lowering for a JAX platform, by a fixed rule so that a resumed run repeats it."""
    return "cpu" if platform == "cpu" else "grouped"
