"""Your own images: class folders or a CSV, and any unlabelled ones.

    agls --config=own_data --config.data.source=DIR --config.data.unlabeled=DIR
    agls --config=own_data:pretrained ...

The first trains a small network from scratch, in minutes. The second fine-tunes ImageNet weights,
which it downloads once (47 MB); 800 photographs take about 12 minutes on two CPU cores.
"""

import ml_collections

from agls_jax import config as defaults
from agls_jax.errors import InputError


def get_config(start: str = "scratch") -> ml_collections.ConfigDict:
    config = defaults.get_config()
    config.data.augment = True
    config.data.calibration_fraction = 0.15
    config.train.batch_size = 32
    if start == "scratch":
        config.train.epochs = 40
        config.train.lr_drop_epochs = (30,)
        config.agls.rounds = 4
        config.agls.max_epochs = 5
    elif start == "pretrained":
        config.model.name = "resnet18"
        config.model.init = "timm/resnet18.a1_in1k"
        config.data.image_size = 160
        config.train.epochs = 10
        config.train.lr_drop_epochs = (7,)
        config.train.optimizer = "adam"
        config.train.learning_rate = 0.001
        config.agls.rounds = 2
        config.agls.max_epochs = 1
        config.agls.lr_drop_epochs = (0,)
    else:
        raise InputError(f"own_data starts from 'scratch' or 'pretrained', not '{start}'")
    return config
