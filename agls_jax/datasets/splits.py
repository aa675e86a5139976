"""Divides a data set into its train, unlabelled, test and calibration sets."""

import dataclasses
import functools
import hashlib
from typing import Any, Self

import numpy as np

from agls_jax.config import DataConfig
from agls_jax.datasets.arrays import with_row_names
from agls_jax.datasets.dataset import Dataset, Split, first_of_each
from agls_jax.datasets.folds import NO_FOLD, deal, small_classes
from agls_jax.datasets.pool import Pool, with_test_by_content, without_held_out_copies
from agls_jax.errors import InputError
from agls_jax.wording import count, some

_NAMES = ("train", "unlabeled", "test", "calibration")
_MOST_UNLABELED = 5000
_FEWEST_FAIR = 10


@dataclasses.dataclass(frozen=True)
class Splits:
    """The data of one run.

    Where `unlabeled` has labels, they are for reporting only. `origins` says where each
    of the four splits came from, and `notes` what else the user should know. `folds` has
    the fold of each train example, if members leave one out. `set_aside` and `shifted` are the
    `Dataset`'s.
    """

    train: Split
    unlabeled: Split | None
    test: Split | None
    calibration: Split | None
    class_names: tuple[str, ...]
    origins: dict[str, str]
    notes: tuple[str, ...] = ()
    folds: np.ndarray | None = None
    set_aside: Split | None = None
    shifted: dict[str, Split] = dataclasses.field(default_factory=dict)

    def parts(self) -> dict[str, Split]:
        """The splits that exist, by name."""
        return {name: getattr(self, name) for name in _NAMES if getattr(self, name) is not None}

    @functools.cached_property
    def out_of_fold_rows(self) -> np.ndarray:
        """The train rows that cross-validation counts: those in a fold, less repeats.

        Chosen examples count only if the others are too few, or all of one class.
        """
        assert self.train.labels is not None
        rows, digests = np.flatnonzero(self.folds != NO_FOLD), self.train.digests()
        fair = rows[~self.train.was_chosen[rows]]
        rows, fair = (each[first_of_each(digests[each])] for each in (rows, fair))
        enough = len(fair) >= _FEWEST_FAIR and len(np.unique(self.train.labels[fair])) > 1
        return fair if enough else rows

    @property
    def chosen_in_folds(self) -> int:
        """How many of the `out_of_fold_rows` were chosen."""
        return int(self.train.was_chosen[self.out_of_fold_rows].sum())

    def replacing(self, name: str, split: Split | None) -> Self:
        """The same with another split. A transductive run's two sets stay one object."""
        changes: dict[str, Any] = {name: split}
        if split is not None and name != "calibration" and self.unlabeled is self.test:
            changes = {"unlabeled": split, "test": split}
        return dataclasses.replace(self, **changes)


def divide(
    dataset: Dataset, config: DataConfig, *, seed: int, needs_unlabeled: bool, folds: int = 0
) -> Splits:
    """Draws the unlabelled set (blind to labels), then test, calibration and train (by class).

    With `folds`, the train set is dealt into that many, and they replace the calibration set.
    A test set by content is taken before all else.
    """
    if folds:
        dataset, config = _without_calibration(with_row_names(dataset, config.source), config)
    labelled, own_test = len(dataset.train), dataset.test is not None
    if config.test_split == "by_content" and config.test_fraction and not own_test:
        dataset = with_test_by_content(dataset, config.test_fraction, seed)
        config = dataclasses.replace(config, test_fraction=0.0)
    pool, notes, noun = Pool(dataset.train, seed), list(dataset.notes), dataset.train.noun
    origins = dict.fromkeys(_NAMES, "none")
    unlabeled, test, calibration = dataset.unlabeled, dataset.test, dataset.validation

    if unlabeled is not None:
        origins["unlabeled"] = config.unlabeled or f"the source's unlabelled {noun}s"
        if config.transductive or config.unlabeled_size:
            unused = "transductive" if config.transductive else "unlabeled_size"
            notes.append(
                f"The unlabelled set is {origins['unlabeled']}, so data.{unused} has no effect."
            )
    elif not config.transductive:
        unlabeled = pool.draw_blind(_unlabeled_size(dataset, config, needs_unlabeled))
        if unlabeled is not None:
            origins["unlabeled"] = "held out of the train set at random, labels unused"

    if own_test:
        origins["test"] = "the source's test set"
    elif test := test or pool.hold_out(round(config.test_fraction * len(pool))):
        rule = config.test_split.replace("_", " ")
        origins["test"] = f"held out of the labelled {noun}s, {rule}"
        notes.append(
            "The source has no test set, so the run holds out "
            f"{count(len(test), f'labelled {noun}')} {rule} to test on (data.test_fraction)."
        )
    elif not folds:
        notes.append("There is no test set, so accuracy and calibration cannot be measured.")
        if dataset.train.was_chosen.any():
            notes.append(f"Suggested {noun}s are never held out: label some at random too.")

    if unlabeled is None and config.transductive:
        if test is None:
            raise InputError(
                "data.transductive=True takes the test images as the unlabelled set, but there are "
                "none. Raise data.test_fraction, or give data.unlabeled."
            )
        unlabeled, origins["unlabeled"] = test, "the test images, labels unused (transductive)"

    if (config.train_size or 0) > len(pool):
        raise InputError(
            f"data.train_size={config.train_size} does not fit: the source has "
            f"{count(labelled, 'train image')}, and {len(pool):,} are left after holding "
            "out the unlabelled and test sets. Lower data.train_size or data.unlabeled_size."
        )

    if calibration is not None:
        origins["calibration"] = "the source's validation set"
    elif wanted := round(config.calibration_fraction * (config.train_size or len(pool))):
        calibration = pool.hold_out(min(wanted, len(pool) - (config.train_size or 0)))
        if calibration is None:
            notes.append("No labelled images are left to calibrate on; lower data.train_size.")
        else:
            origins["calibration"] = f"held out of the labelled {noun}s, by class"

    train = pool.draw_train(config.train_size or len(pool))
    if train.was_chosen.any():
        train = without_held_out_copies(train, [test, calibration], notes)
    origins["train"] = f"the labelled {noun}s" if config.labels else "the source's train set"
    if len(train) < labelled:
        whole = (
            f"the {labelled:,} labelled" if config.labels else f"the source's {labelled:,} train"
        )
        origins["train"] = f"{len(train):,} of {whole} {noun}s"
    notes += _check_classes(train, dataset.class_names)
    data = Splits(train, unlabeled, test, calibration, dataset.class_names, origins, tuple(notes))
    data = dataclasses.replace(data, set_aside=dataset.set_aside, shifted=dataset.shifted)
    if not folds:
        return data
    notes += small_classes(train, dataset.class_names)
    return dataclasses.replace(data, notes=tuple(notes), folds=deal(train, folds, seed))


