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
        self._rows = [train_set.rows_of(index, member) for index, member in enumerate(members)]
        # All members' steps are padded to one length, which is at least a full epoch's.
        longest = max(len(train_set.split), *map(len, self._rows))
        self._most_steps = math.ceil(longest / recipe.batch_size)
        # Members share schedules.
        self._factors = functools.lru_cache(maxsize=32)(Schedule.factors)

    def draw(self, indices: np.ndarray, epochs: np.ndarray) -> tuple[Plan, Steps]:
        """The plan and steps of member `indices[i]` in epoch `epochs[i]`, stacked over `i`."""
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
        member, size, train_set = self._members[index], self._recipe.batch_size, self._train_set
        order = randomness.order(member, self._rows[index], self._round, epoch)
        steps, most_steps = math.ceil(len(order) / size), self._most_steps
        learning_rates = member.learning_rate * self._factors(member.schedule, epoch, steps)
        weights, labels = train_set.weights_of(index)[order], train_set.labels_of(index)
        if member.balance_classes:
            weights = _balanced(labels[order], weights)
        rows = np.resize(order, (most_steps, size)).astype(np.int32)
        return Steps(
            rows=rows,
            weights=np.resize(weights, (most_steps, size)).astype(np.float32),
            examples=np.clip(len(order) - size * np.arange(most_steps), 0, size).astype(np.int32),
            learning_rate=np.resize(learning_rates, most_steps).astype(np.float32),
            draw=np.float32(randomness.method_draws(member, most_steps, self._round, epoch)),
            labels=None if train_set.pile is None else labels[rows],
        )


def _balanced(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rescales `weights` so that each class has an equal part of the same sum."""
    totals = np.bincount(labels, weights)
    return weights * totals[totals > 0].mean() / totals[labels]


def cut(steps: Steps, first: np.ndarray, count: int) -> Steps:
    """Each member's `count` steps from its own `first`. Those past the end have no examples."""
    members, length = steps.examples.shape
    numbers = first[:, None] + np.arange(count)
    group = jax.tree.map(lambda array: array[np.arange(members)[:, None], numbers % length], steps)
    return group._replace(examples=group.examples * (numbers < length))
