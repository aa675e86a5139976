"""One member's network as two pure functions: `init` and `forward`."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp

from agls_jax import networks
from agls_jax.errors import InputError
from agls_jax.networks.user_module import in_mode
from agls_jax.runs.model_files import Architecture

# Flax collections by name. In a stack, every leaf has the member axis first.
Variables = dict[str, Any]


class Outputs(NamedTuple):
    """Logits `[batch, classes]`, and a confidence `[batch]` if the network learns one."""

    logits: Any
    confidence: Any = None


class Network(Hashable, Protocol):
    @property
    def architecture(self) -> Architecture: ...

    def forward(
        self,
        variables: Variables,
        pixels: jax.Array,
        key: jax.Array | None = None,
        axis_name: str | None = None,
    ) -> tuple[Outputs, Variables]:
        """Returns the outputs, and the collections that changed.

        Args:
          variables: one member's.
          pixels: `[batch, height, width, channels]`, from 0 to 255.
          key: given in training only.
          axis_name: the mesh axis over which the batch is split, if it is.
        """


@dataclasses.dataclass(frozen=True)
class Classifier:
    """One of our networks, or the user's `own` module."""

    architecture: Architecture
    lowering: str
    own: nn.Module | None = dataclasses.field(default=None, hash=False)  # It may hold lists.

    def init(self, key: jax.Array) -> Variables:
        module, options = in_mode(self._module(), train=False)
        images = jnp.zeros((2, *self.architecture.image_shape))
        keys = dict(zip(("params", "dropout"), jax.random.split(key), strict=True))
        logits, variables = module.init_with_output(keys, images, **options)
        classes = len(self.architecture.class_names)
        if getattr(logits, "shape", None) != (2, classes) or "params" not in variables:
            raise InputError(
                f"the module must have parameters and return logits of shape [batch, {classes}], "
                f"one for each class; for a batch of 2 it gave {jax.tree.map(jnp.shape, logits)}"
            )
        return nn.unbox({name: tree for name, tree in variables.items() if tree})

    def forward(
        self,
        variables: Variables,
        pixels: jax.Array,
        key: jax.Array | None = None,
        axis_name: str | None = None,
    ) -> tuple[Outputs, Variables]:
        train = key is not None
        module, options = in_mode(self._module(axis_name), train)
        logits, changed = module.apply(
            variables,
            self._normalise(pixels),
            rngs={} if key is None else {"dropout": key, "params": jax.random.fold_in(key, 1)},
            mutable=[name for name in variables if train and name != "params"],
            **options,
        )
        return Outputs(logits.astype(jnp.float32)), dict(changed)

    def shapes(self) -> Any:
        """The shape of each of one member's variables."""
        return jax.tree.map(lambda leaf: leaf.shape, jax.eval_shape(self.init, jax.random.key(0)))

    def features(self, variables: Variables, pixels: jax.Array) -> Any:
        """The last hidden layer, `[batch, features]`, in evaluation mode."""
        images = self._normalise(pixels)
        return self._module().apply(variables, images, train=False, method="features")

    def _normalise(self, pixels: jax.Array) -> jax.Array:
        mean, std = jnp.array(self.architecture.mean), jnp.array(self.architecture.std)
        return (pixels.astype(jnp.float32) / 255 - mean) / std

    def _module(self, axis_name: str | None = None) -> nn.Module:
        if self.own is not None:
            return self.own
        return networks.build(
            self.architecture.name,
            len(self.architecture.class_names),
            dtype=self.architecture.dtype,
            dropout=self.architecture.dropout,
            lowering=self.lowering,
            axis_name=axis_name,
        )


def count_members(variables: Variables) -> int:
    return len(jax.tree.leaves(variables)[0])


def member_shapes(variables: Variables) -> Any:
    """The shapes in a stack, less the member axis."""
    return jax.tree.map(lambda leaf: leaf.shape[1:], variables)
