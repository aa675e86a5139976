"""Lines up files: the same examples in the same order, and the same classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agls_jax.errors import InputError
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.predictions import class_indices, class_naming, leftovers, plausibility, slice_columns
from agls_jax.predictions.known_names import quoted
from agls_jax.predictions.raw import RawLabels, RawPredictions, is_text, map_values
from agls_jax.predictions.row_ids import check_indexes, label_rows, positions


class Shared(NamedTuple):
    """What aligned files have in common; the fields are those of `Predictions`."""

    labels: np.ndarray | None
    num_classes: int
    class_names: tuple[str, ...] | None
    ids: np.ndarray | None
    notes: tuple[str, ...]
    columns: dict[str, np.ndarray]
    unused_columns: tuple[str, ...]
    reordered: bool


def align(files: list[RawPredictions], by: Sequence[str]) -> Shared:
    """Puts the files' rows and classes in one order, and makes each `predicted` class indices."""
    count, class_names = _align_classes(files)
    class_names = class_names or class_naming.from_values(files)
    count = count or len(class_names or ()) or None
    base = next((file for file in files if file.ids is not None), files[0])
    labelled = []
    for file in files:
        file.predicted = _predicted(file, class_names, count)
        own = _labels_for(file, file.labels, class_names, count) if file.labels else None
        leftovers.compare(file, own, class_names, count)
        file.class_names = class_names
        rows = _align_rows(file, base)
        if own is not None:
            labelled.append((file, own[rows]))
    labels = _merge_labels(labelled)
    seen = [member for file in files for member in file.member_predicted] + [y for _, y in labelled]
    count = count or max(2, *(int(indices.max()) + 1 for indices in seen))
    for file in files:
        plausibility.check(file, labels, count)
    notes = ["Every label is empty or -1."] if labelled and labels is None else []
    if labels is not None and (missing := np.sum(labels < 0)):
        notes.append(f"{missing:,} of {len(labels):,} examples have no label.")
    columns = slice_columns.gather(files, by)
    sources = [each for file in files for each in (file, file.labels) if each]
    unused = tuple(dict.fromkeys(name for each in sources for name in each.sliceable))
    names = tuple(class_names) if class_names else None
    reordered = any(file.reordered for file in files)
    return Shared(labels, count, names, base.ids, tuple(notes), columns, unused, reordered)


def _align_classes(files: list[RawPredictions]) -> tuple[int | None, list[str] | None]:
    """Puts score columns in one order. Returns the number of classes and their names, if known."""
    scored = [file for file in files if file.scores is not None]
    for file in scored:
        if file.shape[-1] != scored[0].shape[-1]:
            raise InputError(
                f"{scored[0].path} has {scored[0].shape[-1]} classes and {file.path} has "
                f"{file.shape[-1]}: they are not predictions for one task"
            )
        if file.class_names and len(file.class_names) != file.shape[-1]:
            raise InputError(
                f"{file.path} has {len(file.class_names)} class names for {file.shape[-1]} classes"
            )
    named = [file for file in scored or files if file.class_names]
    class_names = named[0].class_names if named else None
    if named and not named[0].has_class_order:
        _check_labels_are_names(files, named[0])
    for file in named[1:]:
        assert class_names and file.class_names
        if file.class_names == class_names:
            continue
        if sorted(file.class_names) != sorted(class_names) or file.scores is None:
            raise InputError(
                f"{named[0].path} has the classes {quoted(class_names)} and {file.path} "
                f"has {quoted(file.class_names)}: give them the same names"
            )
        class_naming.reorder(file, class_names)
        file.note(f"put the classes in the order of {named[0].path.name}")
    return scored[0].shape[-1] if scored else None, class_names


def _check_labels_are_names(files: list[RawPredictions], unordered: RawPredictions) -> None:
    for labels in (file.labels for file in files if file.labels):
        if not class_indices.has_words(labels.values) and class_indices.count_of(labels):
            raise InputError(
                f"{labels.path} numbers the classes, but {unordered.path} only names them "
                f"({quoted(unordered.class_names or [])}): list them in order with --class-names"
            )


def _predicted(file: RawPredictions, names: list[str] | None, count: int | None) -> np.ndarray:
    if file.scores is not None:
        return file.scores.argmax(-1)
    assert file.predicted is not None
    predicted = class_indices.encode(file, file.predicted, names, count)
    if predicted.min() < 0:
        row = int(predicted.min(0).argmin())
        raise InputError(f"{file.where(row)}: no class is predicted; correct or delete the row")
    return predicted


def _labels_for(
    file: RawPredictions, labels: RawLabels, names: list[str] | None, count: int | None
) -> np.ndarray:
    """Returns a class index for each row of `file`: by id if both have ids, else in order."""
    values, headers = labels.values, file.columns or []
    if len(headers) > 1 and file.scores is not None and is_text(values):
        # A label may spell a score column's whole header, such as 'Class_1'.
        short = dict(zip(headers, file.class_names or map(str, range(len(headers))), strict=True))
        values = map_values(lambda text: short.get(text, text), values)
    indices = class_indices.encode(labels, values, names, count)
    rows = label_rows(labels, file)
    if file.ids is not None and labels.ids is not None:
        file.note(f"joined the labels of {labels.path.name} by id")
    joined = {name: slice_columns.take(each, rows) for name, each in labels.slices.items()}
    for name in joined.keys() & file.slices.keys():
        slice_columns.compare(file, name, labels, joined[name])
    file.slices = joined | file.slices
    file.reordered = bool((np.diff(rows[rows >= 0]) < 0).any())
    return np.where(rows < 0, UNLABELLED, indices[rows])


def _align_rows(file: RawPredictions, first: RawPredictions) -> np.ndarray | slice:
    """Puts the rows of `file` in the order of `first`, and returns the rows taken."""
    if file.shape[1] != first.shape[1]:
        raise InputError(
            f"{first.path} has {first.shape[1]:,} examples and {file.path} has "
            f"{file.shape[1]:,}: they must be predictions for the same examples"
        )
    if file.ids is None or first.ids is None:
        check_indexes(first.path, first.index, file.path, file.index)
        return slice(None)
    if np.array_equal(file.ids, first.ids):
        return slice(None)
    rows = positions(file, first)
    positions(first, file)  # Refuses a repeated id in the other file too.
    if rows.min() < 0:
        row = int(rows.argmin())
        raise InputError(f"{first.where(row)}: id '{first.ids[row]}' is not in {file.path}")
    for name in ("scores", "predicted", "confidence"):
        if getattr(file, name) is not None:
            setattr(file, name, getattr(file, name)[:, rows])
    for name in ("final_probs", "final_confidence", "foreign"):
        if getattr(file, name) is not None:
            setattr(file, name, getattr(file, name)[rows])
    file.slices = {name: values[rows] for name, values in file.slices.items()}
    file.reordered = True
    file.note(f"joined to {first.path.name} by id")
    return rows


def _merge_labels(labelled: list[tuple[RawPredictions, np.ndarray]]) -> np.ndarray | None:
    """Returns the labels that all the files agree on."""
    if not labelled:
        return None
    first, merged = labelled[0]
    for file, labels in labelled[1:]:
        differ = (labels != merged) & (labels >= 0) & (merged >= 0)
        if differ.any():
            raise InputError(
                f"the labels of {first.path} and {file.path} differ in {differ.sum():,} rows, "
                f"first at {first.where(int(differ.argmax()))}, so their rows are not the same "
                f"examples: {plausibility.SAME_ORDER}"
            )
        merged = np.maximum(merged, labels)
    return merged if merged.max() >= 0 else None
