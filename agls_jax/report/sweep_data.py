"""Tells from runs' fingerprints whether they had the same data, allowing for the seed."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import TypeVar

from agls_jax.report.saved_run import SavedRun
from agls_jax.runs.record import PLACEMENT

T = TypeVar("T")

SPLITS = ("train", "unlabeled", "test", "calibration", "class names")
PATHS = ("data.source", "data.unlabeled", "data.labels")
NO_EFFECT = ("checkpoint.", "data.dir", "data.shifted", *PLACEMENT)  # On a run's test figures.

# The keys that decide how a source is read and divided.
_RECIPE = ("data.", "task", "model.backbone", "model.init", "agls.start_from")
_NO_PART = (*NO_EFFECT, "data.augment", "data.augmentation", "data.flip")


def grouped(items: Iterable[T], keys: Iterable[Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item, key in zip(items, keys, strict=True):
        groups.setdefault(key, []).append(item)
    return list(groups.values())


def prints(run: SavedRun, splits: Sequence[str] = SPLITS) -> tuple[str | None, ...]:
    return tuple(map(run.record.fingerprint.get, splits))


def _is_fixed(split: str, runs: Sequence[SavedRun]) -> bool:
    """Whether no seed moves it: it is the source's own, or two seeds have it in common."""
    if split == "class names" or len({run.seed for run in runs}) == 1:
        return True
    origins = {run.summary.get("data", {}).get(split, {}).get("origin") for run in runs}
    seen = {(run.seed, each) for run in runs if (each := run.record.fingerprint.get(split))}
    return "the source's test set" in origins or len({each for _, each in seen}) < len(seen)


def by_version(runs: Sequence[SavedRun]) -> list[list[SavedRun]]:
    """Divides the runs of one config by the splits that no seed moves."""
    fixed = [split for split in SPLITS if _is_fixed(split, runs)]
    return grouped(runs, (prints(run, fixed) for run in runs))


def _recipe(run: SavedRun, free: Collection[str]) -> str:
    values, free = run.all_settings, {*free, *_NO_PART}
    keys = (key for key in values if key.startswith(_RECIPE) and key not in free)
    return repr([values["ensemble.diversity"] == "folds", *(values[key] for key in keys)])


def clashes(
    runs: Sequence[SavedRun], splits: Sequence[str] = SPLITS, free: Collection[str] = ()
) -> list[tuple[str, SavedRun, SavedRun]]:
    """Each split that two runs differ in, though their keys, less those `free`, would not."""
    found = []
    for alike in grouped(runs, (_recipe(run, free) for run in runs)):
        for split in splits:
            fixed = _is_fixed(split, alike)
            for first, *rest in grouped(alike, (None if fixed else run.seed for run in alike)):
                others = (run for run in rest if prints(run, [split]) != prints(first, [split]))
                found += [(split, first, run) for run in others]
    return found
