"""The thesis's comparison of AGLS with tuned label smoothing, and two equal-compute controls.

    agls --config=smoothing:cifar10|cifar100|svhn [--config.model.name=wrn22_2|vgg16_bn]

A GPU job: for each of 3 seeds, three times the AGLS protocol and 300 members for one round. A shard
can take each seed, and --config.study.controls=False saves most of the cost.
"""

import ml_collections

from agls_jax import settings


def get_config(data: str = "cifar10") -> ml_collections.ConfigDict:
    config = settings.load_preset(data)
    config.task = "smoothing"
    config.study.repeats = 10
    spacing = 0.05 if data == "cifar100" else 0.02
    config.study.epsilons = tuple(round(spacing * step, 2) for step in range(1, 16))
    return config
