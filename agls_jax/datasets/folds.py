"""Deals labelled examples into folds, for members that each leave one out."""

from collections.abc import Iterator, Sequence

import numpy as np

from agls_jax.datasets.dataset import Split
from agls_jax.wording import some

NO_FOLD = -1
_FEW = 5


def deal(train: Split, folds: int, seed: int) -> np.ndarray:
    """Each example's fold, `[examples]`. Each class is spread evenly, and copies stay together.

    A class's only example has `NO_FOLD`: a member without it could not learn the class at all.
    """
    assert train.labels is not None
    _, first, group = np.unique(train.digests(), return_index=True, return_inverse=True)
    # RandomState's stream is frozen across NumPy versions, so a run resumes after an upgrade.
    order = np.random.RandomState(np.random.MT19937(seed)).permutation(np.argsort(first))
    order = order[np.argsort(train.labels[first[order]], kind="stable")]
    alone = _distinct_by_class(train.labels, group)[train.labels] == 1
    order = order[~np.isin(order, group[alone])]
    dealt = np.full(len(first), NO_FOLD, np.int32)
    dealt[order] = np.arange(len(order)) % folds
    return dealt[group]


def _distinct_by_class(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0])


def small_classes(train: Split, class_names: Sequence[str]) -> Iterator[str]:
    """Names the classes of which cross-validation can say little or nothing."""
    assert train.labels is not None
    _, groups = np.unique(train.digests(), return_inverse=True)
    sizes = _distinct_by_class(train.labels, groups)
    if alone := [f"'{class_names[i]}'" for i in np.flatnonzero(sizes == 1).tolist()]:
        yield (
            f"These classes have one example each: {some(alone, 10)}. Every member trains on "
            "those examples, so the cross-validated figures leave those classes out."
        )
    few = np.flatnonzero((sizes > 1) & (sizes < _FEW))
    if len(few):
        names = [f"'{class_names[i]}' ({sizes[i]})" for i in few[np.argsort(sizes[few])]]
        yield (
            f"These classes have few examples: {some(names, 10)}. A member that leaves one out "
            "has lost much of the class, so the cross-validated figures tend to be low for them."
        )
