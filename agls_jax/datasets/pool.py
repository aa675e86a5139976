"""Draws labelled examples for the splits: at random, by class, or by their content."""

import dataclasses
import hashlib

import numpy as np

from agls_jax.datasets.dataset import Dataset, Split
from agls_jax.wording import count, some


class Pool:
    """The labelled images that no split has taken yet, in a random order.

    Examples that `agls suggest` chose stay out of the pool: they all train, and change no draw.
    """

    def __init__(self, split: Split, seed: int):
        assert split.labels is not None
        self._split, self._labels = split, split.labels
        # RandomState's stream is frozen across NumPy versions, so a run resumes after an upgrade.
        random = np.random.RandomState(np.random.MT19937(seed))
        self._rows = random.permutation(np.flatnonzero(~split.was_chosen))

    def __len__(self) -> int:
        return len(self._rows)

    def draw_blind(self, size: int) -> Split | None:
        """Removes `size` images without looking at a label."""
        return self._remove(np.arange(size))

    def hold_out(self, size: int) -> Split | None:
        """Removes up to `size` images, in proportion to the classes, but never a class's last."""
        rank, total = self._ranks()
        order = np.argsort((rank + 0.5) / total, kind="stable")
        return self._remove(order[(rank < total - 1)[order]][:size])

    def draw_train(self, size: int) -> Split:
        """Takes one image of each class, then the rest of `size` in proportion to the classes."""
        rank, total = self._ranks()
        order = np.argsort(np.where(rank == 0, 0, (rank + 0.5) / total), kind="stable")
        chosen = np.flatnonzero(self._split.was_chosen)
        return self._split.take(np.union1d(self._rows[order[:size]], chosen))

    def _ranks(self) -> tuple[np.ndarray, np.ndarray]:
        """Each image's place within its class, and the size of that class."""
        labels = self._labels[self._rows]
        sizes = np.bincount(labels)
        place = np.argsort(np.argsort(labels, kind="stable"))
        return place - (np.cumsum(sizes) - sizes)[labels], sizes[labels]

    def _remove(self, positions: np.ndarray) -> Split | None:
        rows, self._rows = self._rows[positions], np.delete(self._rows, positions)
        return self._split.take(np.sort(rows)) if len(rows) else None


def with_test_by_content(dataset: Dataset, fraction: float, seed: int) -> Dataset:
    """Holds out each example by a hash of its content, unless fewer than two classes were left.

    A class may lose all its examples: to spare one would let labels move the test set.
    """
    train = dataset.train
    assert train.labels is not None
    salt, digests = seed.to_bytes(4, "little"), train.digests().astype("<u8")
    hashes = b"".join(hashlib.sha256(salt + each.tobytes()).digest()[:4] for each in digests)
    held = (np.frombuffer(hashes, "<u4") < fraction * 2**32) & ~train.was_chosen
    left = np.unique(train.labels[~held & ~train.was_chosen])
    if not held.any() or len(left) < 2:
        return dataset
    if lost := [
        f"'{dataset.class_names[i]}'" for i in np.setdiff1d(train.labels, train.labels[~held])
    ]:
        dataset = dataset.noting(
            f"Every {train.noun} of {some(lost)} fell into the test set: label more of them, or "
            "lower data.test_fraction."
        )
    return dataclasses.replace(dataset, train=train.take(~held), test=train.take(held))


def without_held_out_copies(train: Split, held_out: list[Split | None], notes: list[str]) -> Split:
    """Leaves out the chosen examples that would teach a held-out one, and adds to `notes`."""
    chosen, copies = np.flatnonzero(train.was_chosen), np.zeros(len(train), bool)
    for split in filter(None, held_out):
        copies[chosen] |= np.isin(train.take(chosen).digests(), split.digests())
    if copies.any():
        number = count(int(copies.sum()), f"suggested {train.noun}")
        notes.append(f"Not trained on, since the test or calibration set has a copy: {number}.")
    return train.take(~copies)
