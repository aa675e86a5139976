"""The `Network` protocol that training and inference use: one member's forward pass."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

import jax

from agls_jax.networks.architecture import Architecture

# Flax collections by name. In a stack, every leaf has the member axis first.
Variables = dict[str, Any]


class Outputs(NamedTuple):
    """Logits `[batch, classes]`, and a confidence `[batch]` if the network learns one.

    `features`, `[batch, features]`, are there only if they were asked for.
    """

    logits: Any
    confidence: Any = None
    features: Any = None


class Network(Hashable, Protocol):
    @property
    def architecture(self) -> Architecture: ...

    def forward(
        self,
        variables: Variables,
        inputs: jax.Array,
        key: jax.Array | None = None,
        axis_name: str | None = None,
    ) -> tuple[Outputs, Variables]:
        """Returns the outputs, and the collections that changed.

        Args:
          variables: one member's.
          inputs: `[batch, ...]`, not yet normalised.
          key: given in training only.
          axis_name: the mesh axis over which the batch is split, if it is.
        """


def count_members(variables: Variables) -> int:
    return len(jax.tree.leaves(variables)[0])


def member_shapes(variables: Variables) -> Any:
    """The shapes in a stack, less the member axis."""
    return jax.tree.map(lambda leaf: leaf.shape[1:], variables)
