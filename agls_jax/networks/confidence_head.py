"""A frozen classifier with a head that predicts its confidence, as ConfidNet trains one."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from agls_jax.networks.architecture import Architecture
from agls_jax.networks.built_in import HEAD_PRECISION
from agls_jax.networks.classifier import Classifier
from agls_jax.networks.network import Network, Outputs, Variables


class _ConfidenceHead(nn.Module):
    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        dense = functools.partial(nn.Dense, precision=HEAD_PRECISION)
        for layer in range(4):
            features = nn.relu(dense(400, name=f"hidden{layer}")(features))
        return nn.sigmoid(dense(1, name="output")(features))[:, 0]


@dataclasses.dataclass(frozen=True)
class WithConfidenceHead:
    """A network whose `params` are the `head` and, once it is tuned, a clone of the `encoder`.

    The classifier's own variables lie under `classifier`, where no optimiser reaches them.
    """

    classifier: Classifier

    @property
    def architecture(self) -> Architecture:
        return self.classifier.architecture

    def init(self, key: jax.Array) -> Variables:
        """The parameters of a fresh head."""
        inputs = jnp.zeros((1, *self.architecture.inputs.shape))
        features = self.classifier.features(self.classifier.init(key), inputs)
        return _ConfidenceHead().init(jax.random.fold_in(key, 1), features)["params"]

    def forward(
        self,
        variables: Variables,
        inputs: jax.Array,
        key: jax.Array | None = None,
        axis_name: str | None = None,
    ) -> tuple[Outputs, Variables]:
        frozen, params = variables["classifier"], variables["params"]
        encoder = frozen | {"params": params.get("encoder", frozen["params"])}
        features = self.classifier.features(encoder, inputs)
        confidence = _ConfidenceHead().apply({"params": params["head"]}, features)
        return Outputs(self.classifier.forward(frozen, inputs)[0].logits, confidence), {}


def network_of(classifier: Network, variables: Variables) -> Network:
    """The network that these variables belong to: the classifier, with or without a head."""
    if isinstance(classifier, Classifier) and "classifier" in variables:
        return WithConfidenceHead(classifier)
    return classifier
