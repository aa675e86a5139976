"""Runs an optax transformation for one member, whose learning rate and decay are arrays."""

import dataclasses
from typing import Any, NamedTuple

import jax
import optax

from agls_jax.config import TrainConfig
from agls_jax.networks.classifier import Classifier


class Hyperparameters(NamedTuple):
    """Scalar arrays, for one member and one step."""

    learning_rate: Any
    weight_decay: Any


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """An optax transformation, built anew at each step. A subclass writes `transformation`."""

    config: TrainConfig

    def transformation(self, learning_rate: Any, weight_decay: Any) -> optax.GradientTransformation:
        raise NotImplementedError

    def check(self, classifier: Classifier) -> None:
        """Raises `InputError`, before anything is written, if it cannot train this network."""

    def init(self, params: Any, hyperparameters: Hyperparameters) -> Any:
        return self.transformation(*hyperparameters).init(params)

    def update(
        self,
        gradients: Any,
        state: Any,
        params: Any,
        hyperparameters: Hyperparameters,
        active: jax.Array,
    ) -> tuple[Any, Any]:
        """Returns the new parameters and state: the old ones, unless the member is `active`."""
        updates, stepped = self.transformation(*hyperparameters).update(gradients, state, params)
        moved = optax.apply_updates(params, updates)
        return optax.tree.where(active, (moved, stepped), (params, state))
