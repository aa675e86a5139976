"""The smoothing study, scaled to a laptop: convnet, 3,663 images, four short rounds, three seeds.

    agls --config=small_smoothing:svhn|cifar10

About 20 CPU minutes.
"""

import ml_collections

from agls_jax import config as defaults


def get_config(data: str = "svhn") -> ml_collections.ConfigDict:
    config = defaults.get_config()
    config.task = "smoothing"
    config.data.source = data
    config.data.train_size = 3663
    config.data.unlabeled_size = 1337
    config.train.epochs = 40
    config.agls.rounds = 4
    config.agls.max_epochs = 6
    config.study.epsilons = (0.1, 0.3, 0.5)
    return config
