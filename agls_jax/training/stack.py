"""The training loop: a stack of members, advanced by a compiled step until each has stopped."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

import jax
import numpy as np

from agls_jax.inference.predictor import forward_flops
from agls_jax.networks import LINEAR_HEAD
from agls_jax.networks.network import Variables
from agls_jax.runtime import dispatch, mesh
from agls_jax.runtime.mesh import MEMBERS
from agls_jax.training.batch import Plan, Steps
from agls_jax.training.members import Member
from agls_jax.training.optimizers.base import Hyperparameters
from agls_jax.training.planner import Planner, cut
from agls_jax.training.step import CompiledStep, State
from agls_jax.training.train_set import TrainSet
from agls_jax.wording import count

_MOST_STEPS_A_DISPATCH = 32
_MOST_STEPS_WITH_A_PILE = 8  # Epochs then differ in length, so longer groups are mostly padding.
PASSES_IN_A_STEP = 3  # A backward pass costs about two forward ones.


@dataclasses.dataclass
class Standing:
    """Each member's figures at the end of the last epoch that it trained in, `[members]`."""

    epochs: np.ndarray
    loss: np.ndarray
    accuracy: np.ndarray
    stopped: np.ndarray


@dataclasses.dataclass
class _Slice:
    """As many members as the devices train at once.

    Attributes:
      done: the host's copy of `state.step`.
      epoch: the current epoch's plan (on the devices) and steps (on the host), once drawn.
    """

    members: np.ndarray
    state: State
    done: np.ndarray
    epoch: tuple[Plan, Steps] | None = None


class Stack:
    """Members in training, from `variables` and a fresh optimiser state.

    The host holds every member's state, as of the last call of `state`. Those still training are
    on the devices too, in slices of the layout's height.

    Attributes:
      steps_per_dispatch: how the steps are grouped, which changes results at most by rounding.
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
        self._members, self._queue = members, dispatch.Queue()
        self._planner = Planner(step.recipe, train_set, members, round_index)
        self._state = _fresh_state(step, len(train_set), variables, members)
        self._slices: list[_Slice] = []
        self.steps_per_dispatch = steps_per_dispatch(step, train_set, variables, members)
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
            f"{self._train_set.split.noun}s {where}"
        )

    def train_epoch(self) -> Iterator[float]:
        """Trains to the end of the epoch, yielding after each dispatch the share that is done."""
        self._arrange()
        following = []
        for done, part in enumerate(self._slices):
            plan, steps = part.epoch = part.epoch or self._draw(part, ahead=1)
            for share in self._train_slice(part, plan, steps):
                yield (done + share) / len(self._slices)
            # The devices are still at work while this is drawn.
            following.append(None if self._is_last_epoch(part) else self._draw(part, ahead=2))
        self._close_epoch()
        for part, epoch in zip(self._slices, following, strict=True):
            part.epoch = epoch

    def state(self) -> State:
        """Every member's state, on the host. It is the same for any layout."""
        for part in self._slices:
            methods = zip(self._step.recipe.methods, part.state.method_states, strict=True)
            state = part.state.replace(method_states=[m.checkpointed(kept) for m, kept in methods])
            fetched = jax.tree.leaves(mesh.fetch(state))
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
            self._slices = [
                _Slice(m, self._layout.place_members(state, m), state.step[self._layout.fill(m)])
                for m in wanted
            ]

    def _draw(self, part: _Slice, ahead: int) -> tuple[Plan, Steps]:
        """Plans the current epoch if `ahead` is 1, and the next if it is 2."""
        members = self._layout.fill(part.members)
        plan, steps = self._planner.draw(members, self.standing.epochs[members] + ahead)
        return self._layout.place(plan, MEMBERS), steps

    def _is_last_epoch(self, part: _Slice) -> bool:
        epochs, stopped = self.standing.epochs, self.standing.stopped
        return all(stopped[i] or self._members[i].stops(epochs[i] + 1, False) for i in part.members)

    def _train_slice(self, part: _Slice, plan: Plan, steps: Steps) -> Iterator[float]:
        layout, data = self._layout, self._train_set.on_devices(self._layout)
        going = ~self.standing.stopped[layout.fill(part.members)]
        steps = steps._replace(examples=steps.examples * going[:, None])
        total = np.count_nonzero(steps.examples, axis=1)
        self._start_methods(part, steps)
        # After a resume on another layout, a slice's members may be at different steps.
        while (part.done < total).any():
            group = cut(steps, part.done, self.steps_per_dispatch)
            if self._train_set.streams:
                group = group._replace(inputs=self._train_set.inputs(group.rows))
            placed = layout.place(group, MEMBERS)
            part.state, losses = self._step.run(part.state, plan, placed, *data)
            part.done = part.done + np.count_nonzero(group.examples, axis=1)
            self._queue.add(losses)
            yield 1 - (total - part.done).max() / total.max()

    def _start_methods(self, part: _Slice, steps: Steps) -> None:
        """Calls each method's `start_epoch` on the host. Without state, nothing is transferred."""
        states = mesh.fetch(part.state.method_states)
        started = [
            mesh.stack(
                [
                    method.start_epoch(mesh.take(kept, slot), rows.ravel())
                    for slot, rows in enumerate(steps.rows)
                ]
            )
            for method, kept in zip(self._step.recipe.methods, states, strict=True)
        ]
        part.state = part.state.replace(method_states=self._layout.place(started, MEMBERS))

    def _close_epoch(self) -> None:
        """Zeroes the slices' counts, and then waits for the old ones to apply the stop rule."""
        counts, standing = [], self.standing
        for part in self._slices:
            old = {name: getattr(part.state, name) for name in ("step", "loss_sum", "correct")}
            zeros = {name: np.zeros(array.shape, array.dtype) for name, array in old.items()}
            part.state = part.state.replace(**self._layout.place(zeros, MEMBERS))
            part.done = zeros["step"]
            counts.append((old["loss_sum"], old["correct"]))
        for part, (loss_sum, correct) in zip(self._slices, mesh.fetch(counts), strict=True):
            assert part.epoch is not None
            examples = part.epoch[1].examples.sum(axis=1, dtype=np.int32)
            for slot, index in enumerate(part.members):
                if standing.stopped[index]:
                    continue
                standing.epochs[index] += 1
                standing.loss[index] = loss_sum[slot] / examples[slot]
                standing.accuracy[index] = correct[slot] / examples[slot]
                stops = self._members[index].stops(
                    standing.epochs[index], standing.accuracy[index] == 1
                )
                standing.stopped[index] = stops or not np.isfinite(standing.loss[index])


def steps_per_dispatch(
    step: CompiledStep, train_set: TrainSet, variables: Variables, members: Sequence[Member]
) -> int:
    """How many steps one dispatch runs, evened out over an epoch so that few are padding.

    It ignores the examples' weights, so changing those never recompiles.
    """
    layout, size = step.layout, step.recipe.batch_size
    passes = PASSES_IN_A_STEP * layout.members_per_device * size // layout.batch_devices
    most = dispatch.group_size(
        layout.platform,
        _MOST_STEPS_A_DISPATCH if train_set.pile is None else _MOST_STEPS_WITH_A_PILE,
        lambda: passes * forward_flops(step.recipe.network, variables),
        layout.height * size * train_set.split.array[:1].nbytes if train_set.streams else 0,
        linear=step.recipe.network.architecture.name == LINEAR_HEAD,
    )
    steps = math.ceil(len(train_set) // min(member.shares for member in members) / size)
    return math.ceil(steps / math.ceil(steps / most))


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
