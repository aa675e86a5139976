"""The thesis's AGLS protocol on CIFAR-100, with the test images as the unlabelled set.

    agls --config=cifar100 [--config.model.name=wrn22_2|vgg16_bn]

A GPU job: two members, at most 5,200 epochs of 50,000 images. `agls check` estimates the time.
"""

import ml_collections

from agls_jax import settings


def get_config() -> ml_collections.ConfigDict:
    config = settings.load_preset("cifar10")
    config.data.source = "cifar100"
    config.agls.rounds = 50
    return config
