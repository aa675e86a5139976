"""Selective classification, scaled to a laptop: ten convnet members, 2,000 images.

    agls --config=small_selective:cifar10|svhn

About 5 CPU minutes.
"""

import ml_collections

from agls_jax import config as defaults


def get_config(data: str = "cifar10") -> ml_collections.ConfigDict:
    config = defaults.get_config()
    config.task = "train"
    config.data.source = data
    config.data.train_size = 2000
    config.ensemble.size = 10
    config.train.epochs = 40
    return config
