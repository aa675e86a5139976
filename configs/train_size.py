"""How little data disagreement needs to equal error: pairs on nested train sets.

    agls --config=train_size:cifar10|cifar100|svhn [--config.model.name=wrn22_2|vgg16_bn]

A GPU job: 5 seeds at each size, from the whole train set down to about 50, each pair until it fits
or for 200 epochs. That costs as much as 20 members on the whole set. A shard can take each pair.
"""

import ml_collections

from agls_jax import settings


def get_config(data: str = "cifar10") -> ml_collections.ConfigDict:
    config = settings.load_preset(data)
    config.task = "train_size"
    config.data.train_size = None
    config.data.transductive = False
    config.study.seeds = 5
    return config
