"""The values of `train.optimizer`. Each is a subclass of `Optimizer`."""

from agls_jax.config import TrainConfig
from agls_jax.errors import choose
from agls_jax.training.optimizers.adam import Adam
from agls_jax.training.optimizers.base import Optimizer
from agls_jax.training.optimizers.sgd import SGD

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "sgd": SGD,
    "adam": Adam,
}


def build(config: TrainConfig) -> Optimizer:
    return choose("train.optimizer", config.optimizer, OPTIMIZERS)(config)
