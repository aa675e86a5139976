"""The values of `train.method`. Each is a subclass of `Method`, in a file of its own."""

from agls_jax.config import TrainConfig
from agls_jax.config.user_code import UserCode
from agls_jax.errors import choose
from agls_jax.training.methods.base import Method
from agls_jax.training.methods.confidnet import ConfidNet
from agls_jax.training.methods.crl import CorrectnessRanking
from agls_jax.training.methods.entropy import EntropyRegularised
from agls_jax.training.methods.focal import Focal
from agls_jax.training.methods.label_smoothing import LabelSmoothing
from agls_jax.training.methods.mixup import Mixup
from agls_jax.training.methods.user import UserLoss

METHODS: dict[str, type[Method]] = {
    "cross_entropy": Method,
    "label_smoothing": LabelSmoothing,
    "entropy": EntropyRegularised,
    "mixup": Mixup,
    "focal": Focal,
    "crl": CorrectnessRanking,
    "confidnet": ConfidNet,
}


def build(name: str, config: TrainConfig, key: str = "train.method") -> Method:
    """The method that `name`, a value of the config's `key`, stands for."""
    if isinstance(name, UserCode):
        return UserLoss(config, name)
    return choose(key, name, METHODS)(config)
