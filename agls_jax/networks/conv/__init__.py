"""The one convolution that all networks share, and the forms in which it is computed.

Maps are laid out as `[height, width, batch, channels]`. A shift or a tile then moves whole blocks
of `batch * channels` numbers, which a CPU copies and adds as vectors whatever the layer's width.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from agls_jax.networks.conv import patches, stock, winograd

_FEWEST_WINOGRAD_CHANNELS = 8  # below this, the transforms cost more than the products they save


def _conv_on_cpu(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Works in float32, since Winograd's transforms would magnify bfloat16's rounding."""
    height, width, _, channels = x.shape
    operands = x.astype(jnp.float32), kernel.astype(jnp.float32)
    tileable = stride == 1 and len(kernel) == 3 and min(height, width) > 1
    if tileable and channels >= _FEWEST_WINOGRAD_CHANNELS:
        return winograd.conv(*operands).astype(x.dtype)
    return patches.conv(*operands, stride).astype(x.dtype)


LOWERINGS: dict[str, Callable[[jax.Array, jax.Array, int], jax.Array]] = {
    "cpu": _conv_on_cpu,
    "grouped": stock.conv,
    "per_member": stock.conv_per_member,
}


def default_lowering(platform: str) -> str:
    """Returns the lowering for a JAX platform, by a fixed rule so that a resumed run repeats it."""
    return "cpu" if platform == "cpu" else "grouped"


@functools.partial(jax.jit, static_argnames=("stride", "lowering"))  # traced once for each shape
def conv(x: jax.Array, kernel: jax.Array, stride: int, lowering: str) -> jax.Array:
    """Convolves `x` with a `[size, size, in, out]` kernel of odd size, padding by `size // 2`."""
    return LOWERINGS[lowering](x, kernel, stride)
