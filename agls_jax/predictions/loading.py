"""The steps that concern one file: load it, give it labels, order its axes, decide its kind."""

from pathlib import Path

from agls_jax.errors import InputError
from agls_jax.predictions import arrays, classes, columns, kinds, names, roles, shapes
from agls_jax.predictions.archives import open_archive
from agls_jax.predictions.saved import Labels, Saved


def load(path: Path, scores_key: str | None, labels_key: str | None) -> Saved:
    """Loads a file of predictions."""
    entries = open_archive(path)
    if entries is None:
        return roles.predictions_of(path, scores_key, labels_key)
    return arrays.predictions_of(path, entries, scores_key, labels_key)


def load_labels(path: Path, labels_key: str | None) -> Labels:
    """Loads a file of labels."""
    entries = open_archive(path)
    if entries is None:
        return columns.labels_of(path, labels_key)
    return arrays.labels_of(path, entries, labels_key)


def prepare(file: Saved, given: Labels | None, stated: str | None) -> None:
    """Gives a file its labels, then puts its axes in order and decides its kind."""
    if given:
        own = f", not from its {file.labels.title}" if file.labels else ""
        file.note(f"the labels come from {given.path.name}{own}")
        file.labels = given
    elif file.labels:
        file.note(f"the labels are {file.labels.title}")
    if file.unused:
        hint = "" if file.labels else "; if one holds the labels, name it with --labels-key"
        file.note(f"did not use {names.listing(file.unused)}{hint}")
    rows = file.rows if file.ids is None else len(file.ids)
    if labels := file.labels:
        if len(file.shape) == 3 and labels.values.shape == file.shape[:2] and file.shape[1] > 1:
            batches = labels.values
            labels.values = batches[0] if (batches == batches[0]).all() else batches.reshape(-1)
        classes.flatten(labels)
        _drop_header(file, labels)
        rows = len(labels.values) if file.ids is None else rows
    shapes.arrange(file, rows, stated)
    kinds.decide(file, stated)
    for source, size in ((file, file.shape[1]), (labels, labels and len(labels.values))):
        if source and source.ids is not None and len(source.ids) != size:
            raise InputError(f"{source.path} has {len(source.ids):,} ids for {size:,} examples")


def _drop_header(file: Saved, labels: Labels) -> None:
    """Drops a lone column's header that only the other file's length gives away."""
    count = len(labels.values)
    if count in file.shape:
        return
    if labels.may_have_header and count - 1 in file.shape and labels.lines:
        labels.values, labels.lines = labels.values[1:], labels.lines[1:]
        file.note(f"read the first line of {labels.path.name} as its header")
    elif file.may_have_header and file.shape == (count + 1,) and file.lines:
        assert file.scores is not None
        file.scores, file.lines = file.scores[1:], file.lines[1:]
        file.note("read the first line as the header")
