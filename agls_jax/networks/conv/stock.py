"""XLA's own convolution, which is cuDNN's on a GPU, in the two forms that `vmap` can give it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax


def conv(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Under `vmap` this becomes one grouped convolution, with a group for each member."""
    pad = len(kernel) // 2
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), [(pad, pad)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def conv_per_member(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Under `vmap` this and its gradients become an ordinary convolution for each member."""
    return member_by_member(functools.partial(conv, stride=stride))(x, kernel)


def _forward(x: jax.Array, kernel: jax.Array, stride: int) -> tuple[jax.Array, Any]:
    return conv_per_member(x, kernel, stride), (x, kernel)


def _backward(stride: int, saved: Any, g: jax.Array) -> Any:
    def gradients(x: jax.Array, kernel: jax.Array, g: jax.Array) -> Any:
        return jax.vjp(functools.partial(conv, stride=stride), x, kernel)[1](g)

    return member_by_member(gradients)(*saved, g)


conv_per_member.defvjp(_forward, _backward)


def member_by_member(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `vmap` unroll `function`, where a loop would wait for one member before the next."""
    unrolled = jax.custom_batching.custom_vmap(function)

    @unrolled.def_vmap
    def rule(members: int, batched: list[bool], *args: jax.Array) -> tuple[Any, Any]:
        results = [
            unrolled(*(arg[m] if b else arg for arg, b in zip(args, batched, strict=True)))
            for m in range(members)
        ]
        stacked = jax.tree.map(lambda *parts: jnp.stack(parts), *results)
        return stacked, jax.tree.map(lambda _: True, stacked)

    return unrolled
