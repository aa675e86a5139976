"""SGD as PyTorch has it: weight decay joins the gradient before momentum."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from agls_jax.training.optimizers.base import Hyperparameters, Optimizer


class SGD(Optimizer):
    def transformation(
        self, learning_rate: Any, weight_decay: Any, active: Any = True
    ) -> optax.GradientTransformation:
        return optax.chain(
            optax.add_decayed_weights(active * weight_decay),
            optax.sgd(active * learning_rate, jnp.where(active, self.config.momentum, 1)),
        )

    def update(
        self,
        gradients: Any,
        state: Any,
        params: Any,
        hyperparameters: Hyperparameters,
        active: jax.Array,
    ) -> tuple[Any, Any]:
        """Freezes an inactive member by its coefficients: `where` would copy every weight."""
        gradients = jax.tree.map(lambda gradient: jnp.where(active, gradient, 0), gradients)
        updates, state = self.transformation(*hyperparameters, active).update(
            gradients, state, params
        )
        return optax.apply_updates(params, updates), state
