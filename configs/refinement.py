"""The poster's comparison of calibration with refinement, for six ways of training VGG-16.

    agls --config=refinement:cifar10|cifar100|stl10

A GPU job: 15 networks for 300 epochs, and 3 ConfidNet heads. Up to 18 shards can divide it.
"""

import ml_collections

from agls_jax import config as defaults


def get_config(data: str = "cifar10") -> ml_collections.ConfigDict:
    config = defaults.get_config()
    config.task = "refinement"
    config.data.source = data
    config.data.augment = True
    config.model.name = "vgg16_bn"
    config.train.epochs = 300
    config.train.stop_when_fit = False
    config.train.batch_size = 128
    config.train.learning_rate = 0.1
    config.train.lr_drop_epochs = (150, 250)
    return config
