"""The one convolution that all networks share, and the forms in which it is computed."""

import jax

from agls_jax.models.conv import stock

_FORMS = {"cpu": stock.conv, "grouped": stock.conv, "per_member": stock.conv}
LOWERINGS = tuple(_FORMS)


def default_lowering(platform: str, dtype: str) -> str:
    """Returns the lowering for a JAX platform, by a fixed rule so that a resumed run repeats it."""
    return "cpu" if platform == "cpu" else "grouped"


def conv(x: jax.Array, kernel: jax.Array, stride: int, lowering: str) -> jax.Array:
    """Convolves `x` with a `[size, size, in, out]` kernel of odd size, padding by `size // 2`."""
    return _FORMS[lowering](x, kernel, stride)
