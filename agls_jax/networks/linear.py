"""The network for feature vectors: a linear head."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from agls_jax.networks.built_in import HEAD_PRECISION, BuiltInNetwork

_LENGTH = 4.0  # At this length, the image networks' learning rates suit the head too.
_FEW_FEATURES = 16


class _ScaledDense(nn.Module):
    """A dense layer on vectors scaled to one length, so no width or outlier inflates the logits.

    Vectors of few features are scaled almost linearly, since their length tells their class too.
    """

    classes: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        # With the classes first, and the scale on the logits, a CPU's step takes a third as long.
        init = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform", in_axis=1, out_axis=0)
        kernel = self.param("kernel", init, (self.classes, x.shape[-1]))
        bias = self.param("bias", nn.initializers.zeros, (self.classes,))
        scale = _LENGTH * jax.lax.rsqrt(jnp.square(x).sum(axis=-1, keepdims=True) + _FEW_FEATURES)
        return scale * jnp.matmul(x, kernel.T, precision=HEAD_PRECISION) + bias


class LinearHead(BuiltInNetwork):
    """Maps standardised vectors `[batch, features]` to logits."""

    def setup(self) -> None:
        self.head = _ScaledDense(self.num_classes)

    @nn.nowrap
    def body(self, x: jax.Array, train: bool) -> jax.Array:
        return self.drop(x.astype(jnp.float32), train)
