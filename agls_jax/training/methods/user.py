"""The user's `loss(logits, targets) -> [batch]`."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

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
        size = batch_size + (batch_size == classes)
        logits = np.random.default_rng(0).standard_normal((size, classes), np.float32)
        targets = np.float32(np.arange(size)[:, None] % classes == np.arange(classes))
        total = jax.jit(jax.value_and_grad(lambda *pair: self.loss(*pair).sum()))
        with self.code.blamed("has no gradient"):
            results = total(logits, targets)
        if not all(np.isfinite(each).all() for each in results):
            raise self.code.error(
                "is NaN or infinite, or its gradient is, for ordinary logits and one-hot targets: "
                "look for the log of 0"
            )
