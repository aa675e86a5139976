"""Trains and evaluates stacks for a task, resumably, compiling each kind of step once."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import jax
import numpy as np

from agls_jax.datasets.dataset import Split
from agls_jax.errors import InputError
from agls_jax.inference.predictor import Predictor
from agls_jax.networks import confidence_head
from agls_jax.networks.classifier import Network, Outputs, Variables, count_members
from agls_jax.progress import Advance, Message
from agls_jax.runs.journal import Journal
from agls_jax.runtime import compiler_options, mesh
from agls_jax.runtime.mesh import Layout
from agls_jax.tasks.setup import Inputs
from agls_jax.training import randomness
from agls_jax.training.members import Member
from agls_jax.training.stack import Stack, Trainer
from agls_jax.training.step import Recipe

_TRAINERS_KEPT = 2  # Each holds the train set on the devices. No task alternates among more.


@dataclasses.dataclass(frozen=True)
class Stage:
    """One stack's training from start to stop. Its name and round are unique within a run.

    Attributes:
      name: what the history and the progress call it.
      round: 0 unless it carries on from trained weights; each round has its own random draws.
      of_rounds: how many rounds there are, if it is one of AGLS's.
    """

    name: str
    round: int = 0
    of_rounds: int = 0


class Fit(TypedDict):
    """Trained members' variables, and how many epochs each one took."""

    variables: Variables
    epochs: list[int]


class Experiment:
    """A run's data and network, on this machine's devices."""

    def __init__(self, inputs: Inputs, journal: Journal):
        self.inputs, self.journal = inputs, journal
        self.config, self.data = inputs.config, inputs.data
        lowering = journal.recorded(f"{jax.default_backend()} lowering", inputs.classifier.lowering)
        self.classifier = dataclasses.replace(inputs.classifier, lowering=lowering)
        self._trainer = functools.lru_cache(_TRAINERS_KEPT)(self._make_trainer)
        self._predictor = functools.cache(Predictor)
        self._jit = functools.cache(
            functools.partial(jax.jit, compiler_options=compiler_options.for_few_calls())
        )
        self._devices = 0

    @property
    def test_set(self) -> Split:
        """For callers that know there is one, as a study does."""
        assert self.data.test is not None
        return self.data.test

    def train(self, stage: Stage, members: Sequence[Member], **options: Any) -> Fit:
        """Trains new members. `options` are those of `fit`."""
        return self.fit(stage, members, self._initial_variables(members), **options)

    def fit(
        self,
        stage: Stage,
        members: Sequence[Member],
        variables: Variables,
        *,
        network: Network | None = None,
        batch_size: int | None = None,
        grid: bool = False,
    ) -> Fit:
        """Trains members on from `variables`, or from the checkpoint if that is of this stage.

        A member that diverges ends the run. In a `grid`, it keeps its non-finite weights while the
        others go on.
        """
        recipe = make_recipe(self.inputs, members, network or self.classifier, batch_size)
        trainer = self._trainer(recipe, self._layout(len(members), recipe.batch_size))
        stack, journal = Stack(trainer, variables, members, stage.round), self.journal
        identity = [stage.name, stage.round]
        saved = journal.memory.pop("stack", None)
        if saved and saved["stage"] == identity:
            stack.restore(saved)

        def check() -> None:
            if not grid:
                _refuse_divergence(stack, stage)

        def snapshot() -> None:
            check()
            journal.memory["stack"] = stack.save() | {"stage": identity}

        journal.before_save = snapshot
        while not stack.finished:
            self._train_epoch(stack, stage, max(member.max_epochs for member in members))
            if not np.isfinite(stack.standing.loss).all():
                check()
            journal.poll(epoch_ended=True)
        check()
        return Fit(variables=stack.variables(), epochs=stack.standing.epochs.tolist())

    def add_confidnet(
        self, name: str, members: Sequence[Member], variables: Variables, grid: bool = False
    ) -> Variables:
        """Trains a confidence head on each trained member, then tunes its encoder if asked to."""
        network, train = confidence_head.ConfidNet(self.classifier), self.config.train

        def phase(index: int, rate: float, epochs: int, start: Variables) -> Variables:
            changes: dict[str, Any] = {"min_epochs": epochs, "max_epochs": epochs}
            changes |= {"learning_rate": rate, "lr_drop_epochs": (), "weight_decay": 0.0}
            heads = [dataclasses.replace(member, **changes) for member in members]
            fit = self.journal.once(
                f"{name} {index}",
                lambda: self.fit(Stage(name, index), heads, start, network=network, grid=grid),
            )
            return fit["variables"]

        start = confidence_head.attach(variables, self._draw(network.init, members))
        variables = phase(1, confidence_head.HEAD_RATE, train.confidnet_epochs, start)
        if train.confidnet_tune_epochs:
            start = confidence_head.clone_encoder(variables)
            variables = phase(2, confidence_head.ENCODER_RATE, train.confidnet_tune_epochs, start)
        return variables

    def predict(self, variables: Variables, split: Split) -> Outputs:
        """The members' logits, `[members, examples, classes]`, and any learnt confidence."""
        network = confidence_head.network_of(self.classifier, variables)
        layout = self._layout(count_members(variables), None)

        def on_batch(share: float) -> None:
            self.journal.poll(trained=False)

        return self._predictor(network, layout)(variables, split, on_batch)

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
            self.journal.progress(Advance(stage.name, done, stage.of_rounds or 1, detail))
            self.journal.poll()
        self.journal.log(
            {
                "kind": "epoch",
                "stage": stage.name,
                "round": stage.round,
                "epoch": stack.epoch,
                "loss": standing.loss.mean(),
                "train_accuracy": standing.accuracy.mean(),
                "member_loss": standing.loss.tolist(),
                "member_train_accuracy": standing.accuracy.tolist(),
                "seconds": round(time.monotonic() - start, 3),
            }
        )

    def _initial_variables(self, members: Sequence[Member]) -> Variables:
        variables = self._draw(self.classifier.init, members)
        for name, shared in (self.inputs.pretrained or {}).items():
            variables[name] |= jax.tree.map(
                lambda array: np.broadcast_to(array, (len(members), *array.shape)), shared
            )
        return variables

    def _draw(self, init: Callable[[jax.Array], Variables], members: Sequence[Member]) -> Variables:
        keys = [randomness.as_key(randomness.init_key(member)) for member in members]
        return mesh.stack([jax.device_get(self._jit(init)(key)) for key in keys])

    def _make_trainer(self, recipe: Recipe, layout: Layout) -> Trainer:
        trainer = Trainer(recipe, self.data.train, layout, self.config.data.stream)
        self._devices = max(self._devices, layout.devices)
        self.journal.note(devices=self._devices)
        self.journal.progress(Message(trainer.describe()))
        return trainer

    def _layout(self, members: int, batch_size: int | None) -> Layout:
        """The layout for training at this batch size, or else for evaluation."""
        chosen = choose_layout(self.inputs, members, batch_size)
        devices = f"{jax.device_count()} {jax.default_backend()} in {jax.process_count()} processes"
        work = f"batch {batch_size}" if batch_size else "evaluation"
        name = f"{devices}, {members} members, {work}"
        if most := self.config.ensemble.members_per_device:
            name += f", at most {most} a device"
        return Layout(**self.journal.recorded(name, dataclasses.asdict(chosen)))


