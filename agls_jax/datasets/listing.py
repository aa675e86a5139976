"""A data set whose images are still encoded: what folders, CSVs and TFDS records have in common."""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agls_jax.datasets import cache, labels
from agls_jax.datasets.dataset import Dataset, Split, Unreadable
from agls_jax.datasets.decoding import Target
from agls_jax.datasets.embedder import Embedder
from agls_jax.datasets.image_files import ImageFile
from agls_jax.errors import InputError
from agls_jax.progress import Progress
from agls_jax.wording import some

# What people call the parts of a data set, in folder names and in a CSV's `split` column.
PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("unlabeled", "unlabelled"), "unlabeled"),
}
_TWELVE_BIT_WHITE = 16


@dataclasses.dataclass
class Listing:
    """Files and their labels (all numbers or all names), by the name of a `Dataset`'s part."""

    source: Path
    class_names: Sequence[str] | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    files: dict[str, list[ImageFile]] = dataclasses.field(default_factory=dict)
    labels: dict[str, list[str | int]] = dataclasses.field(default_factory=dict)

    def add(self, part: str, file: ImageFile, label: str | int | None) -> None:
        """Adds a file to a part, or if it has no label, to the unlabelled images."""
        if label is None or part == "unlabeled":
            self.files.setdefault("unlabeled", []).append(file)
        else:
            self.files.setdefault(part, []).append(file)
            self.labels.setdefault(part, []).append(label)


def decode(
    listing: Listing,
    target: Target,
    data_dir: str,
    progress: Progress,
    embedder: Embedder | None = None,
) -> Dataset:
    """Decodes every part to the shape of the train images, leaving out unreadable files.

    With an `embedder` the files are only screened for it.
    """
    indices, class_names = _encode(listing)
    splits: dict[str, Any] = {}
    notes, unreadable = listing.notes + _case_notes(class_names), []
    for part in sorted(listing.files, key=lambda part: part != "train"):
        if embedder:
            decoded = embedder.screen(listing.files[part])
        else:
            folder = cache.entry_folder(data_dir, listing.source, part, target)
            decoded = cache.decode_all(listing.files[part], target, folder, progress)
        notes += decoded.notes
        unreadable += decoded.unreadable
        if part == "train":
            require_some(decoded.split, decoded.unreadable, listing.source)
        if part == "train" and not embedder:
            sample = decoded.split.inputs(slice(None, None, 1 + len(decoded.split) // 100))
            notes += darkness_notes(int(sample.max()))
            target = Target.exactly(decoded.split.shape, target.resize)
        if len(decoded.split):
            kept = indices[part][decoded.kept].astype(np.int32) if part in indices else None
            splits[part] = dataclasses.replace(decoded.split, labels=kept)
    return Dataset(
        **splits, class_names=class_names, notes=tuple(notes), unreadable=tuple(unreadable)
    )


def _encode(listing: Listing) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    if "train" in listing.files and not listing.labels:  # A pile, which `data.labels` will label.
        return {}, ()
    if "train" not in listing.labels:
        raise InputError(f"{listing.source} has no labelled images to train on.")
    parts = sorted(listing.labels, key=lambda part: part != "train")
    indices, class_names = labels.encode(
        {f"The {part} set of {listing.source}": np.array(listing.labels[part]) for part in parts},
        listing.class_names,
    )
    return dict(zip(parts, indices, strict=True)), class_names


def _case_notes(class_names: Sequence[str]) -> list[str]:
    spellings = collections.Counter(name.casefold() for name in class_names)
    alike = [f"'{name}'" for name in class_names if spellings[name.casefold()] > 1]
    note = f"The classes {some(alike)} differ only in letter case, and are kept apart."
    return [note] if alike else []


def darkness_notes(brightest: int) -> list[str]:
    """A note, if the `brightest` pixel of image files suggests that they hold 12 bits."""
    note = (
        f"The images are very dark: a sample has no pixel above {brightest} of 255. 16-bit files "
        "are scaled from 0 to 65,535, so if yours use less of that range, stretch them first."
    )
    return [note] if brightest <= _TWELVE_BIT_WHITE else []


def require_some(read: Split, unreadable: Sequence[Unreadable], source: Path | str) -> None:
    """Refuses a source of which not one image could be read."""
    if not len(read):
        raise InputError(f"No image of {source} can be read: {describe(unreadable, 2)}.")


def describe(unreadable: Sequence[Unreadable], most: int) -> str:
    """Names the first few files, each with its cause."""
    return some([f"{file.path} ({file.reason})" for file in unreadable], most)
