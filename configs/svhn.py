"""The thesis's AGLS protocol on 5% of SVHN, with the test images as the unlabelled set.

    agls --config=svhn [--config.model.name=wrn22_2|vgg16_bn]

A GPU job: two members, at most 20,200 epochs of 3,663 images. `agls check` estimates the time.
"""

import ml_collections

from agls_jax import settings


def get_config() -> ml_collections.ConfigDict:
    config = settings.load_preset("cifar10")
    config.data.source = "svhn"
    config.data.train_size = 3663
    config.data.flip = False
    config.train.batch_size = 64
    config.train.learning_rate = 0.01
    return config
