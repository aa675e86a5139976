"""From files to checked arrays: load, arrange, name the classes, line up the rows."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agls_jax.data.predictions import arrays, classes, columns, joining, kinds, names, roles, shapes
from agls_jax.data.predictions.archives import open_archive
from agls_jax.data.predictions.saved import Labels, Saved, check_size, is_text
from agls_jax.errors import InputError, suggest

Files = Sequence[str | Path]

_KINDS = ("classes", "top1", "probs", "logits")  # Each can be had from those after it.


@dataclasses.dataclass(frozen=True)
class Predictions:
    """The predictions of one model or ensemble, checked and in one form."""

    kind: str  # 'logits', 'probs', 'top1' or 'classes'.
    scores: np.ndarray | None  # [members, examples, classes], float32 or float64.
    predicted: np.ndarray  # [members, examples].
    confidence: np.ndarray | None  # [members, examples], for 'top1' only.
    labels: np.ndarray | None  # [examples]; -1 where there is no label.
    num_classes: int
    class_names: tuple[str, ...] | None
    member_names: tuple[str, ...]
    ids: np.ndarray | None  # Text, [examples].
    notes: tuple[str, ...]  # Sentences that say how the input was read.


def read(
    files: Files,
    *,
    labels: Files = (),
    scores: str | None = None,
    scores_key: str | None = None,
    labels_key: str | None = None,
) -> Predictions:
    """Reads files as the members of one ensemble.

    Args:
      files: .npy, .npz, .pt or delimited text, each holding one member or several.
      labels: no file, one for all of `files`, or one each. They replace labels inside `files`.
      scores: 'logits' or 'probs', if the values are not to decide.
      scores_key: the array, the column, or the columns' prefix, that holds the predictions.
      labels_key: the array or column that holds the labels.
    """
    group = _Group(files, labels, scores, scores_key, labels_key)
    if group.labels is None or (len(group.files) > 1 and not group.rows_verified):
        group.check_related()
    return group.predictions(group.files)


def read_rivals(
    files: Files,
    *,
    labels: Files = (),
    scores: str | None = None,
    scores_key: str | None = None,
    labels_key: str | None = None,
) -> list[Predictions]:
    """Reads each file as a model of its own, with rows and classes aligned. See `read`."""
    group = _Group(files, labels, scores, scores_key, labels_key)
    if group.labels is None:
        group.check_related()
    return [group.predictions([file]) for file in group.files]


class _Group:
    """Files of predictions for the same examples, read and aligned."""

    def __init__(
        self,
        paths: Files,
        label_paths: Files,
        stated: str | None,
        scores_key: str | None,
        labels_key: str | None,
    ) -> None:
        _check_arguments(paths, label_paths, stated)
        given = [_load_labels(Path(path), labels_key) for path in label_paths]
        self.files: list[Saved] = []
        for i, path in enumerate(map(Path, paths)):
            file = _load(path, scores_key, None if given else labels_key)
            self.files.append(file)
            check_size(path, sum(math.prod(file.shape) for file in self.files))
            _prepare(file, given[i % len(given)] if given else None, stated)
        if len(given) == 1:
            for file in self.files[1:]:
                file.labels = None
        self.rows_verified = all(f.labels for f in self.files) or all(
            f.ids is not None for f in self.files
        )
        _name_members(self.files)
        self._align()

    def _align(self) -> None:
        count, self.class_names = joining.align_classes(self.files)
        self.class_names = self.class_names or _names_from_values(self.files)
        count = count or len(self.class_names or ()) or None
        base = next((file for file in self.files if file.ids is not None), self.files[0])
        labelled = []
        for file in self.files:
            file.predicted = self._predicted(file, count)
            labels = self._labels(file, count)
            rows = joining.align_rows(file, base)
            if labels is not None:
                labelled.append((file, labels[rows]))
        self.ids, self.labels = base.ids, joining.merge_labels(labelled)
        seen = [array.max() for array in (*self._members(self.files), *(y for _, y in labelled))]
        self.count = count or max(2, int(max(seen)) + 1)
        if self.labels is not None:
            for file in self.files:
                joining.check_labels(file, self.labels, self.count)

    def _predicted(self, file: Saved, count: int | None) -> np.ndarray:
        if file.scores is not None:
            return file.scores.argmax(-1)
        assert file.predicted is not None
        predicted = classes.encode(file, file.predicted, self.class_names, count)
        if predicted.min() < 0:
            row = int(predicted.min(0).argmin())
            raise InputError(f"{file.where(row)}: no class is predicted; correct or delete the row")
        return predicted

    def _labels(self, file: Saved, count: int | None) -> np.ndarray | None:
        if file.labels is None:
            return None
        values = file.labels.values
        if file.columns and file.scores is not None and is_text(values):
            values = _as_class_names(values, file.columns, file.class_names)
        indices = classes.encode(file.labels, values, self.class_names, count)
        return joining.labels_for(file, file.labels, indices)

    @staticmethod
    def _members(files: list[Saved]) -> list[np.ndarray]:
        return [row for file in files if file.predicted is not None for row in file.predicted]

    def check_related(self) -> None:
        member_names = [name for file in self.files for name in file.member_names or ()]
        joining.check_related(member_names, self._members(self.files))

    def predictions(self, files: list[Saved]) -> Predictions:
        """Stacks these files, in the form of the one that tells the least."""
        kind = min((file.kind for file in files), key=_KINDS.index)
        for file in files:
            _reduce(file, kind)
        notes = [note for file in files for note in file.notes]
        if self.labels is None and any(file.labels for file in self.files):
            notes.append("Every label is empty or -1.")
        if self.labels is not None and (missing := np.sum(self.labels < 0)):
            notes.append(f"{missing:,} of {len(self.labels):,} examples have no label.")
        return Predictions(
            kind=kind,
            scores=_stack([file.scores for file in files]),
            predicted=np.stack(self._members(files)),
            confidence=_stack([file.confidence for file in files]),
            labels=self.labels,
            num_classes=self.count,
            class_names=tuple(self.class_names) if self.class_names else None,
            member_names=tuple(name for file in files for name in file.member_names or ()),
            ids=self.ids,
            notes=tuple(notes),
        )


def _check_arguments(paths: Files, label_paths: Files, stated: str | None) -> None:
    if not paths:
        raise InputError("name at least one file of predictions")
    if len(label_paths) not in (0, 1, len(paths)):
        raise InputError(
            f"there are {len(label_paths)} files of labels for {len(paths)} of predictions: "
            "give one for all, or one for each"
        )
    if stated not in (None, "logits", "probs"):
        raise InputError(f"scores cannot be '{stated}': {suggest(stated or '', _KINDS[2:])}")


def _load(path: Path, scores_key: str | None, labels_key: str | None) -> Saved:
    entries = open_archive(path)
    if entries is None:
        return roles.predictions_of(path, scores_key, labels_key)
    return arrays.predictions_of(path, entries, scores_key, labels_key)


def _load_labels(path: Path, labels_key: str | None) -> Labels:
    entries = open_archive(path)
    if entries is None:
        return columns.labels_of(path, labels_key)
    return arrays.labels_of(path, entries, labels_key)


def _prepare(file: Saved, given: Labels | None, stated: str | None) -> None:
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


def _names_from_values(files: list[Saved]) -> list[str] | None:
    """Returns the classes' names if only labels or predicted classes give them."""
    labels = [file.labels.values for file in files if file.labels]
    if all(file.scores is None for file in files):
        return classes.names_in([f.predicted for f in files if f.predicted is not None] + labels)
    found = classes.names_in(labels) if labels else None
    title = names.split(files[0].title)  # One column such as 'prob_spam' names class 1.
    if found and len(found) == 2 == files[0].shape[-1] and title and title[1] in found:
        return sorted(found, key=lambda name: name == title[1])
    return None


