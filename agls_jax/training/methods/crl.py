"""The correctness ranking loss of Moon et al. (2020).

Confidence should rank two examples as does the number of times that each was predicted correctly.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from agls_jax.networks.network import Outputs
from agls_jax.training.batch import Batch, Plan
from agls_jax.training.methods.base import Method


class CorrectCounts(NamedTuple):
    """How often each example was predicted correctly.

    An epoch adds at most 1 to a count. So the minimum rises by 1 when `holders` reaches 0, and no
    step has to scan all the counts.

    Attributes:
      counts: `[examples]`.
      fewest: the least count among the member's examples, at the start of the epoch.
      holders: how many of them have that count still.
    """

    counts: Any
    fewest: Any = None
    holders: Any = None


class CorrectnessRanking(Method):
    def init_state(self, examples: int) -> CorrectCounts:
        return CorrectCounts(np.zeros(examples, np.int32))

    def start_epoch(self, state: CorrectCounts, rows: np.ndarray) -> CorrectCounts:
        own = state.counts[np.bincount(rows, minlength=len(state.counts)) > 0]
        return CorrectCounts(state.counts, own.min(), np.int32((own == own.min()).sum()))

    def checkpointed(self, state: CorrectCounts) -> CorrectCounts:
        return CorrectCounts(state.counts)

    def update_state(self, state: CorrectCounts, batch: Batch, correct: jax.Array) -> CorrectCounts:
        counts, fewest, holders = state
        risen = (correct & (counts[batch.rows] == fewest)).sum(dtype=holders.dtype)
        return CorrectCounts(
            counts.at[batch.rows].add(correct.astype(counts.dtype)), fewest, holders - risen
        )

    def batch_loss(
        self, outputs: Outputs, batch: Batch, state: CorrectCounts, plan: Plan
    ) -> jax.Array:
        fewest = state.fewest + (state.holders == 0)
        scaled = correctness(state.counts[batch.rows], fewest, plan.epoch)
        following = (jnp.arange(len(scaled)) + 1) % jnp.maximum(batch.mask.sum(), 1)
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
