"""The training loop: a stack of members, advanced by a compiled step until each has stopped."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

import jax
import numpy as np

from agls_jax.networks.network import Variables
from agls_jax.runtime import mesh
from agls_jax.runtime.allocator import tidy_heap
from agls_jax.runtime.mesh import MEMBERS
from agls_jax.training import randomness
from agls_jax.training.batch import Plan
from agls_jax.training.members import Member
from agls_jax.training.optimizers.base import Hyperparameters
from agls_jax.training.schedules import Schedule
from agls_jax.training.step import CompiledStep, State
from agls_jax.training.train_set import TrainSet
from agls_jax.wording import count


@dataclasses.dataclass
class Standing:
    """Each member's figures at the end of the last epoch that it trained in, `[members]`."""

    epochs: np.ndarray
    loss: np.ndarray
    accuracy: np.ndarray
    stopped: np.ndarray


@dataclasses.dataclass
class _Slice:
    members: np.ndarray
    state: State


class Stack:
    """Members in training, from `variables` and a fresh optimiser state.

    The host holds every member's state, as of the last call of `state`. Those still training are
    on the devices too, in slices of the layout's height.
    """

    def __init__(
        self,
        step: CompiledStep,
        train_set: TrainSet,
        variables: Variables,
        members: Sequence[Member],
        round_index: int,
    ):
        self._step, self._train_set, self._layout = step, train_set, step.layout
        self._members, self._round = members, round_index
        self._weights = np.broadcast_to(train_set.weights, (len(members), len(train_set)))
        self._state = _fresh_state(step, len(train_set), variables, members)
        self._slices: list[_Slice] = []
        self._factors = functools.lru_cache(maxsize=8)(Schedule.factors)  # Members share schedules.
        zeros = functools.partial(np.zeros, len(members))
        self.standing = Standing(zeros(np.int32), zeros(float), zeros(float), zeros(bool))

    @property
    def epoch(self) -> int:
        """How many epochs have ended."""
        return int(self.standing.epochs.max())

    @property
    def finished(self) -> bool:
        return bool(self.standing.stopped.all())

    def describe(self) -> str:
        layout, kind = self._layout, jax.devices()[0].device_kind
        where = "stream from the host" if self._train_set.streams else "stay on the devices"
        return (
            f"training on {layout.devices} of {jax.device_count()} {kind} devices: "
            f"{count(layout.height, 'member')} at a time, each on {layout.batch_devices}; "
            f"images {where}"
        )

    def train_epoch(self) -> Iterator[float]:
        """Trains to the end of the epoch, yielding after each step the share of it that is done."""
        self._arrange()
        plans = [self._plan(part) for part in self._slices]
        for done, (part, plan) in enumerate(zip(self._slices, plans, strict=True)):
            for share in self._train_slice(part, plan):
                yield (done + share) / len(self._slices)
        for part, plan in zip(self._slices, plans, strict=True):
            self._close_epoch(part, plan)

    def state(self) -> State:
        """Every member's state, on the host. It is the same for any layout."""
        for part in self._slices:
            fetched = jax.tree.leaves(mesh.fetch(part.state))
            for whole, array in zip(jax.tree.leaves(self._state), fetched, strict=True):
                whole[part.members] = array[: len(part.members)]
        return self._state

    def flat_state(self) -> State:
        """`state` for a checkpoint, which keeps no types: opaque parts become lists of arrays."""
        state = self.state()
        return state.replace(
            optimizer_state=jax.tree.leaves(state.optimizer_state),
            method_states=jax.tree.leaves(state.method_states),
        )

    def diverged(self, state: State) -> np.ndarray:
        """Which members have a loss or a weight that is not finite, given their fetched state."""
        arrays = [*jax.tree.leaves(state.variables), state.loss_sum, self.standing.loss]
        finite = [np.isfinite(array).reshape(len(array), -1).all(axis=1) for array in arrays]
        return ~np.all(finite, axis=0)

    def restore(self, state: State, standing: Standing) -> None:
        """Takes the arrays of a `flat_state`, by position."""
        arrays = map(np.array, jax.tree.leaves(state))
        self._state = jax.tree.unflatten(jax.tree.structure(self._state), arrays)
        self.standing = Standing(**jax.tree.map(np.array, vars(standing)))

    def _arrange(self) -> None:
        """Packs the members that still train into slices, if that makes for fewer of them."""
        wanted = self._layout.slices(np.flatnonzero(~self.standing.stopped))
        if len(wanted) != len(self._slices):
            state, self._slices = self.state(), []
            self._slices = [_Slice(m, self._layout.place_members(state, m)) for m in wanted]

    def _train_slice(self, part: _Slice, plan: Plan) -> Iterator[float]:
        placed, data = self._layout.place(plan, MEMBERS), self._train_set.on_devices(self._layout)
        # After a resume on another layout, a slice's members may be at different steps.
        first = np.array(mesh.fetch(part.state.step))
        total = -(-plan.examples // self._step.recipe.batch_size)
        steps, running = int((total - first).max()), None
        for step in range(steps):
            streamed = self._read_batch(plan, first + step) if self._train_set.streams else None
            part.state, loss = self._step.run(part.state, placed, streamed, *data)
            # One step stays queued: the devices never wait, and a signal never waits long.
            jax.block_until_ready(running)
            running = loss
            tidy_heap()
            yield 1 - (steps - step - 1) / total.max()

    def _plan(self, part: _Slice) -> Plan:
        members = np.resize(part.members, self._layout.height)
        return mesh.stack([self._member_plan(index) for index in members])

    def _member_plan(self, index: int) -> Plan:
        member, recipe, weights = self._members[index], self._step.recipe, self._weights[index]
        epoch, size = int(self.standing.epochs[index]) + 1, recipe.batch_size
        order = randomness.order(member, len(weights), self._round, epoch)
        order = order[weights[order] > 0]
        # Every member's arrays have the length that the whole train set would take.
        steps, most_steps = math.ceil(len(order) / size), math.ceil(len(weights) / size)
        learning_rates = member.learning_rate * self._factors(member.schedule, epoch, steps)
        weights = weights[order]
        if member.balance_classes:
            weights = self._train_set.balanced(order, weights)
        return Plan(
            order=np.resize(order, most_steps * size).astype(np.int32),
            weights=np.resize(weights, most_steps * size).astype(np.float32),
            examples=np.int32(0 if self.standing.stopped[index] else len(order)),
            epoch=np.int32(epoch),
            key=randomness.epoch_key(member, self._round, epoch),
            learning_rates=np.resize(learning_rates, most_steps).astype(np.float32),
            weight_decay=np.float32(member.weight_decay),
            epsilon=np.float32(member.epsilon),
            augment=np.bool_(member.augment),
            method=np.int32(recipe.methods.index(member.method)),
            draws=np.float32(randomness.method_draws(member, most_steps, self._round, epoch)),
        )

    def _read_batch(self, plan: Plan, steps: np.ndarray) -> jax.Array:
        batches = plan.order.reshape(len(steps), -1, self._step.recipe.batch_size)
        rows = batches[np.arange(len(steps)), steps % batches.shape[1]]
        return self._layout.place(self._train_set.split.inputs(rows), MEMBERS)

    def _close_epoch(self, part: _Slice, plan: Plan) -> None:
        """Reads a slice's counts, applies the stop rule, and zeroes the counts."""
        counts = {name: getattr(part.state, name) for name in ("step", "loss_sum", "correct")}
        counts, standing = mesh.fetch(counts), self.standing
        for slot, index in enumerate(part.members):
            if standing.stopped[index]:
                continue
            standing.epochs[index] += 1
            standing.loss[index] = counts["loss_sum"][slot] / plan.examples[slot]
            standing.accuracy[index] = counts["correct"][slot] / plan.examples[slot]
            stops = self._members[index].stops(
                standing.epochs[index], standing.accuracy[index] == 1
            )
            standing.stopped[index] = stops or not np.isfinite(standing.loss[index])
        zeros = self._layout.place(jax.tree.map(np.zeros_like, counts), MEMBERS)
        part.state = part.state.replace(**zeros)


def _fresh_state(
    step: CompiledStep, examples: int, variables: Variables, members: Sequence[Member]
) -> State:
    def one(index: int, member: Member) -> State:
        own = mesh.take(variables, index)
        hyperparameters = Hyperparameters(
            np.float32(member.learning_rate), np.float32(member.weight_decay)
        )
        return State(
            variables=own,
            optimizer_state=step.init_optimizer(own["params"], hyperparameters),
            method_states=[method.init_state(examples) for method in step.recipe.methods],
            step=np.int32(0),
            loss_sum=np.float32(0),
            correct=np.int32(0),
        )

    # Filled in place, so that a tall stack is never held twice.
    state = jax.tree.map(lambda leaf: np.stack([leaf] * len(members)), one(0, members[0]))
    for index, member in enumerate(members[1:], 1):
        leaves = zip(jax.tree.leaves(state), jax.tree.leaves(one(index, member)), strict=True)
        for whole, leaf in leaves:
            whole[index] = leaf
    return state
