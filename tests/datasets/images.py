"""Makes small data sets for the tests of the data readers."""

import numpy as np
from PIL import Image

from agls_jax.config import DataConfig
from agls_jax.datasets import sources


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def save(path, colour=(9, 8, 7), size=(6, 4), mode="RGB", **options):
    """Writes an image of one colour; `size` is width and height."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, colour).save(path, **options)
    return path


def tree(root, *names):
    """Writes an image for each relative path; its red value is its place in `names`."""
    for number, name in enumerate(names):
        save(root / name, (number, 100, 200), format="PNG")
    return root


def config_for(source, **options):
    return DataConfig(source=str(source), **{"dir": str(source.parent / "cache"), **options})


def load(source, **options):
    return sources.load(config_for(source, **options))


def reds(split):
    return split.inputs()[:, 0, 0, 0].tolist()


def named(dataset, part="train"):
    return [dataset.class_names[label] for label in getattr(dataset, part).labels]
