"""From files to checked arrays: load, arrange, name the classes, line up the rows."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agls_jax.errors import InputError, suggest
from agls_jax.predictions import classes, joining, loading, names, outcomes
from agls_jax.predictions.saved import Saved, check_size, is_text

Files = Sequence[str | Path]

_SCORES = ("probs", "logits")
_KINDS = ("outcomes", "classes", "top1", *_SCORES)  # From what tells the least to the most.


@dataclasses.dataclass(frozen=True)
class Predictions:
    """The predictions of one model or ensemble, checked and in one form."""

    kind: str  # 'logits', 'probs', 'top1', 'classes' or 'outcomes' (see `outcomes.adopt`).
    scores: np.ndarray | None  # [members, examples, classes], float32 or float64.
    predicted: np.ndarray  # [members, examples].
    confidence: np.ndarray | None  # [members, examples], for 'top1' and 'outcomes' only.
    labels: np.ndarray | None  # [examples]; -1 where there is no label.
    num_classes: int
    class_names: tuple[str, ...] | None
    member_names: tuple[str, ...]
    ids: np.ndarray | None  # Text, [examples].
    notes: tuple[str, ...]  # Sentences that say how the input was read.
    warnings: tuple[str, ...] = ()  # Reasons to doubt that reading.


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
    group = _Group(files, labels, scores, scores_key, labels_key, rivals=False)
    if group.labels is None or not (group.has_ids or all(file.labels for file in group.files)):
        joining.check_related(group.files)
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
    group = _Group(files, labels, scores, scores_key, labels_key, rivals=True)
    if group.labels is None or (group.files[0].kind == "outcomes" and not group.has_ids):
        joining.check_related(group.files)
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
        rivals: bool,
    ) -> None:
        _check_arguments(paths, label_paths, stated)
        given = [loading.load_labels(Path(path), labels_key) for path in label_paths]
        self.files: list[Saved] = []
        for i, path in enumerate(map(Path, paths)):
            file = loading.load(path, scores_key, None if given else labels_key)
            self.files.append(file)
            check_size(path, sum(math.prod(file.shape) for file in self.files))
            loading.prepare(file, given[i % len(given)] if given else None, stated)
        if len(given) == 1:
            for file in self.files[1:]:
                file.labels = None
        outcomes.check_alone(self.files, rivals)
        self.has_ids = all(file.ids is not None for file in self.files)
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
        seen = [member for file in self.files for member in file.members] + [y for _, y in labelled]
        self.count = count or max(2, *(int(indices.max()) + 1 for indices in seen))
        for file in self.files:
            joining.check_members(file, labelled=self.labels is not None)
            if self.labels is not None:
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
            predicted=np.stack([member for file in files for member in file.members]),
            confidence=_stack([file.confidence for file in files]),
            labels=self.labels,
            num_classes=self.count,
            class_names=tuple(self.class_names) if self.class_names else None,
            member_names=tuple(name for file in files for name in file.member_names or ()),
            ids=self.ids,
            notes=tuple(notes),
            warnings=tuple(warning for file in files for warning in file.warnings),
        )


def _check_arguments(paths: Files, label_paths: Files, stated: str | None) -> None:
    if not paths:
        raise InputError("name at least one file of predictions")
    if len(label_paths) not in (0, 1, len(paths)):
        raise InputError(
            f"there are {len(label_paths)} files of labels for {len(paths)} of predictions: "
            "give one for all, or one for each"
        )
    if stated not in (None, *_SCORES):
        raise InputError(f"scores cannot be '{stated}': {suggest(stated or '', _SCORES)}")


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
