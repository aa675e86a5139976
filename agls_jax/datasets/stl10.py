"""STL-10 (Coates, Lee and Ng, 2011). Its unlabelled images, of other classes too, are not read."""

from pathlib import Path
from typing import Any

import numpy as np

from agls_jax.datasets import arrays, official
from agls_jax.datasets.dataset import Dataset
from agls_jax.datasets.official import Download
from agls_jax.progress import Progress

DOWNLOAD = Download(
    "http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz",
    2640397119,
    "f31fd99273a1acb8609c8db427cebb1de3f71de77758cdc0e22956e1289b9866",
)
_MEMBERS = tuple(
    f"stl10_binary/{name}"
    for name in ("class_names.txt", "train_X.bin", "train_y.bin", "test_X.bin", "test_y.bin")
)


def is_present(root: Path) -> bool:
    """Whether `read` needs no download."""
    return any(official.find(root, names) for names in (_MEMBERS, [DOWNLOAD.name]))


def read(root: Path, progress: Progress) -> Dataset:
    """Returns the images at their own size, 96x96."""
    path, (names, *contents) = official.members(DOWNLOAD, _MEMBERS, root, progress)
    with official.parsing(path):
        given: dict[str, Any] = {"class_names": official.lines(names)}
        for part, (images, labels) in (("train", contents[:2]), ("test", contents[2:])):
            columns_first = np.frombuffer(images, np.uint8).reshape(-1, 3, 96, 96)
            given[f"{part}_images"] = columns_first.transpose(0, 3, 2, 1)
            given[f"{part}_labels"] = np.frombuffer(labels, np.uint8).astype(np.int64) - 1
        return arrays.build(given, f"{path}: ")
