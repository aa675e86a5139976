"""Loads a config's data as its network reads them, and describes those inputs."""

from agls_jax.config import Config
from agls_jax.datasets import sources, splits, vectors
from agls_jax.datasets.dataset import Dataset
from agls_jax.errors import InputError
from agls_jax.networks import pretrained
from agls_jax.networks.architecture import InputSpec
from agls_jax.progress import Progress


def load_dataset(config: Config, progress: Progress, legacy: bool = False) -> Dataset:
    if not config.data.source:
        raise InputError("there is no data: set --config.data.source to a name, folder or file")
    return sources.load(config.data, progress, rgb=bool(config.model.init), legacy=legacy)


def describe(config: Config, dataset: Dataset, data: splits.Splits) -> InputSpec:
    """`data` were divided from `dataset`."""
    if data.train.holds_vectors:
        return _describe_vectors(config, data)
    scale, imagenet = sources.array_scale(dataset), (pretrained.MEAN, pretrained.STD)
    statistics = imagenet if config.model.init else splits.channel_statistics(data.train)
    mean, std = (tuple(map(float, each)) for each in statistics)
    return InputSpec(
        "images",
        data.train.shape,
        255,
        mean,
        std,
        config.data.resize,
        scale.train_type,
        scale.train_white,
    )


def _describe_vectors(config: Config, data: splits.Splits) -> InputSpec:
    if config.model.init:
        raise InputError(
            "model.init holds weights for a network of images, and the data are feature vectors: "
            "leave it empty"
        )
    pile = [] if data.unlabeled is None or data.unlabeled is data.test else [data.unlabeled]
    mean, std, _ = vectors.statistics([data.train, *pile])
    return InputSpec("vectors", data.train.shape, 1, tuple(mean.tolist()), tuple(std.tolist()))
