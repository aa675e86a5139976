"""The thesis's selective classification: is agreement a better score than confidence?

    agls --config=selective:cifar10|cifar100|svhn [--config.model.name=wrn22_2|vgg16_bn]

A GPU job: ten members, at most 200 epochs. The report has the risk-coverage curves.
"""

import ml_collections

from agls_jax import settings


def get_config(data: str = "cifar10") -> ml_collections.ConfigDict:
    config = settings.load_preset(data)
    config.task = "train"
    config.data.transductive = False
    config.ensemble.size = 10
    return config