def _as_class_names(
    values: np.ndarray, headers: list[str], class_names: list[str] | None
) -> np.ndarray:
    """Rewrites labels that spell a score column's whole header, such as 'Class_1'."""
    if len(headers) < 2 or class_names == headers:
        return values
    short = dict(zip(headers, class_names or map(str, range(len(headers))), strict=True))
    texts, inverse = np.unique(values, return_inverse=True)
    return np.array([short.get(text, text) for text in texts.tolist()])[inverse]


def _name_members(files: list[Saved]) -> None:
    """Names members after their files, by the whole path if the last parts are alike."""
    short = len({file.path.name for file in files}) == len(files)
    for file in files:
        name, size = file.path.name if short else str(file.path), file.shape[0]
        own = file.member_names if len(file.member_names or ()) == size else None
        if own is None:
            file.member_names = [f"{name}[{i}]" for i in range(size)] if size > 1 else [name]
        elif len(files) > 1:
            file.member_names = [f"{name}[{member}]" for member in own]
        if not short:
            file.notes = [name + note.removeprefix(file.path.name) for note in file.notes]


def _reduce(file: Saved, kind: str) -> None:
    """Brings a file down to what the other members have."""
    if file.kind == kind:
        return
    if file.kind == "logits" and file.scores is not None and kind != "classes":
        scores = file.scores - file.scores.max(-1, keepdims=True).astype(np.float64)
        np.exp(scores, out=scores)
        scores /= scores.sum(-1, keepdims=True)
        file.scores = scores
    if kind == "top1" and file.scores is not None:
        file.confidence = file.scores.max(-1)
    file.scores = file.scores if kind == "probs" else None
    file.confidence = file.confidence if kind == "top1" else None
    kept = {"probs": "probabilities", "top1": "its top class", "classes": "predicted classes"}
    file.note(f"reduced to {kept[kind]}, which is all that another member has")


def _stack(parts: list[np.ndarray | None]) -> np.ndarray | None:
    present = [part for part in parts if part is not None]
    if not present:
        return None
    return np.ascontiguousarray(present[0]) if len(present) == 1 else np.concatenate(present)
