"""The user's `loss(logits, targets) -> [batch]`."""

import dataclasses

import jax
import jax.numpy as jnp

from agls_jax.config.user_code import UserCode
from agls_jax.networks.classifier import Classifier
from agls_jax.training.methods.base import Method


@dataclasses.dataclass(frozen=True)
class UserLoss(Method):
    code: UserCode

    def __post_init__(self) -> None:
        self.code.check_call("loss(logits, targets)", None, None)

    def loss(self, logits: jax.Array, targets: jax.Array) -> jax.Array:
        losses = self.code.target(logits, targets)
        if getattr(losses, "shape", None) != logits.shape[:1]:
            found = f"shape {list(losses.shape)}" if hasattr(losses, "shape") else type(losses)
            raise self.code.error(
                f"must return one loss for each example, of shape [batch]: for logits of shape "
                f"{list(logits.shape)} it gave {found}"
            )
        if not jnp.issubdtype(losses.dtype, jnp.floating):
            raise self.code.error(f"must return floats, which have a gradient, not {losses.dtype}")
        return losses.astype(jnp.float32)

    def check(self, classifier: Classifier, batch_size: int) -> None:
        classes = len(classifier.architecture.class_names)
        # Were these equal, a sum over the wrong axis would have the right shape.
        batch = jax.ShapeDtypeStruct((batch_size + (batch_size == classes), classes), jnp.float32)
        with self.code.blamed("has no gradient"):
            jax.eval_shape(jax.grad(lambda *pair: self.loss(*pair).sum()), batch, batch)
