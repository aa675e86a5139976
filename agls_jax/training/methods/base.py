"""Training by cross-entropy, and the hooks through which any other method departs from it."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import numpy as np
import optax

from agls_jax.config import TrainConfig
from agls_jax.networks.classifier import Classifier
from agls_jax.networks.network import Outputs, Variables
from agls_jax.training.batch import Batch, Plan

if TYPE_CHECKING:
    from agls_jax.training.members import Member
    from agls_jax.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Method:
    """Cross-entropy. A subclass overrides only what it changes: for most, that is `loss`."""

    config: TrainConfig

    may_stop_when_fit: ClassVar[bool] = True
    why_not_under_agls: ClassVar[str] = ""

    def loss(self, logits: jax.Array, targets: jax.Array) -> jax.Array:
        """Maps logits and smoothed targets, both `[batch, classes]`, to losses `[batch]`."""
        return optax.softmax_cross_entropy(logits, targets)

    def batch_loss(self, outputs: Outputs, batch: Batch, state: Any, plan: Plan) -> jax.Array:
        """Each example's loss `[batch]`, for a method that needs more than `loss` is given."""
        return self.loss(outputs.logits, batch.targets)

    @property
    def epsilon(self) -> float:
        """The label smoothing."""
        return 0.0

    def check(self, classifier: Classifier, batch_size: int) -> None:
        """Raises `InputError`, before anything is written, if it cannot train this network."""

    def draw(self, generator: np.random.RandomState, steps: int) -> np.ndarray:
        """A random number for each step of an epoch, drawn on the host."""
        return np.zeros(steps)

    def change_batch(self, batch: Batch, draw: jax.Array, key: jax.Array) -> Batch:
        """The batch as the network sees it, given this step's `draw`."""
        return batch

    def init_state(self, examples: int) -> Any:
        """Arrays that one member keeps through a stage. They are checkpointed."""

    def start_epoch(self, state: Any, rows: np.ndarray) -> Any:
        """Adds statistics of the whole train set to the state, on the host, so that no step has to.

        `rows` are the member's for the epoch, with repeats. A resume within an epoch calls it too.
        """
        return state

    def checkpointed(self, state: Any) -> Any:
        """The state less whatever `start_epoch` added."""
        return state

    def update_state(self, state: Any, batch: Batch, correct: jax.Array) -> Any:
        """The state after a step that predicted the `correct` examples, `[batch]`."""
        return state

    @property
    def classifier_method(self) -> "Method":
        """The method of the first stage: this one, unless it only has later stages."""
        return self

    @property
    def later_epochs(self) -> int:
        """How many epochs `train_later_stages` takes."""
        return 0

    def train_later_stages(
        self,
        trainer: "Trainer",
        members: Sequence["Member"],
        variables: Variables,
        prefix: str = "",
        grid: bool = False,
    ) -> Variables:
        """Carries on from trained classifiers, in stages whose names begin with `prefix`."""
        return variables
