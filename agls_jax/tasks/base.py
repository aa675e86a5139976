"""What a task is, and what it is given to work with."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

from agls_jax import networks
from agls_jax.config import Config, sizing, user_code
from agls_jax.datasets.dataset import Split
from agls_jax.datasets.splits import Splits
from agls_jax.errors import InputError, choose
from agls_jax.inference.predictor import Predictor
from agls_jax.runs.checkpoints import Checkpointer
from agls_jax.runs.folder import RunFolder
from agls_jax.runs.log import RunLog
from agls_jax.runs.model_files import StoredModel
from agls_jax.tasks.overlap import Overlap
from agls_jax.training import epsilon_rules, methods, optimizers, schedules
from agls_jax.training.members import ensemble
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


class Task:
    """A subclass writes `run`. Making one imports the user's code, and refuses a bad config."""

    needs_unlabeled: ClassVar[bool] = False
    is_study: ClassVar[bool] = False
    takes_earlier_ensemble: ClassVar[bool] = False

    def __init__(self, config: Config, examples: int = 1, side: int = 1):
        """Until `sized_for` knows the data, automatic keys are those of the least data."""
        self._given = user_code.bind(config)
        self.config = config = sizing.complete(self._given, examples, side)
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
        self.check()

    def sized_for(self, train: Split) -> Self:
        return type(self)(self._given, len(train), min(train.shape[:2]) if len(train.shape) > 1 else 1)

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
        epochs = self.config.train.epochs + self.method.later_epochs
        return sum(epochs / member.shares for member in self.members)

    def largest_stack(self) -> tuple[int, int]:
        """For `agls check`: the most members that would train together, and the largest batch."""
        return len(self.members), self.config.train.batch_size