def _without_calibration(dataset: Dataset, config: DataConfig) -> tuple[Dataset, DataConfig]:
    if config.calibration_fraction:
        dataset = dataset.noting("Folds calibrate, so data.calibration_fraction holds nothing out.")
    if dataset.validation is not None:
        train = dataset.train.joined(dataset.validation)
        dataset = dataclasses.replace(dataset, train=train, validation=None)
        dataset = dataset.noting("Folds calibrate, so the source's validation set trains too.")
    return dataset, dataclasses.replace(config, calibration_fraction=0.0)


def _unlabeled_size(dataset: Dataset, config: DataConfig, needed: bool) -> int:
    """How many train images to hold out as the unlabelled set."""
    available, size = int((~dataset.train.was_chosen).sum()), config.unlabeled_size
    if size is None:
        kept = config.train_size or 0
        if dataset.test is None:
            kept = int(np.ceil(kept / (1 - config.test_fraction)))
        size = min(available // 5, _MOST_UNLABELED, max(available - kept, 0)) if needed else 0
    if size > min(available, len(dataset.train) - 1):
        raise InputError(
            f"data.unlabeled_size={size} leaves nothing to train on: the source has "
            f"{count(available, 'train image')}. Lower it, or give data.unlabeled."
        )
    if needed and size == 0 and (config.train_size or 0) <= available:
        raise InputError(
            "The unlabelled set is empty, and AGLS needs one. Give data.unlabeled=PATH, set "
            "data.transductive=True, or leave room for data.unlabeled_size among the "
            f"{count(available, 'train image')}."
        )
    return size


def _check_classes(train: Split, class_names: tuple[str, ...]) -> list[str]:
    assert train.labels is not None
    sizes = np.bincount(train.labels, minlength=len(class_names))
    if np.count_nonzero(sizes) < 2:
        raise InputError(
            f"Every image to train on is of the class '{class_names[sizes.argmax()]}'. A "
            "classifier needs two classes or more: add images, or hold fewer out."
        )
    missing = [f"'{class_names[i]}'" for i in np.flatnonzero(sizes == 0)]
    return [f"No image to train on has the class {some(missing)}."] if missing else []


def fingerprint(splits: Splits) -> dict[str, str]:
    """A hash of each split's examples and labels, which does not depend on where they lie."""
    hashes, shifted = {}, {f"data.shifted {name}": each for name, each in splits.shifted.items()}
    for name, split in (splits.parts() | shifted).items():
        digest = hashlib.sha256(repr(split.shape).encode())
        for chunk in split.chunks() if split.image_digests is None else [split.image_digests]:
            digest.update(chunk.tobytes())
        if split.labels is not None and name != "unlabeled":
            digest.update(split.labels.astype("<i4").tobytes())
        if split.was_chosen.any():
            digest.update(split.was_chosen.tobytes())
        hashes[name] = digest.hexdigest()[:16]
    return hashes


def channel_statistics(split: Split) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation on the 0..1 scale, float32 `[channels]`.

    The sums are exact, so the result does not depend on the order of the images. A constant
    channel gets a deviation of 1.
    """
    channels = split.shape[2]
    sums, squares = np.zeros((2, channels), np.uint64)
    for chunk in split.chunks():
        for channel in range(channels):
            values = chunk[..., channel].astype(np.uint16)
            sums[channel] += values.sum(dtype=np.uint64)
            squares[channel] += (values * values).sum(dtype=np.uint64)
    pixels = len(split) * split.shape[0] * split.shape[1]
    mean = sums / pixels
    std = np.sqrt(np.maximum(squares / pixels - mean**2, 0))
    return (mean / 255).astype(np.float32), np.where(std > 0, std / 255, 1).astype(np.float32)
