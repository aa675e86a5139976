"""The user's `make(learning_rate, weight_decay) -> optax.GradientTransformation`."""

import dataclasses
import inspect
from typing import Any

import jax
import jax.numpy as jnp
import optax

from agls_jax.config.user_code import UserCode
from agls_jax.networks.classifier import Classifier
from agls_jax.training.optimizers.base import Hyperparameters, Optimizer

_FORM = "make(learning_rate, weight_decay)"


@dataclasses.dataclass(frozen=True)
class UserOptimizer(Optimizer):
    """Any random keys in its state are kept as plain arrays, which can be stacked and saved."""

    code: UserCode

    def __post_init__(self) -> None:
        if self._names_weight_decay():
            self.code.check_call(_FORM, 0.0, weight_decay=0.0)
            return
        self.code.check_call(_FORM, 0.0, 0.0)
        if getattr(self.code.target, "__module__", "").startswith("optax."):
            raise self.code.error(f"takes no weight_decay: call it from your own {_FORM}")

    def transformation(self, learning_rate: Any, weight_decay: Any) -> optax.GradientTransformation:
        if self._names_weight_decay():  # In optax's own optimisers, it is not the second argument.
            made = self.code.target(learning_rate, weight_decay=weight_decay)
        else:
            made = self.code.target(learning_rate, weight_decay)
        if not (hasattr(made, "init") and hasattr(made, "update")):  # MultiSteps is no subclass.
            raise self.code.error(
                f"must return an optax.GradientTransformation, not {type(made).__name__}"
            )

        def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
            resumed = jax.tree.map(_resume, made.init(params), state, is_leaf=_injects)
            updates, stepped = made.update(gradients, resumed, params)
            stepped = _without_keys(stepped)
            self._check_shapes("updates", updates, "parameters", params)
            self._check_shapes("a state", stepped, "state before", state)
            return updates, optax.tree.cast_like(stepped, state)

        return optax.GradientTransformation(lambda params: _without_keys(made.init(params)), update)

    def check(self, classifier: Classifier) -> None:
        def step(params: Any, hyperparameters: Hyperparameters) -> Any:
            state = self.init(params, hyperparameters)
            return self.update(params, state, params, hyperparameters, jnp.array(True))

        params = classifier.abstract_variables["params"]
        with self.code.blamed("cannot step by update(gradients, state, params) on traced rates"):
            jax.eval_shape(step, params, Hyperparameters(jnp.float32(0), jnp.float32(0)))

    def _names_weight_decay(self) -> bool:
        target = self.code.target
        return callable(target) and "weight_decay" in inspect.signature(target).parameters

    def _check_shapes(self, name: str, tree: Any, other_name: str, other: Any) -> None:
        shapes, wanted = ([jnp.shape(leaf) for leaf in jax.tree.leaves(t)] for t in (tree, other))
        if shapes != wanted:
            raise self.code.error(f"must return {name} with the shapes of the {other_name}")


def _resume(fresh: Any, kept: Any) -> Any:
    """Restores a `kept` state's random keys, and takes injected hyperparameters from `fresh`."""
    if _injects(fresh):  # Else it would keep the learning rate of the first step for ever.
        kept = jax.tree.map(
            _resume, fresh, kept, is_leaf=lambda part: part is not fresh and _injects(part)
        )
        return kept._replace(hyperparams=fresh.hyperparams)
    if _is_key(fresh):
        return jax.random.wrap_key_data(kept, impl=jax.random.key_impl(fresh))
    return kept


def _injects(state: Any) -> bool:
    """Whether this is the state of `optax.inject_hyperparams`."""
    return hasattr(state, "hyperparams")


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key)


def _without_keys(state: Any) -> Any:
    return jax.tree.map(
        lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else jnp.asarray(leaf), state
    )
