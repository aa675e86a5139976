"""The ggde study, scaled to a laptop: convnet, 1,200 images, at most 20 epochs.

    agls --config=small_ggde:svhn|cifar10

About 20 CPU minutes.
"""

import ml_collections

from agls_jax import config as defaults


def get_config(data: str = "svhn") -> ml_collections.ConfigDict:
    config = defaults.get_config()
    config.task = "ggde"
    config.data.source = data
    config.data.train_size = 1200
    config.data.flip = data != "svhn"
    config.train.epochs = 20
    config.train.lr_drop_epochs = (15,)
    config.study.batch_sizes = (32, 64)
    return config
