"""Batch norm, with the max-pool that may follow it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from agls_jax.networks.lowerings import LOWERINGS

_EPSILON = 1e-5


class BatchNorm(nn.Module):
    """Normalises the last axis, then max-pools with windows of size `pool` unless that is 0."""

    lowering: str
    axis_name: str | None
    pool: int
    momentum: float = 0.9
    use_scale: bool = True

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        shape, dtype = x.shape[-1:], x.dtype
        scale = self.param("scale", nn.initializers.ones, shape) if self.use_scale else 1.0
        bias = self.param("bias", nn.initializers.zeros, shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)

        mean, var = self._moments(x) if train else (running_mean.value, running_var.value)
        if train and not self.is_initializing():
            running_mean.value = self.momentum * running_mean.value + (1 - self.momentum) * mean
            running_var.value = self.momentum * running_var.value + (1 - self.momentum) * var

        if self.pool:
            # Normalising only keeps or reverses a channel's order, so pooling can come first.
            sign = jnp.where(scale < 0, -1, 1).astype(dtype)
            x = sign * LOWERINGS[self.lowering].max_pool(sign * x, self.pool)
        gain = scale * lax.rsqrt(var + _EPSILON)
        return (x * gain + (bias - mean * gain)).astype(dtype)

    def _moments(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        x, axes = x.astype(jnp.float32), tuple(range(x.ndim - 1))
        mean, square = x.mean(axes), (x * x).mean(axes)
        if self.axis_name:
            mean, square = lax.pmean((mean, square), self.axis_name)
        return mean, jnp.maximum(square - mean * mean, 0)
