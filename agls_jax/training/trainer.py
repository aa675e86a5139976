"""Trains a task's stacks, stage by stage: resumably, with a history, compiling each step once."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence

import jax
import numpy as np

from agls_jax.errors import InputError
from agls_jax.networks.classifier import Classifier
from agls_jax.networks.network import Variables
from agls_jax.progress import Advance, Message
from agls_jax.runs.checkpoints import Checkpointer
from agls_jax.runs.log import RunLog
from agls_jax.runtime import compiler_options, mesh
from agls_jax.runtime.placement import Placement
from agls_jax.training import randomness
from agls_jax.training.members import Member
from agls_jax.training.stack import Stack, Standing
from agls_jax.training.stage import Fit, Stage
from agls_jax.training.step import CompiledStep, Recipe, State
from agls_jax.training.train_set import TrainSet


@dataclasses.dataclass(frozen=True)
class _SavedStack:
    stage: tuple[str, int]
    state: State
    standing: Standing


@dataclasses.dataclass
class Trainer:
    """Trains members by `recipe` on `train_set`, unless a stage is given others.

    Attributes:
      pretrained: variables, with no member axis, that replace every new member's initial ones.
    """

    classifier: Classifier
    recipe: Recipe
    train_set: TrainSet
    placement: Placement
    checkpoints: Checkpointer
    log: RunLog
    pretrained: Variables | None = None

    def __post_init__(self) -> None:
        self._compiled = functools.cache(CompiledStep)
        self._jit = functools.cache(
            functools.partial(jax.jit, compiler_options=compiler_options.for_few_calls())
        )
        self._announced = ""

    def train_new(
        self,
        stage: Stage,
        members: Sequence[Member],
        recipe: Recipe | None = None,
        train_set: TrainSet | None = None,
    ) -> Fit:
        """Initialises the members, and trains them."""
        variables = self.initialise(members, self.classifier.init)
        for name, shared in (self.pretrained or {}).items():
            variables[name] |= jax.tree.map(
                lambda array: np.broadcast_to(array, (len(members), *array.shape)), shared
            )
        return self.train_from(stage, members, variables, recipe, train_set)

    def train_from(
        self,
        stage: Stage,
        members: Sequence[Member],
        variables: Variables,
        recipe: Recipe | None = None,
        train_set: TrainSet | None = None,
    ) -> Fit:
        """Trains members on from `variables`, or from the checkpoint if that is of this stage."""
        train_set = train_set or self.train_set
        recipe = (recipe or self.recipe).for_members(members, len(train_set))
        step = self._compiled(recipe, self.placement.layout(len(members), recipe.batch_size))
        stack = Stack(step, train_set, variables, members, stage.round)
        if stack.describe() != self._announced:
            self._announced = stack.describe()
            self.log.progress(Message(self._announced))

        def snapshot() -> _SavedStack:
            return _SavedStack(
                (stage.name, stage.round), _checked_state(stack, stage), stack.standing
            )

        saved = self.checkpoints.follow(_SavedStack, snapshot)
        if saved and saved.stage == (stage.name, stage.round):
            stack.restore(saved.state, saved.standing)
        while not stack.finished:
            self._train_epoch(stack, stage, max(member.max_epochs for member in members))
            if not stage.grid and not np.isfinite(stack.standing.loss).all():
                _checked_state(stack, stage)  # Raises, naming every member that diverged.
            self.checkpoints.poll(epoch_ended=True)
        return Fit(_checked_state(stack, stage).variables, stack.standing.epochs.tolist())

    def initialise(
        self, members: Sequence[Member], init: Callable[[jax.Array], Variables]
    ) -> Variables:
        """Calls `init` with each member's own key, and stacks the results."""
        keys = [randomness.as_key(randomness.init_key(member)) for member in members]
        return mesh.stack([jax.device_get(self._jit(init)(key)) for key in keys])

    def _train_epoch(self, stack: Stack, stage: Stage, most_epochs: int) -> None:
        start, standing = time.monotonic(), stack.standing
        detail = f"epoch {stack.epoch + 1} of at most {most_epochs}"
        if stack.epoch:
            detail += f", train accuracy {standing.accuracy.mean():.3f}"
        if stage.of_rounds:
            detail = f"round {stage.round} of {stage.of_rounds}, {detail}"
        earlier_rounds = stage.round - 1 if stage.of_rounds else 0
        for share in stack.train_epoch():
            done = earlier_rounds + (stack.epoch + share) / most_epochs
            self.log.progress(Advance(stage.name, done, stage.of_rounds or 1, detail))
            self.checkpoints.poll()
        row = {
            "round": stage.round,
            "epoch": stack.epoch,
            "loss": standing.loss.mean(),
            "train_accuracy": standing.accuracy.mean(),
            "member_loss": standing.loss.tolist(),
            "member_train_accuracy": standing.accuracy.tolist(),
            "seconds": round(time.monotonic() - start, 3),
        }
        self.log.write("epoch", stage.name, row)


def _checked_state(stack: Stack, stage: Stage) -> State:
    """Fetches the state from the devices. Outside a grid, it refuses one that has diverged."""
    state = stack.flat_state()
    if not stage.grid and len(diverged := np.flatnonzero(stack.diverged(state))):
        where = f"round {stage.round}" if stage.of_rounds else stage.name
        raise InputError(
            f"member {', '.join(map(str, diverged))} diverged in {where}: its loss or weights "
            "became NaN or infinite. The last good checkpoint is kept. Try a lower "
            "train.learning_rate, in another --workdir"
        )
    return state
