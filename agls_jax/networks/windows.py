"""Sliding windows along one axis: what the CPU's convolutions and pooling are made of."""

import functools
import operator
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax


def taps(
    x: jax.Array, axis: int, offsets: range, stride: int, count: int, fill: float = 0
) -> list[jax.Array]:
    """Returns, for each offset, `x[offset + stride * i]` for `i < count`, with `fill` outside `x`.

    The gradient is written out: JAX's own would sum a full-size padded array for every tap.
    """
    length = x.shape[axis]

    def gather(x: jax.Array) -> list[jax.Array]:
        return [_rows(x, axis, offset, stride, count, fill) for offset in offsets]

    def scatter(_: None, parts: list[jax.Array]) -> tuple[jax.Array]:
        size = -(-length // stride)
        phases: list[list[jax.Array]] = [[] for _ in range(stride)]
        for offset, part in zip(offsets, parts, strict=True):
            phases[offset % stride].append(_rows(part, axis, -(offset // stride), 1, size))
        zero = jnp.zeros_like(_rows(parts[0], axis, 0, 1, size))
        return (interleave([total(phase or [zero]) for phase in phases], axis, length),)

    windows = jax.custom_vjp(gather)
    windows.defvjp(lambda x: (gather(x), None), scatter)
    return windows(x)


def interleave(parts: Sequence[jax.Array], axis: int, length: int) -> jax.Array:
    """Takes a row along `axis` from each part in turn, until there are `length` of them."""
    merged = lax.collapse(jnp.stack(parts, axis + 1), axis, axis + 2)
    return lax.slice_in_dim(merged, 0, length, axis=axis)


def total(parts: Sequence[jax.Array]) -> jax.Array:
    return functools.reduce(operator.add, parts)


def _rows(
    x: jax.Array, axis: int, offset: int, stride: int, count: int, fill: float = 0
) -> jax.Array:
    inside = [i for i in range(count) if 0 <= offset + stride * i < x.shape[axis]]
    if not inside:
        return jnp.full_like(x, fill, shape=(*x.shape[:axis], count, *x.shape[axis + 1 :]))
    first, last = inside[0], inside[-1]
    x = lax.slice_in_dim(x, offset + stride * first, offset + stride * last + 1, stride, axis)
    if len(inside) == count:
        return x
    padding = [(first, count - 1 - last, 0) if i == axis else (0, 0, 0) for i in range(x.ndim)]
    return lax.pad(x, jnp.array(fill, x.dtype), padding)
