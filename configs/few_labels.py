"""A few labelled photographs or feature vectors, and a pile without labels.

    agls --config=few_labels --config.data.source=labelled/ --config.data.unlabeled=pile/

Ten linear heads on folds, over a frozen DINOv2 that is downloaded once (88 MB). Each image is
embedded once; the heads then take seconds.
"""

import ml_collections

from agls_jax import config as defaults


def get_config() -> ml_collections.ConfigDict:
    config = defaults.get_config()
    config.task = "self_train"
    config.data.test_fraction = 0.0
    config.data.test_split = "by_content"
    config.model.backbone = "facebook/dinov2-small"
    config.ensemble.size = 10
    config.ensemble.diversity = "folds"
    config.train.epochs = None
    config.train.batch_size = None
    config.train.stop_when_fit = False
    config.train.optimizer = "adam"
    config.train.learning_rate = 0.02
    config.train.schedule = "linear"
    config.train.weight_decay = None
    config.train.balance_classes = True
    config.agls.rounds = 4
    config.agls.max_epochs = None
    config.study.learning_rates = (0.03, 0.01)
    config.study.weight_decays = (0.001, 0.01)
    return config
