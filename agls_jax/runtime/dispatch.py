"""How much work the host hands to the devices at once, and how far it runs ahead of them.

The amount comes from shapes alone, so that every host, and a resumed run, compiles the same loop.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from agls_jax.runtime.allocator import tidy_heap

# XLA's CPU convolutions are slow inside a loop, and a CPU's step dwarfs its dispatch.
_UNGROUPED_PLATFORMS = ("cpu",)
_FLOPS = 2e12  # On each device: about a second on a slow GPU, which a signal must wait for.
_BYTES = 2**26


class Queue:
    """Keeps one dispatch ahead: the devices never wait, and a signal never waits long."""

    def __init__(self) -> None:
        self._running: Any = None

    def add(self, outputs: Any) -> None:
        """Takes the outputs of a dispatch, and waits for those of the one before."""
        jax.block_until_ready(self._running)
        self._running = outputs
        tidy_heap()


def group_size(
    platform: str, most: int, flops: Callable[[], float], sent_bytes: int, linear: bool = False
) -> int:
    """How many batches a dispatch runs, if each takes `flops()` a device and sends these bytes.

    A `linear` head is grouped on a CPU too: it has no convolution, and its step is very short.
    """
    if platform in _UNGROUPED_PLATFORMS and not linear:
        return 1
    return max(1, int(min(most, _FLOPS / max(flops(), 1), _BYTES / max(sent_bytes, 1))))


def scan(body: Callable[[Any, Any], tuple[Any, Any]], carry: Any, group: Any) -> tuple[Any, Any]:
    """`lax.scan`, with no loop for a group of one.

    Its length is static: a GPU would report to the host in each turn of any other loop.
    """
    if len(jax.tree.leaves(group)[0]) > 1:
        return jax.lax.scan(body, carry, group)
    carry, outputs = body(carry, jax.tree.map(lambda array: array[0], group))
    return carry, jax.tree.map(lambda array: jnp.expand_dims(array, 0), outputs)


def count_flops(function: Callable[..., Any], *arguments: Any) -> float:
    """The FLOPs of a function's matrix products and convolutions, found by tracing it."""
    return _flops(jax.make_jaxpr(function)(*arguments))


def _flops(jaxpr: Any) -> float:
    total = 0.0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name in ("dot_general", "conv_general_dilated"):
            right, numbers = equation.invars[1].aval.shape, params["dimension_numbers"]
            summed = numbers[0][1] if name == "dot_general" else numbers.rhs_spec[1:]
            total += 2 * equation.outvars[0].aval.size * math.prod(right[axis] for axis in summed)
        inner = sum(_flops(value) for value in params.values() if hasattr(value, "eqns"))
        total += inner * (params["length"] if name == "scan" else 1)
    return total
