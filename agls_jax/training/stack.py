"""The training loop: a compiled step, and the stack of members that it advances."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from agls_jax.datasets.dataset import Split
from agls_jax.networks import tidy_heap
from agls_jax.networks.classifier import Variables
from agls_jax.runtime import mesh
from agls_jax.runtime.mesh import EVERYWHERE, MEMBERS, Layout
from agls_jax.training import randomness
from agls_jax.training.members import Member
from agls_jax.training.step import METHODS, Plan, Recipe, State, train_step
from agls_jax.wording import count

_CPU_DATA_BYTES = 2**30


class Trainer:
    """A recipe's step, compiled once, with the train set that it reads."""

    def __init__(self, recipe: Recipe, data: Split, layout: Layout, stream: bool | None = None):
        self.recipe, self.data, self.layout = recipe, data, layout
        self.streams = not _fits_on_device(data) if stream is None else stream
        images = None if self.streams else data.inputs()
        self.images, self.labels = layout.place((images, data.labels), EVERYWHERE)
        self.step = layout.lift(
            functools.partial(train_step, recipe, layout.batch_axis),
            inputs=(MEMBERS, MEMBERS, MEMBERS, EVERYWHERE, EVERYWHERE),
            outputs=MEMBERS,
            donate_first=True,
        )

    def describe(self) -> str:
        layout, kind = self.layout, jax.devices()[0].device_kind
        return (
            f"training on {layout.devices} of {jax.device_count()} {kind} devices: "
            f"{count(layout.height, 'member')} at a time, each on {layout.batch_devices}; "
            f"images {'stream from the host' if self.streams else 'stay on the devices'}"
        )


