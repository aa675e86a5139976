"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), in the binary form or torchvision's pickled one."""

import dataclasses
import io
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agls_jax.datasets import arrays, official
from agls_jax.datasets.dataset import Dataset
from agls_jax.datasets.official import Download
from agls_jax.progress import Progress

_PIXELS = 3 * 32 * 32


@dataclasses.dataclass(frozen=True)
class Cifar:
    """`binary` and `pickled` list the file of class names, the test file, then the train files."""

    download: Download
    label_bytes: int
    binary: tuple[str, ...]
    pickled_archive: str
    pickled: tuple[str, ...]

    @property
    def forms(self) -> list[Sequence[str]]:
        """The sets of files from which `read` needs no download."""
        return [self.binary, self.pickled, [self.download.name], [self.pickled_archive]]

    def read(self, root: Path, progress: Progress) -> Dataset:
        if not official.find(root, self.binary):
            if folder := official.find(root, self.pickled):
                paths = [folder / name for name in self.pickled]
                return _from_pickles(paths[0].parent, [path.read_bytes() for path in paths])
            if folder := official.find(root, [self.pickled_archive]):
                archive = folder / self.pickled_archive
                return _from_pickles(archive, official.unpack(archive, self.pickled))
        path, (names, *batches) = official.members(self.download, self.binary, root, progress)
        width = self.label_bytes + _PIXELS
        with official.parsing(path):
            records = [np.frombuffer(batch, np.uint8).reshape(-1, width) for batch in batches]
            planes = [rows[:, self.label_bytes :] for rows in records]
            # CIFAR-100 has a coarse label before the fine one.
            labels = [rows[:, self.label_bytes - 1] for rows in records]
            return _build(path, planes, labels, official.lines(names))


def _build(path: Path, planes: list[Any], labels: list[Any], class_names: list[str]) -> Dataset:
    """`planes` and `labels` hold the test batch, then the train batches."""
    given: dict[str, Any] = {"class_names": class_names}
    for part, batches in (("test", slice(1)), ("train", slice(1, None))):
        images = np.concatenate(planes[batches]).reshape(-1, 3, 32, 32)
        given[f"{part}_images"] = np.ascontiguousarray(images.transpose(0, 2, 3, 1))
        given[f"{part}_labels"] = np.concatenate(labels[batches])
    return arrays.build(given, f"{path}: ")


class _ArraysOnly(pickle.Unpickler):
    """Unpickles plain values and NumPy arrays, and so runs no code of the file's choosing."""

    _ALLOWED = frozenset(
        {
            ("numpy", "ndarray"),
            ("numpy", "dtype"),
            ("numpy._core.multiarray", "_reconstruct"),
            ("_codecs", "encode"),
        }
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in self._ALLOWED:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, as no CIFAR file does")
        return super().find_class(module, name)


def _from_pickles(path: Path, contents: list[bytes]) -> Dataset:
    with official.parsing(path):
        meta, *batches = [_ArraysOnly(io.BytesIO(c), encoding="latin1").load() for c in contents]
        fine = "fine_" if "fine_label_names" in meta else ""
        planes = [batch["data"] for batch in batches]
        labels = [batch[f"{fine}labels"] for batch in batches]
        return _build(path, planes, labels, meta[f"{fine}label_names"])


def _inside(folder: str, *names: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for name in names)


_BATCHES = ("test_batch", *(f"data_batch_{number}" for number in range(1, 6)))

CIFAR10 = Cifar(
    Download(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        170052171,
        "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
    ),
    label_bytes=1,
    binary=_inside("cifar-10-batches-bin", "batches.meta.txt", *(f"{b}.bin" for b in _BATCHES)),
    pickled_archive="cifar-10-python.tar.gz",
    pickled=_inside("cifar-10-batches-py", "batches.meta", *_BATCHES),
)
CIFAR100 = Cifar(
    Download(
        "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
        168513733,
        "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
    ),
    label_bytes=2,
    binary=_inside("cifar-100-binary", "fine_label_names.txt", "test.bin", "train.bin"),
    pickled_archive="cifar-100-python.tar.gz",
    pickled=_inside("cifar-100-python", "meta", "test", "train"),
)
