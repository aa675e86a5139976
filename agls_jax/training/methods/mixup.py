"""Mixup (Zhang et al., 2018): each batch is blended with a permutation of itself."""

import jax
import jax.numpy as jnp
import numpy as np

from agls_jax.training.batch import Batch
from agls_jax.training.methods.base import Method


class Mixup(Method):
    may_stop_when_fit = False  # Accuracy on blended examples says nothing of the fit.

    def draw(self, generator: np.random.RandomState, steps: int) -> np.ndarray:
        return generator.beta(self.config.mixup_alpha, self.config.mixup_alpha, steps)

    def change_batch(self, batch: Batch, mixup_lambda: jax.Array, key: jax.Array) -> Batch:
        # Padding sorts last, so that no real example is mixed with it.
        partners = jnp.argsort(jax.random.uniform(key, batch.mask.shape) + ~batch.mask)

        def mix(values: jax.Array) -> jax.Array:
            return mixup_lambda * values + (1 - mixup_lambda) * values[partners]

        # Each of the two examples keeps its own weight in the loss.
        weights = mix(batch.weights)
        targets = mix(batch.weights[:, None] * batch.targets) / weights[:, None]
        return batch._replace(inputs=mix(batch.inputs), targets=targets, weights=weights)
