"""The focal loss FLSD-53 of Mukhoti et al. (2020)."""

import jax
import jax.numpy as jnp

from agls_jax.training.methods.base import Method


class Focal(Method):
    def loss(self, logits: jax.Array, targets: jax.Array) -> jax.Array:
        """The targets' mean of -(1 - p)^gamma log p, with gamma 5 where p < 0.2, and else 3."""
        log_probs = jax.nn.log_softmax(logits)
        miss = -jnp.expm1(log_probs)
        return -(targets * jnp.where(miss > 0.8, miss**5, miss**3) * log_probs).sum(axis=-1)
