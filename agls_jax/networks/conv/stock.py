"""XLA's own convolution, which is cuDNN's on a GPU, in the two forms that `vmap` can give it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from agls_jax.networks.conv.chunks import Convolution, Pair


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def conv(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Under `vmap` this becomes one grouped convolution, with a group for each member."""
    return _plain(x, kernel, stride)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def conv_per_member(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Under `vmap` this and its gradients become an ordinary convolution for each member."""
    return member_by_member(functools.partial(_plain, stride=stride))(x, kernel)


def _plain(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    pad = len(kernel) // 2
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), [(pad, pad)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _gradients(function: Convolution, x: jax.Array, kernel: jax.Array, g: jax.Array) -> Pair:
    return jax.vjp(function, x, kernel)[1](g)


def _backward_grouped(stride: int, saved: Pair, g: jax.Array) -> Pair:
    """On a GPU the members are grouped first, and differentiated after.

    In the other order XLA does not recognise the kernel's gradient, and has cuDNN compute it as a
    forward convolution whose window is the whole map.
    """
    one = functools.partial(_plain, stride=stride)
    of_one = functools.partial(_gradients, one)
    gradients = jax.custom_batching.custom_vmap(of_one)

    @gradients.def_vmap
    def rule(members: int, batched: list[bool], *args: jax.Array) -> tuple[Pair, Any]:
        stacked = (
            arg if b else jnp.broadcast_to(arg, (members, *arg.shape))
            for arg, b in zip(args, batched, strict=True)
        )
        of_group = functools.partial(_gradients, jax.vmap(one))
        found = lax.platform_dependent(*stacked, cuda=of_group, default=jax.vmap(of_one))
        return found, (True, True)

    return gradients(*saved, g)


def _backward_per_member(stride: int, saved: Pair, g: jax.Array) -> Pair:
    one = functools.partial(_plain, stride=stride)
    return member_by_member(functools.partial(_gradients, one))(*saved, g)


conv.defvjp(lambda x, k, stride: (conv(x, k, stride), (x, k)), _backward_grouped)
conv_per_member.defvjp(
    lambda x, k, stride: (conv_per_member(x, k, stride), (x, k)), _backward_per_member
)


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
