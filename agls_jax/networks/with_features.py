"""A network that also returns its last hidden layer."""

import dataclasses

import jax

from agls_jax.networks.architecture import Architecture
from agls_jax.networks.classifier import Classifier
from agls_jax.networks.confidence_head import WithConfidenceHead
from agls_jax.networks.network import Network, Outputs, Variables


@dataclasses.dataclass(frozen=True)
class _WithFeatures:
    """For evaluation only."""

    network: Classifier | WithConfidenceHead

    @property
    def architecture(self) -> Architecture:
        return self.network.architecture

    def forward(
        self,
        variables: Variables,
        inputs: jax.Array,
        key: jax.Array | None = None,
        axis_name: str | None = None,
    ) -> tuple[Outputs, Variables]:
        if isinstance(self.network, Classifier):
            features = self.network.features(variables, inputs)
            return Outputs(self.network.head(variables, features), features=features), {}
        features = self.network.classifier.features(variables["classifier"], inputs)
        return self.network.forward(variables, inputs)[0]._replace(features=features), {}


def with_features(network: Network) -> Network:
    """Makes a built-in network of images return its features too. Any other stays as it is."""
    if not isinstance(network, Classifier | WithConfidenceHead):
        return network
    is_users = isinstance(network, Classifier) and network.user_module is not None
    is_of_images = network.architecture.inputs.kind == "images"
    return _WithFeatures(network) if is_of_images and not is_users else network
