"""The network for feature vectors: a linear head."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from agls_jax.networks.built_in import BuiltInNetwork

_LENGTH = 4.0  # At this length, the rates that suit the image networks suit the head too.
_FEW_FEATURES = 16


class LinearHead(BuiltInNetwork):
    """Brings standardised vectors to one length, so that no width or outlier inflates the logits.

    Vectors of few features are scaled almost linearly, since their length tells their class too.
    """

    @nn.nowrap
    def body(self, x: jax.Array, train: bool) -> jax.Array:
        x = x.astype(jnp.float32)
        squares = jnp.square(x).sum(axis=-1, keepdims=True) + _FEW_FEATURES
        return self.drop(x * (_LENGTH * jax.lax.rsqrt(squares)), train)
