"""The short recipe: an ensemble from scratch on any images, in a few epochs.

    agls --config=fast --config.data.source=DIR
    agls --config=fast:cifar10

Its epochs, batch and widths follow the size of the data. Two members on 3,663 images of 32x32
take a little over a minute on two CPU cores. On all of CIFAR-10 they took 52 CPU minutes, and
averaged 93.3%. For digits or text, add --config.data.flip=False.
"""

import ml_collections

from agls_jax import config as defaults
from agls_jax.errors import InputError


def get_config(source: str = "") -> ml_collections.ConfigDict:
    if source not in ("", "cifar10"):
        raise InputError(
            f"the only variant is fast:cifar10: use fast with --config.data.source={source}"
        )
    config = defaults.get_config()
    config.task = "train"
    config.data.source = source
    config.data.augment = True
    config.data.augmentation = "light"
    config.data.test_split = "by_content"
    config.data.calibration_fraction = 0.02 if source else 0.1
    config.model.name = "fast"
    config.train.epochs = None
    config.train.batch_size = None
    config.train.stop_when_fit = False
    config.train.optimizer = "muon"
    config.train.learning_rate = 0.025
    config.train.momentum = 0.6
    config.train.weight_decay = 0.3
    config.train.schedule = "linear"
    config.train.method = "label_smoothing"
    config.train.smoothing = 0.2
    config.agls.rounds = 4
    config.agls.max_epochs = None
    config.study.learning_rates = (0.03, 0.015)
    config.study.weight_decays = (0.1, 0.3)
    return config
