"""The thesis's grid of disagreement against error: 4 sources of randomness x 16 settings.

    agls --config=ggde:cifar10|cifar100|svhn [--config.model.name=wrn22_2|vgg16_bn]

A GPU job: 128 members, at most 200 epochs each. Up to 64 shards can divide it.
"""

import ml_collections

from agls_jax import settings


def get_config(data: str = "cifar10") -> ml_collections.ConfigDict:
    config = settings.load_preset(data)
    config.task = "ggde"
    config.data.transductive = False
    if data == "svhn":
        config.study.learning_rates = (0.01, 0.005)
        config.study.batch_sizes = (64, 128)
    return config
