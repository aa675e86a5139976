"""The values of `train.optimizer`. Each is a subclass of `Optimizer`."""

from agls_jax.config import TrainConfig
from agls_jax.config.user_code import UserCode
from agls_jax.errors import choose
from agls_jax.training.optimizers.adam import Adam
from agls_jax.training.optimizers.adamw import AdamW
from agls_jax.training.optimizers.base import Optimizer
from agls_jax.training.optimizers.muon import Muon
from agls_jax.training.optimizers.sgd import SGD
from agls_jax.training.optimizers.user import UserOptimizer

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "sgd": SGD,
    "adam": Adam,
    "adamw": AdamW,
    "muon": Muon,
}


def build(config: TrainConfig) -> Optimizer:
    if isinstance(config.optimizer, UserCode):
        return UserOptimizer(config, config.optimizer)
    return choose("train.optimizer", config.optimizer, OPTIMIZERS)(config)
