"""Your own images: class folders or a CSV, and a folder of unlabelled ones.

agls --config=own_data --config.data.source=DIR --config.data.unlabeled=DIR
"""

import ml_collections

from agls_jax import config as defaults


def get_config() -> ml_collections.ConfigDict:
    config = defaults.get_config()
    config.data.augment = True
    config.data.calibration_fraction = 0.15
    config.train.epochs = 40
    config.train.lr_drop_epochs = (30,)
    config.train.batch_size = 32
    config.agls.rounds = 4
    config.agls.max_epochs = 5
    return config
