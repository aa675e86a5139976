"""Reads a list of images: a row for each, and optionally its label and its split."""

from pathlib import Path
from typing import NamedTuple

from agls_jax.datasets import label_tables, list_columns, list_paths, list_tables
from agls_jax.datasets.image_files import ImageFile
from agls_jax.datasets.list_columns import Labels
from agls_jax.datasets.listing import Listing
from agls_jax.datasets.reading import Reading
from agls_jax.errors import InputError
from agls_jax.wording import count

_PLAIN = (".csv", ".tsv", ".txt", *list_columns.TYPED_SUFFIXES)
SUFFIXES = (*_PLAIN, *(f"{suffix}.gz" for suffix in _PLAIN))
_LIKE_VECTORS = 32  # Columns.


class Manifest(NamedTuple):
    """The rows of a list, or of all of a folder's lists."""

    files: list[ImageFile]
    labels: Labels
    notes: list[str]

    def cells_by_path(self) -> dict[str, str]:
        return dict(zip((file.path for file in self.files), self.labels.cells, strict=True))

    def listing(self, source: Path) -> Listing:
        """Rows without a label become the unlabelled images."""
        listing = Listing(source, notes=list(self.notes))
        labels = list_columns.as_labels(self.labels.cells)
        parts = self.labels.parts or ["train"] * len(labels)
        for part, file, label in zip(parts, self.files, labels, strict=True):
            listing.add(part, file, label)
        if missing := labels.count(None):
            rows = count(missing, "row")
            listing.notes.append(f"{source}: {rows} without a label taken as unlabelled.")
        return listing


def read(path: Path, reading: Reading, *, need_labels: bool) -> Manifest:
    """Reads a list. Without `need_labels`, labels come only from a column with a label's name."""
    table = list_tables.read(path, reading, need_labels)
    try:
        located = list_paths.locate(table, need_labels)
    except InputError as error:
        if table.width < _LIKE_VECTORS:
            raise
        raise InputError(
            f"{error} If its {table.width:,} columns are feature vectors, save them in an .npz, as "
            "train_features with train_labels."
        ) from error
    try:
        labels = list_columns.read_labels(table, located.columns, reading, need_labels)
    except InputError as error:
        if need_labels:
            raise
        labels = Labels([""] * len(table), notes=(f"No labels were taken: {error}",))
    if not need_labels and any(labels.cells) and any(label_tables.has_purpose(table)):
        note = f"No labels were taken from {path}: `agls suggest` picked no fair sample."
        labels = Labels([""] * len(table), notes=(note,))
    notes = [*located.notes, *labels.notes]
    if not table.header:
        notes += list_tables.skipped_notes(table)
    return Manifest(located.files, labels, notes)
