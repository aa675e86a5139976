"""The refinement study, scaled to a laptop: convnet, 3,000 images, 26 epochs, three seeds.

    agls --config=small_refinement:cifar10|svhn

About 10 CPU minutes. Augmentation is off, so that the networks fit their data as full-size ones do.
"""

import ml_collections

from agls_jax import config as defaults


def get_config(data: str = "cifar10") -> ml_collections.ConfigDict:
    config = defaults.get_config()
    config.task = "refinement"
    config.data.source = data
    config.data.train_size = 3000
    config.train.epochs = 26
    config.train.stop_when_fit = False
    config.train.lr_drop_epochs = (20, 24)
    config.train.confidnet_epochs = 15
    config.study.methods = (*config.study.methods, "focal")
    return config
