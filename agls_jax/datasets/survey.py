"""What `agls check` shows about the data: counts, small classes, unreadable files, duplicates."""

import collections
import dataclasses

import numpy as np

from agls_jax.datasets.dataset import Dataset, Shape, Split, Unreadable
from agls_jax.datasets.splits import Splits
from agls_jax.wording import count, some

TINY_CLASS = 10
IMBALANCED = 3.0


@dataclasses.dataclass(frozen=True)
class Copy:
    """One of several equal images. `name` is its path, or its row in the source's arrays."""

    split: str
    name: str
    label: str | None


@dataclasses.dataclass(frozen=True)
class Survey:
    """Plain facts about the splits.

    Attributes:
      noun: what the examples are: "image" or "vector".
      shape: of one example, as the network reads it.
      sizes: examples in each split.
      class_names: the classes, in the order of `counts`.
      counts: images of each class, for each split that has labels.
      tiny_classes: those with fewer than `TINY_CLASS` images to train on, and how many.
      imbalance: train images in the largest class over those in the smallest that has any.
      unreadable: every file that was left out.
      duplicates: groups of equal images that lie in more than one split.
      conflicts: groups of equal images that have more than one label.
      warnings: a sentence for each of the last five that needs attention.
    """

    noun: str
    shape: Shape
    sizes: dict[str, int]
    class_names: tuple[str, ...]
    counts: dict[str, list[int]]
    tiny_classes: dict[str, int]
    imbalance: float
    unreadable: tuple[Unreadable, ...]
    duplicates: list[list[Copy]]
    conflicts: list[list[Copy]]
    warnings: tuple[str, ...] = ()


def survey(dataset: Dataset, splits: Splits) -> Survey:
    """Looks at `splits`, which were divided from `dataset`. Reads every image once."""
    parts, names = splits.parts(), splits.class_names
    counts = {
        name: np.bincount(split.labels, minlength=len(names)).tolist()
        for name, split in parts.items()
        if split.labels is not None
    }
    train = counts["train"]
    # Heads on folds are made for a few labels, and the run's notes name what is too few for them.
    fewest = 0 if splits.folds is not None and splits.train.holds_vectors else TINY_CLASS
    groups = _equal_images(dataset, splits)
    facts = Survey(
        noun=splits.train.noun,
        shape=splits.train.shape,
        sizes={name: len(split) for name, split in parts.items()},
        class_names=names,
        counts=counts,
        tiny_classes={name: n for name, n in zip(names, train, strict=True) if n < fewest},
        imbalance=max(train) / min(filter(None, train)),
        unreadable=dataset.unreadable,
        duplicates=[group for group in groups if len({copy.split for copy in group}) > 1],
        conflicts=[group for group in groups if len({copy.label for copy in group} - {None}) > 1],
    )
    return dataclasses.replace(facts, warnings=tuple(_warnings(facts)))


def _equal_images(dataset: Dataset, splits: Splits) -> list[list[Copy]]:
    """Groups images whose pixels are the same after resizing."""
    parts = splits.parts()
    if splits.unlabeled is splits.test:  # Transductive, on purpose.
        parts.pop("unlabeled", None)
    places = collections.defaultdict(list)
    for name, split in parts.items():
        for row, digest in enumerate(split.digests().tolist()):
            places[digest].append((name, row))
    return [
        [_copy(dataset, name, parts[name], row) for name, row in group]
        for group in places.values()
        if len(group) > 1
    ]


def _copy(dataset: Dataset, name: str, split: Split, row: int) -> Copy:
    label = None if split.labels is None else dataset.class_names[split.labels[row]]
    if split.paths is not None:
        return Copy(name, split.paths[row], label)
    part = next((part for part, its in dataset.parts().items() if its.array is split.array), name)
    return Copy(name, f"{part}_images[{split.rows[row]}]", label)


def _warnings(facts: Survey) -> list[str]:
    warnings, noun = [], facts.noun
    if facts.unreadable:
        warnings.append(f"{count(len(facts.unreadable), 'file')} cannot be read.")
    if facts.tiny_classes:
        tiny = some([f"'{name}' ({size})" for name, size in facts.tiny_classes.items()])
        warnings.append(f"Fewer than {TINY_CLASS} {noun}s to train on: {tiny}.")
    if facts.imbalance >= IMBALANCED:
        warnings.append(
            f"The largest class has {facts.imbalance:.1f} times the {noun}s of the smallest, so "
            "judge by balanced accuracy and the recall of each class."
        )
    if facts.duplicates:
        warnings.append(
            f"More than one split has a copy of {count(len(facts.duplicates), noun)}. A copy "
            f"of a train {noun} makes accuracy and agreement look better than they are."
        )
    if facts.conflicts:
        warnings.append(f"Copies of {count(len(facts.conflicts), noun)} differ in their label.")
    return warnings
