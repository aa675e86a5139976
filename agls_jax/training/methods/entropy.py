"""The confidence penalty of Pereyra et al. (2017): cross-entropy less the predictions' entropy."""

import jax
import optax

from agls_jax.training.methods.base import Method


class EntropyRegularised(Method):
    def loss(self, logits: jax.Array, targets: jax.Array) -> jax.Array:
        entropy = optax.softmax_cross_entropy(logits, jax.nn.softmax(logits))
        return super().loss(logits, targets) - self.config.entropy_weight * entropy
