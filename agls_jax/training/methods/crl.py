"""The correctness ranking loss of Moon et al. (2020).

Confidence should rank two examples as does the number of times that each was predicted correctly.
"""

import jax
import jax.numpy as jnp
import numpy as np

from agls_jax.networks.network import Outputs
from agls_jax.training.batch import Batch, Plan
from agls_jax.training.methods.base import Method


class CorrectnessRanking(Method):
    def init_state(self, examples: int) -> np.ndarray:
        return np.zeros(examples, np.int32)

    def update_state(self, counts: jax.Array, batch: Batch, correct: jax.Array) -> jax.Array:
        return counts.at[batch.rows].add(correct.astype(counts.dtype))

    def batch_loss(
        self, outputs: Outputs, batch: Batch, counts: jax.Array, plan: Plan
    ) -> jax.Array:
        scaled = correctness(counts[batch.rows], counts[plan.order].min(), plan.epoch)
        following = (jnp.arange(len(scaled)) + 1) % jnp.maximum(batch.real.sum(), 1)
        ranking = ranking_loss(outputs.logits, scaled, following)
        return self.loss(outputs.logits, batch.targets) + ranking


def correctness(counts: jax.Array, fewest: jax.Array, epoch: jax.Array) -> jax.Array:
    """Scales `counts` to about 0..1, given the `fewest` of any example; epochs count from 1."""
    return (counts - fewest) / jnp.maximum(jnp.maximum(1, epoch - 1) - fewest, 1)


def ranking_loss(logits: jax.Array, scaled: jax.Array, partners: jax.Array) -> jax.Array:
    """A hinge `[batch]` on each example's lead in confidence over its partner."""
    confidence = jax.nn.softmax(logits).max(axis=-1)
    margin = scaled - scaled[partners]
    return jax.nn.relu(jnp.abs(margin) - jnp.sign(margin) * (confidence - confidence[partners]))
