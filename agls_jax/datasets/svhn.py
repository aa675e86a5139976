"""SVHN's cropped digits (Netzer et al., 2011), without the `extra` set."""

from pathlib import Path

import numpy as np

from agls_jax.datasets import arrays, official
from agls_jax.datasets.dataset import Dataset
from agls_jax.datasets.official import Download
from agls_jax.progress import Progress

DOWNLOADS = {
    "train": Download(
        "http://ufldl.stanford.edu/housenumbers/train_32x32.mat",
        182040794,
        "435e94d69a87fde4fd4d7f3dd208dfc32cb6ae8af2240d066de1df7508d083b8",
    ),
    "test": Download(
        "http://ufldl.stanford.edu/housenumbers/test_32x32.mat",
        64275384,
        "cdce80dfb2a2c4c6160906d0bd7c68ec5a99d7ca4831afa54f09182025b6a75b",
    ),
}


def is_present(root: Path) -> bool:
    """Whether `read` needs no download."""
    return all(official.find(root, [download.name]) for download in DOWNLOADS.values())


def read(root: Path, progress: Progress) -> Dataset:
    from scipy.io import loadmat  # Slow to import, and needed only here.

    given = {"class_names": np.arange(10)}
    for part, download in DOWNLOADS.items():
        content = loadmat(official.fetch(download, root, progress))
        given[f"{part}_images"] = np.ascontiguousarray(content["X"].transpose(3, 0, 1, 2))
        given[f"{part}_labels"] = content["y"] % 10  # The digit 0 is stored as 10.
    return arrays.build(given)
