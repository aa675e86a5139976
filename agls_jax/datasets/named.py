"""The data sets that `data.source` knows by name. To add one, add a row to `OFFICIAL`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agls_jax.datasets import arrays, official, pixels
from agls_jax.datasets.cifar import CIFAR10, CIFAR100
from agls_jax.datasets.dataset import Dataset, Split
from agls_jax.datasets.official import Download
from agls_jax.progress import Progress

SVHN = {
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
STL10 = Download(
    "http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz",
    2640397119,
    "f31fd99273a1acb8609c8db427cebb1de3f71de77758cdc0e22956e1289b9866",
)
_STL10_MEMBERS = tuple(
    f"stl10_binary/{name}"
    for name in ("class_names.txt", "train_X.bin", "train_y.bin", "test_X.bin", "test_y.bin")
)


def read_digits() -> Dataset:
    """scikit-learn's 8x8 digits (Alpaydin and Kaynak, 1998): 1,297 to train, and a fixed 500."""
    from sklearn.datasets import load_digits  # Slow to import, and needed only here.

    values, labels = load_digits(return_X_y=True)
    everything = Split.from_arrays(pixels.to_uint8(values, white=16).reshape(-1, 8, 8, 1), labels)
    # RandomState's stream is frozen across NumPy versions.
    order = np.random.RandomState(0).permutation(len(everything))
    test, train = (everything.take(np.sort(rows)) for rows in np.split(order, [500]))
    return Dataset(train, test, class_names=tuple("0123456789"))


def _read_svhn(root: Path, progress: Progress) -> Dataset:
    """SVHN's cropped digits (Netzer et al., 2011), without the `extra` set."""
    from scipy.io import loadmat  # Slow to import, and needed only here.

    given = {"class_names": np.arange(10)}
    for part, download in SVHN.items():
        content = loadmat(official.fetch(download, root, progress))
        given[f"{part}_images"] = np.ascontiguousarray(content["X"].transpose(3, 0, 1, 2))
        given[f"{part}_labels"] = content["y"] % 10  # The digit 0 is stored as 10.
    return arrays.build(given)


def _read_stl10(root: Path, progress: Progress) -> Dataset:
    """STL-10 (Coates, Lee and Ng, 2011) at 96x96, without its unlabelled images of any class."""
    path, (names, *contents) = official.members(STL10, _STL10_MEMBERS, root, progress)
    with official.parsing(path):
        given: dict[str, Any] = {"class_names": official.lines(names)}
        for part, (images, labels) in (("train", contents[:2]), ("test", contents[2:])):
            columns_first = np.frombuffer(images, np.uint8).reshape(-1, 3, 96, 96)
            given[f"{part}_images"] = columns_first.transpose(0, 3, 2, 1)
            given[f"{part}_labels"] = np.frombuffer(labels, np.uint8).astype(np.int64) - 1
        return arrays.build(given, f"{path}: ")


class OfficialDataset(NamedTuple):
    """A data set that is read from `data.dir`, and downloaded there if need be."""

    read: Callable[[Path, Progress], Dataset]
    forms: Sequence[Sequence[str]]  # Sets of files, any one of which spares the download.
    tfds_name: str
    sizes: tuple[int, int]  # Of the train and test sets.
    image_size: int = 32  # The default of `data.image_size`.

    def is_present(self, root: Path) -> bool:
        return any(official.find(root, names) for names in self.forms)


OFFICIAL = {
    "cifar10": OfficialDataset(CIFAR10.read, CIFAR10.forms, "cifar10", (50_000, 10_000)),
    "cifar100": OfficialDataset(CIFAR100.read, CIFAR100.forms, "cifar100", (50_000, 10_000)),
    "svhn": OfficialDataset(
        _read_svhn, [[file.name for file in SVHN.values()]], "svhn_cropped", (73_257, 26_032)
    ),
    "stl10": OfficialDataset(_read_stl10, [_STL10_MEMBERS, [STL10.name]], "stl10", (5_000, 8_000)),
}
