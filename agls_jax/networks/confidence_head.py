"""ConfidNet (Corbiere et al., 2019): a head that learns a frozen classifier's confidence."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp

from agls_jax.networks.classifier import Classifier, Network, Outputs, Variables
from agls_jax.runs.model_files import Architecture

HEAD_RATE = 1e-4
ENCODER_RATE = 1e-6


class _Head(nn.Module):
    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        for layer in range(4):
            features = nn.relu(nn.Dense(400, name=f"hidden{layer}")(features))
        return nn.sigmoid(nn.Dense(1, name="output")(features))[:, 0]


@dataclasses.dataclass(frozen=True)
class ConfidNet:
    """A network whose `params` are the `head` and, once it is tuned, a clone of the `encoder`.

    The classifier's own variables lie under `classifier`, where no optimiser reaches them.
    """

    classifier: Classifier

    @property
    def architecture(self) -> Architecture:
        return self.classifier.architecture

    def init(self, key: jax.Array) -> Variables:
        """A fresh head; `attach` puts it on a trained classifier."""
        pixels = jnp.zeros((1, *self.architecture.image_shape))
        features = self.classifier.features(self.classifier.init(key), pixels)
        return _Head().init(jax.random.fold_in(key, 1), features)["params"]

    def forward(
        self,
        variables: Variables,
        pixels: jax.Array,
        key: jax.Array | None = None,
        axis_name: str | None = None,
    ) -> tuple[Outputs, Variables]:
        frozen, params = variables["classifier"], variables["params"]
        encoder = frozen | {"params": params.get("encoder", frozen["params"])}
        features = self.classifier.features(encoder, pixels)
        confidence = _Head().apply({"params": params["head"]}, features)
        return Outputs(self.classifier.forward(frozen, pixels)[0].logits, confidence), {}


def attach(classifier: Variables, head: Variables) -> Variables:
    return {"classifier": classifier, "params": {"head": head}}


def clone_encoder(variables: Variables) -> Variables:
    """Lets the confidence, but not the predictions, move the features too."""
    encoder = variables["classifier"]["params"]
    return variables | {"params": variables["params"] | {"encoder": encoder}}


def network_of(classifier: Classifier, variables: Variables) -> Network:
    """The network that these variables belong to: the classifier, with or without a head."""
    return ConfidNet(classifier) if "classifier" in variables else classifier
