"""What a task is, and what it is given to work with."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from agls_jax import networks
from agls_jax.config import Config, sizing, user_code
from agls_jax.datasets.splits import Splits
from agls_jax.errors import InputError, choose
from agls_jax.inference.predictor import Predictor
from agls_jax.networks.network import Outputs, Variables
from agls_jax.runs.checkpoints import Checkpointer
from agls_jax.runs.folder import RunFolder
from agls_jax.runs.log import RunLog
from agls_jax.runs.model_files import StoredModel
from agls_jax.tasks.overlap import Overlap
from agls_jax.training import epsilon_rules, methods, optimizers, schedules
from agls_jax.training.members import WEIGHT_DECAYS, ensemble
from agls_jax.training.methods import Method
from agls_jax.training.trainer import Trainer

# A part of summary.json. docs/runs.md lists its keys.
Summary = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Run:
    """A run's data, and the means to train, predict, resume and report.

    Attributes:
      check_baseline: warns if this test accuracy is far from a published one.
      earlier: the ensemble of `agls.start_from`.
      independent: whether each member began with weights of its own.
      agreement_flaw: as a clause, why the members' agreement says nothing of their accuracy.
      shared_examples: how many train examples the members have in common, if that is known.
      keeps_model: whether its model and summary stand, and only lesser files are being rebuilt.
    """

    data: Splits
    trainer: Trainer
    predict: Predictor
    checkpoints: Checkpointer
    log: RunLog
    folder: RunFolder
    check_baseline: Callable[[float | None], None]
    earlier: StoredModel | None
    independent: bool
    train_fingerprint: str
    overlap: Overlap
    agreement_flaw: str | None = None
    shared_examples: int | None = None
    keeps_model: bool = False

    def outputs(self, variables: Variables, *names: str) -> dict[str, Outputs]:
        """On those of these splits that the run has. One that has two names is predicted once."""
        parts, found = self.data.parts(), dict[str, Outputs]()
        for name in filter(parts.__contains__, names):
            same = [found[other] for other in found if parts[other] is parts[name]]
            found[name] = same[0] if same else self.predict(variables, parts[name])
        return found

    def logits(self, variables: Variables, *names: str) -> dict[str, np.ndarray]:
        """Those of `outputs`, `[members, examples, classes]`, unless a member has diverged."""
        found = {name: each.logits for name, each in self.outputs(variables, *names).items()}
        if not all(np.isfinite(array).all() for array in found.values()):
            raise InputError(
                "a member diverged: its logits are NaN or infinite. Try a lower "
                "train.learning_rate, in another --workdir"
            )
        return found


class Task:
    """A subclass writes `run`. Making one imports the user's code, and refuses a bad config."""

    needs_unlabeled: ClassVar[bool] = False
    is_study: ClassVar[bool] = False
    takes_earlier_ensemble: ClassVar[bool] = False

    def __init__(self, config: Config, examples: int = 1, side: int = 1, pile: int = 0):
        """Until `sized_for` knows the data, automatic keys are those of the least data."""
        self.given, self.examples, self.pile = user_code.bind(config), examples, pile
        self.config = config = sizing.complete(self.given, examples, side)
        self.method = methods.build(config.train.method, config.train)
        self.optimizer = optimizers.build(config.train)
        schedules.check(config.train)
        self.members = ensemble(config, self.method)
        epsilon_rules.build(config.agls)
        if not isinstance(config.model.name, user_code.UserCode):
            choose("model.name", config.model.name, networks.NETWORKS)
        if config.model.widths and config.model.name != sizing.FAST_NETWORK:
            raise InputError(f"only model.name={sizing.FAST_NETWORK} has model.widths")
        if config.agls.start_from and not self.takes_earlier_ensemble:
            raise InputError(f"agls.start_from is for task=agls, not task={config.task}")
        if config.study.num_shards > 1 and not self.is_study:
            raise InputError(
                f"only a study has study.num_shards, and task={config.task} is not one"
            )
        if self.folds == 1:
            raise InputError("ensemble.diversity=folds needs an ensemble.size of 2 or more")
        if self.folds and config.agls.start_from:
            raise InputError(
                "the ensemble of agls.start_from may have learnt from every fold: choose another "
                "ensemble.diversity than folds"
            )
        self.check()

    def sized_for(self, data: Splits) -> Self:
        side = 1 if data.train.holds_vectors else min(data.train.shape[:2])
        return type(self)(self.given, len(data.train), side, len(data.unlabeled or ()))

    @property
    def folds(self) -> int:
        """How many the train set is dealt into; 0 if no member leaves one out."""
        return sum(member.fold is not None for member in self.members)

    @property
    def shares_no_examples(self) -> bool:
        """Whether each member has train examples of its own."""
        return self.members[0].shares > 1 or self.folds == 2

    @property
    def chooses_weight_decay(self) -> bool:
        return bool(self.folds) and self.config.train.weight_decay is None

    @property
    def first_epochs(self) -> int:
        """A member's in the first stage, and in choosing its weight decay."""
        return self.config.train.epochs * (1 + len(WEIGHT_DECAYS) * self.chooses_weight_decay)

    def check(self) -> None:
        """Raises `InputError` if keys that are each valid make no sense together in this task."""

    def run(self, run: Run) -> Summary:
        """Does the work, or what a checkpoint leaves of it."""
        raise NotImplementedError

    def methods(self) -> list[Method]:
        """All that it trains by."""
        return [self.method]

    def member_epochs(self) -> float:
        """For `agls check`: the most passes of one member over the whole train set."""
        epochs = self.first_epochs + self.method.later_epochs
        return sum(epochs / member.shares for member in self.members)

    def largest_stack(self) -> tuple[int, int]:
        """For `agls check`: the most members that would train together, and the largest batch."""
        tried = len(WEIGHT_DECAYS) if self.chooses_weight_decay else 1
        return tried * len(self.members), self.config.train.batch_size
