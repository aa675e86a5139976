"""Draws members' epochs on the host, and cuts them into the steps of each dispatch."""

import functools
import math
from collections.abc import Sequence

import jax
import numpy as np

from agls_jax.runtime import mesh
from agls_jax.training import randomness
from agls_jax.training.batch import Plan, Steps
from agls_jax.training.members import Member
from agls_jax.training.schedules import Schedule
from agls_jax.training.step import Recipe
from agls_jax.training.train_set import TrainSet


class Planner:
    """Turns each member's epoch into arrays. It depends on nothing that training has done."""

    def __init__(
        self, recipe: Recipe, train_set: TrainSet, members: Sequence[Member], round_index: int
    ):
        self._recipe, self._train_set = recipe, train_set
        self._members, self._round = members, round_index
        self._weights = np.broadcast_to(train_set.weights, (len(members), len(train_set)))
        self._factors = functools.lru_cache(maxsize=8)(Schedule.factors)  # Members share schedules.

    def draw(self, indices: np.ndarray, epochs: np.ndarray) -> tuple[Plan, Steps]:
        """Each of these members' epoch of that number, with the member axis first."""
        pairs = zip(indices, epochs.tolist(), strict=True)
        return mesh.stack([(self._plan(*pair), self._steps(*pair)) for pair in pairs])

    def _plan(self, index: int, epoch: int) -> Plan:
        member = self._members[index]
        return Plan(
            epoch=np.int32(epoch),
            key=randomness.epoch_key(member, self._round, epoch),
            weight_decay=np.float32(member.weight_decay),
            epsilon=np.float32(member.epsilon),
            augment=np.bool_(member.augment),
            method=np.int32(self._recipe.methods.index(member.method)),
        )

    def _steps(self, index: int, epoch: int) -> Steps:
        member, size, weights = self._members[index], self._recipe.batch_size, self._weights[index]
        order = randomness.order(member, len(weights), self._round, epoch)
        order = order[weights[order] > 0]
        # Every member's arrays have the length that the whole train set would take.
        steps, most_steps = math.ceil(len(order) / size), math.ceil(len(weights) / size)
        learning_rates = member.learning_rate * self._factors(member.schedule, epoch, steps)
        weights = weights[order]
        if member.balance_classes:
            weights = self._train_set.balanced(order, weights)
        return Steps(
            rows=np.resize(order, (most_steps, size)).astype(np.int32),
            weights=np.resize(weights, (most_steps, size)).astype(np.float32),
            examples=np.clip(len(order) - size * np.arange(most_steps), 0, size).astype(np.int32),
            learning_rate=np.resize(learning_rates, most_steps).astype(np.float32),
            draw=np.float32(randomness.method_draws(member, most_steps, self._round, epoch)),
        )


def cut(steps: Steps, first: np.ndarray, count: int) -> Steps:
    """Each member's `count` steps from its own `first`. Those past the end have no examples."""
    members, length = steps.examples.shape
    numbers = first[:, None] + np.arange(count)
    group = jax.tree.map(lambda array: array[np.arange(members)[:, None], numbers % length], steps)
    return group._replace(examples=group.examples * (numbers < length))
