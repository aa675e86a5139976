"""AdamW (Loshchilov and Hutter, 2019): Adam, with weight decay apart from the gradient."""

from typing import Any

import optax

from agls_jax.training.optimizers.base import Optimizer


class AdamW(Optimizer):
    def transformation(self, learning_rate: Any, weight_decay: Any) -> optax.GradientTransformation:
        return optax.adamw(learning_rate, weight_decay=weight_decay)