def _fits_on_device(data: Split) -> bool:
    size = len(data) * math.prod(data.shape)
    memory = jax.local_devices()[0].memory_stats() or {}
    if "bytes_limit" in memory:
        return size <= memory["bytes_limit"] // 4
    return size * jax.local_device_count() <= _CPU_DATA_BYTES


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
    """Members in training, from `variables` with zero momentum, until each has stopped.

    The host holds every member's state, as of the last `_collect`. Those still training are on the
    devices too, in slices of the layout's height.
    """

    def __init__(
        self, trainer: Trainer, variables: Variables, members: Sequence[Member], round_index: int
    ):
        self._trainer, self._members, self._round = trainer, members, round_index
        self._layout = trainer.layout
        self._examples = np.array([len(trainer.data) // member.shares for member in members])
        self._state = _fresh_state(trainer, variables, len(members))
        self._slices: list[_Slice] = []
        zeros = functools.partial(np.zeros, len(members))
        self.standing = Standing(zeros(np.int32), zeros(float), zeros(float), zeros(bool))

    @property
    def epoch(self) -> int:
        """How many epochs have ended."""
        return int(self.standing.epochs.max())

    @property
    def finished(self) -> bool:
        return bool(self.standing.stopped.all())

    def train_epoch(self) -> Iterator[float]:
        """Trains to the end of the epoch, yielding after each step the share of it that is done."""
        self._arrange()
        for done, part in enumerate(self._slices):
            for share in self._train_slice(part):
                yield (done + share) / len(self._slices)
        for part in self._slices:
            self._close_epoch(part)

    def variables(self) -> Variables:
        """Every member's variables, on the host."""
        self._collect()
        return self._state.variables

    def diverged(self) -> np.ndarray:
        """Which members have a loss or a weight that is not finite."""
        arrays = [*jax.tree.leaves(self.variables()), self._state.loss_sum, self.standing.loss]
        finite = [np.isfinite(array).reshape(len(array), -1).all(axis=1) for array in arrays]
        return ~np.all(finite, axis=0)

    def save(self) -> dict[str, Any]:
        """All that `restore` needs. It is the same for any layout."""
        self._collect()
        state = self._state._replace(optimizer=jax.tree.leaves(self._state.optimizer))
        return {"state": state._asdict(), "standing": vars(self.standing)}

    def restore(self, saved: dict[str, Any]) -> None:
        state = State(**saved["state"])
        optimizer = jax.tree.unflatten(jax.tree.structure(self._state.optimizer), state.optimizer)
        self._state = jax.tree.map(np.array, state._replace(optimizer=optimizer))
        self.standing = Standing(**jax.tree.map(np.array, saved["standing"]))

    def _arrange(self) -> None:
        """Packs the members that still train into slices, if that makes for fewer of them."""
        wanted = self._layout.slices(np.flatnonzero(~self.standing.stopped))
        if len(wanted) != len(self._slices):
            self._collect()
            self._slices = []
            for members in wanted:
                self._slices.append(
                    _Slice(members, self._layout.place_members(self._state, members))
                )

    def _collect(self) -> None:
        for part in self._slices:
            fetched = jax.tree.leaves(mesh.fetch(part.state))
            for whole, array in zip(jax.tree.leaves(self._state), fetched, strict=True):
                whole[part.members] = array[: len(part.members)]

    def _train_slice(self, part: _Slice) -> Iterator[float]:
        trainer, layout, size = self._trainer, self._layout, self._trainer.recipe.batch_size
        plan = mesh.stack([self._plan(index) for index in np.resize(part.members, layout.height)])
        placed = layout.place(plan, MEMBERS)
        # After a resume on another layout, a slice's members may be at different steps.
        first = np.array(mesh.fetch(part.state.step))
        total = -(-plan.examples // size)
        steps, running = int((total - first).max()), None
        for step in range(steps):
            streamed = self._read_batch(plan, first + step) if trainer.streams else None
            part.state, loss = trainer.step(
                part.state, placed, streamed, trainer.images, trainer.labels
            )
            # One step stays queued: the devices never wait, and a signal never waits long.
            jax.block_until_ready(running)
            running = loss
            tidy_heap()
            yield 1 - (steps - step - 1) / total.max()

    def _plan(self, index: int) -> Plan:
        member, size = self._members[index], self._trainer.recipe.batch_size
        examples, epoch = len(self._trainer.data), int(self.standing.epochs[index]) + 1
        order = randomness.order(member, examples, self._round, epoch)
        steps, alpha = math.ceil(examples / size), self._trainer.recipe.train.mixup_alpha
        return Plan(
            order=np.resize(order, steps * size).astype(np.int32),
            examples=np.int32(0 if self.standing.stopped[index] else len(order)),
            epoch=np.int32(epoch),
            key=randomness.epoch_key(member, self._round, epoch),
            rate=np.float32(member.rate(epoch)),
            decay=np.float32(member.weight_decay),
            epsilon=np.float32(member.epsilon),
            augment=np.bool_(member.augment),
            method=np.int32(METHODS.index(member.method)),
            own_shares=randomness.mixup_shares(member, alpha, steps, self._round, epoch),
        )

    def _read_batch(self, plan: Plan, steps: np.ndarray) -> jax.Array:
        batches = plan.order.reshape(len(steps), -1, self._trainer.recipe.batch_size)
        rows = batches[np.arange(len(steps)), steps % batches.shape[1]]
        images = self._trainer.data.inputs(rows.ravel())
        return self._layout.place(images.reshape(*rows.shape, *images.shape[1:]), MEMBERS)

    def _close_epoch(self, part: _Slice) -> None:
        """Reads a slice's counts, applies the stop rule, and zeroes the counts."""
        counts = {name: getattr(part.state, name) for name in ("step", "loss_sum", "right")}
        counts, standing = mesh.fetch(counts), self.standing
        for slot, index in enumerate(part.members):
            if standing.stopped[index]:
                continue
            standing.epochs[index] += 1
            standing.loss[index] = counts["loss_sum"][slot] / self._examples[index]
            standing.accuracy[index] = counts["right"][slot] / self._examples[index]
            stops = self._members[index].stops(
                standing.epochs[index], standing.accuracy[index] == 1
            )
            standing.stopped[index] = stops or not np.isfinite(standing.loss[index])
        zeros = self._layout.place(jax.tree.map(np.zeros_like, counts), MEMBERS)
        part.state = part.state._replace(**zeros)


def _fresh_state(trainer: Trainer, variables: Variables, members: int) -> State:
    optimizer = jax.eval_shape(
        jax.vmap(trainer.recipe.optimizer(0.0, 0.0).init), variables["params"]
    )
    counted = len(trainer.data) if "crl" in trainer.recipe.methods else 1
    return State(
        variables=jax.tree.map(np.array, variables),
        optimizer=jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), optimizer),
        step=np.zeros(members, np.int32),
        loss_sum=np.zeros(members, np.float32),
        right=np.zeros(members, np.int32),
        times_right=np.zeros((members, counted), np.int32),
    )
