"""The thesis's AGLS protocol on CIFAR-10, with the test images as the unlabelled set.

    agls --config=cifar10 [--config.model.name=wrn22_2|vgg16_bn]

A GPU job: two members, at most 20,200 epochs of 50,000 images. `agls check` estimates the time.
"""

import ml_collections

from agls_jax import config as defaults


def get_config() -> ml_collections.ConfigDict:
    config = defaults.get_config()
    config.data.source = "cifar10"
    config.data.transductive = True
    config.model.name = "resnet18"
    config.train.batch_size = 200
    config.train.learning_rate = 0.1
    config.agls.rounds = 200
    config.agls.min_epochs = 1
    config.agls.lr_drop_epochs = None
    config.agls.keep_baseline = False
    return config
