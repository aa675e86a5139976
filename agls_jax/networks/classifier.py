"""A built-in network or the user's module, as two pure functions: `init` and `forward`."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from agls_jax import networks
from agls_jax.errors import InputError
from agls_jax.networks.architecture import Architecture
from agls_jax.networks.network import Outputs, Variables
from agls_jax.networks.user_module import in_mode


@dataclasses.dataclass(frozen=True)
class Classifier:
    """The `Network` that `architecture` names, or else `user_module`, which may be unhashable."""

    architecture: Architecture
    lowering: str
    user_module: nn.Module | None = dataclasses.field(default=None, hash=False)

    @property
    def splits_batch(self) -> bool:
        """A user's module knows nothing of our batch axis, so its batch stays on one device."""
        return self.user_module is None

    @property
    def is_linear(self) -> bool:
        return self.architecture.name == networks.LINEAR_HEAD

    def init(self, key: jax.Array) -> Variables:
        module, options = in_mode(self._module(), train=False)
        inputs = jnp.zeros((2, *self.architecture.inputs.shape))
        keys = dict(zip(("params", "dropout"), jax.random.split(key), strict=True))
        logits, variables = module.init_with_output(keys, inputs, **options)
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
        inputs: jax.Array,
        key: jax.Array | None = None,
        axis_name: str | None = None,
    ) -> tuple[Outputs, Variables]:
        train = key is not None
        module, options = in_mode(self._module(axis_name), train)
        logits, changed = module.apply(
            variables,
            self.architecture.inputs.normalise(inputs),
            rngs={} if key is None else {"dropout": key, "params": jax.random.fold_in(key, 1)},
            mutable=[name for name in variables if train and name != "params"],
            **options,
        )
        return Outputs(logits.astype(jnp.float32)), dict(changed)

    @functools.cached_property
    def abstract_variables(self) -> Variables:
        """One member's variables as shapes and dtypes, from tracing `init`."""
        return jax.eval_shape(self.init, jax.random.key(0))

    def shapes(self) -> Any:
        """The shape of each of one member's variables."""
        return jax.tree.map(lambda leaf: leaf.shape, self.abstract_variables)

    def count_values(self, collection: str | None = None) -> int:
        """How many numbers one member has: in all, or in one collection, such as `params`."""
        variables = self.abstract_variables
        leaves = jax.tree.leaves(variables[collection] if collection else variables)
        return sum(leaf.size for leaf in leaves)

    def features(self, variables: Variables, inputs: jax.Array) -> Any:
        """The last hidden layer, `[batch, features]`, in evaluation mode."""
        inputs = self.architecture.inputs.normalise(inputs)
        return self._module().apply(variables, inputs, train=False, method="features")

    def head(self, variables: Variables, features: jax.Array) -> Any:
        """The logits of those `features`."""
        return self._module().apply(variables, features, method=lambda self, x: self.head(x))

    def _module(self, axis_name: str | None = None) -> nn.Module:
        if self.user_module is not None:
            return self.user_module
        return networks.build(
            self.architecture.name,
            len(self.architecture.class_names),
            dtype=self.architecture.dtype,
            dropout=self.architecture.dropout,
            widths=self.architecture.widths,
            mirror=self.architecture.mirror,
            lowering=self.lowering,
            axis_name=axis_name,
        )