def make_recipe(
    inputs: Inputs, members: Sequence[Member], network: Network, batch_size: int | None = None
) -> Recipe:
    """The step that trains these members. The batch is at most the least share of the data."""
    config, examples = inputs.config, len(inputs.data.train)
    shares = max(member.shares for member in members)
    if examples < shares:
        raise InputError(f"{examples} train images cannot be shared among {shares} members")
    return Recipe(
        network=network,
        train=config.train,
        batch_size=min(batch_size or config.train.batch_size, examples // shares),
        flip=config.data.flip,
        methods=frozenset(member.method for member in members),
        adam=config.train.optimizer == "adam" or isinstance(network, confidence_head.ConfidNet),
    )


def choose_layout(inputs: Inputs, members: int, batch_size: int | None) -> Layout:
    """A user's module knows nothing of our batch axis, so its batch is never split."""
    divisible = 1 if inputs.classifier.own is not None else batch_size or jax.device_count()
    return Layout.choose(members, divisible, inputs.config.ensemble.members_per_device)


def _refuse_divergence(stack: Stack, stage: Stage) -> None:
    if len(diverged := np.flatnonzero(stack.diverged())):
        where = f"round {stage.round}" if stage.of_rounds else stage.name
        raise InputError(
            f"member {', '.join(map(str, diverged))} diverged in {where}: its loss or weights "
            "became NaN or infinite. The last good checkpoint is kept. Try a lower "
            "train.learning_rate, in another --workdir"
        )
