"""ConfidNet (Corbiere et al., 2019): a head learns a frozen classifier's true-class probability."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import jax
import optax

from agls_jax.errors import InputError
from agls_jax.networks.classifier import Classifier
from agls_jax.networks.confidence_head import WithConfidenceHead
from agls_jax.networks.network import Outputs, Variables
from agls_jax.training.batch import Batch, Plan
from agls_jax.training.members import Member
from agls_jax.training.methods.base import Method
from agls_jax.training.optimizers.adam import Adam
from agls_jax.training.schedules import Schedule
from agls_jax.training.stage import Fit, Stage

if TYPE_CHECKING:
    from agls_jax.training.trainer import Trainer

_HEAD_LEARNING_RATE = 1e-4
_ENCODER_LEARNING_RATE = 1e-6


class ConfidNet(Method):
    why_not_under_agls = "it changes no prediction, and so no agreement"

    def batch_loss(self, outputs: Outputs, batch: Batch, state: None, plan: Plan) -> jax.Array:
        true_class = (jax.nn.softmax(outputs.logits) * batch.targets).sum(axis=-1)
        return optax.squared_error(outputs.confidence, true_class)

    def check(self, classifier: Classifier, batch_size: int) -> None:
        if classifier.user_module is not None:
            raise InputError(
                "confidnet reads a built-in network's features: leave it out of train.method and "
                "study.methods"
            )

    @property
    def classifier_method(self) -> Method:
        return Method(self.config)

    @property
    def later_epochs(self) -> int:
        return self.config.confidnet_epochs + self.config.confidnet_tune_epochs

    def train_later_stages(
        self,
        trainer: "Trainer",
        members: Sequence[Member],
        variables: Variables,
        prefix: str = "",
        grid: bool = False,
    ) -> Variables:
        """Trains the head; then, if asked to, the head with its own clone of the encoder."""
        config, name = self.config, f"{prefix}ConfidNet"
        network = WithConfidenceHead(trainer.classifier)
        recipe = replace(trainer.recipe, network=network, optimizer=Adam(config))

        def fit(index: int, learning_rate: float, epochs: int, params: Variables) -> Variables:
            heads = [
                replace(
                    member.for_exactly(epochs),
                    method=self,
                    learning_rate=learning_rate,
                    schedule=Schedule(),
                    weight_decay=0.0,
                )
                for member in members
            ]
            start, stage = (
                {"classifier": variables, "params": params},
                Stage(name, index, grid=grid),
            )
            return trainer.checkpoints.once(
                f"{name} {index}", Fit, lambda: trainer.train_from(stage, heads, start, recipe)
            ).variables

        params = {"head": trainer.initialise(members, network.init)}
        trained = fit(1, _HEAD_LEARNING_RATE, config.confidnet_epochs, params)
        if config.confidnet_tune_epochs:
            params = trained["params"] | {"encoder": variables["params"]}
            trained = fit(2, _ENCODER_LEARNING_RATE, config.confidnet_tune_epochs, params)
        return trained
