"""The train_size study, scaled to a laptop: convnet, 50 to 3,200 images, three seeds.

    agls --config=small_train_size:svhn|cifar10

About 10 CPU minutes.
"""

import ml_collections

from agls_jax import config as defaults


def get_config(data: str = "svhn") -> ml_collections.ConfigDict:
    config = defaults.get_config()
    config.task = "train_size"
    config.data.source = data
    config.data.train_size = 3200
    return config
