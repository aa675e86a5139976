"""AGLS on scikit-learn's 8x8 digits with 300 labels. Downloads nothing.

    agls --config=digits

Under a minute on two CPU cores. The studies run on it too: add --config.task=ggde.
"""

import ml_collections

from agls_jax import config as defaults


def get_config() -> ml_collections.ConfigDict:
    config = defaults.get_config()
    config.data.source = "digits"
    config.data.train_size = 300
    config.data.unlabeled_size = 900
    config.data.flip = False
    config.train.epochs = 30
    config.train.batch_size = 32
    config.agls.rounds = 6
    config.agls.max_epochs = 15
    return config
