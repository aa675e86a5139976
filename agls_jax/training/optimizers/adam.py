"""Adam (Kingma and Ba, 2015), with weight decay added to the gradient."""

from typing import Any

import optax

from agls_jax.training.optimizers.base import Optimizer


class Adam(Optimizer):
    def transformation(self, learning_rate: Any, weight_decay: Any) -> optax.GradientTransformation:
        return optax.chain(optax.add_decayed_weights(weight_decay), optax.adam(learning_rate))
