"""From files to checked arrays: load each, line them up, and stack their members."""

import dataclasses
import math
from collections.abc import Sequence
from typing import TypedDict, Unpack

import numpy as np
from scipy import special

from agls_jax.errors import InputError, suggest
from agls_jax.predictions import class_naming, joining, loading, outcomes, plausibility
from agls_jax.predictions.raw import RawPredictions, Wanted, check_size
from agls_jax.predictions.suggested_lists import CheckList

Files = Sequence[loading.Source]

_SCORES = ("probs", "logits")
_KINDS = ("outcomes", "classes", "top1", *_SCORES)  # From what tells the least to the most.


@dataclasses.dataclass(frozen=True)
class Predictions:
    """The predictions of one model or ensemble, checked and in one form."""

    kind: str  # 'logits', 'probs', 'top1', 'classes' or 'outcomes' (see `outcomes.to_top1`).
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
    # The columns of `by`, [examples]: float64 with NaN for a missing value, or text with ''.
    columns: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    unused_columns: tuple[str, ...] = ()  # Those of few values, which `by` could name.
    reordered: bool = False  # The sources gave their rows in different orders.
    # What a run's model gives its user, where the file has that beside the members' logits.
    final_probs: np.ndarray | None = None  # [examples, classes], after the run's temperature.
    final_confidence: np.ndarray | None = None  # [examples]; it may come from a confidence head.
    agreement_flaw: str = ""  # As a clause, why the members' agreement says nothing of accuracy.
    foreign: np.ndarray | None = None  # Booleans, [examples], as `agls predict` marks them.
    checks: CheckList | None = None  # A weighted sample that was given in place of `labels`.


class ReadOptions(TypedDict, total=False):
    """What a user may state about files of predictions."""

    labels: Files  # One file for all of them, or one each; they replace the labels inside them.
    scores: str | None  # 'logits' or 'probs', if the values are not to decide.
    scores_key: str | None  # The array, the column, or the columns' prefix, of the predictions.
    labels_key: str | None  # The array or column of the labels.
    class_names: Sequence[str] | None  # What the score columns or class indices stand for.
    by: Sequence[str]  # Further columns or arrays to read, for `Predictions.columns`.


def read(paths: Files, **options: Unpack[ReadOptions]) -> Predictions:
    """Reads files or values in memory, of one member or several each, as one ensemble."""
    files, checks = _load(paths, options, rivals=False)
    shared = joining.align(files, options.get("by", ()))
    if shared.labels is None or not (_have_ids(files) or all(file.labels for file in files)):
        plausibility.check_related(files)
    return dataclasses.replace(_ensemble(files, shared), checks=checks)


def read_rivals(paths: Files, **options: Unpack[ReadOptions]) -> list[Predictions]:
    """Reads each file as a model of its own, with rows and classes aligned."""
    files, checks = _load(paths, options, rivals=True)
    if checks:
        raise InputError(
            f"{checks.path} is a weighted sample, which would bias a comparison: audit each model "
            "alone with it, for its accuracy on the pile"
        )
    shared = joining.align(files, options.get("by", ()))
    if shared.labels is None or (files[0].kind == "outcomes" and not _have_ids(files)):
        plausibility.check_related(files)
    return [_ensemble([file], shared) for file in files]


def _load(
    paths: Files, options: ReadOptions, rivals: bool
) -> tuple[list[RawPredictions], CheckList | None]:
    labels, scores = options.get("labels", ()), options.get("scores")
    if not paths:
        raise InputError("name at least one file of predictions")
    if len(labels) not in (0, 1, len(paths)):
        raise InputError(
            f"there are {len(labels)} files of labels for {len(paths)} of predictions: "
            "give one for all, or one for each"
        )
    if scores not in (None, *_SCORES):
        raise InputError(f"scores cannot be '{scores}': {suggest(scores or '', _SCORES)}")
    wanted = Wanted(options.get("scores_key"), options.get("labels_key"), options.get("by", ()))
    given = [loading.load_labels(source, wanted._replace(scores=None)) for source in labels]
    checks = next((each for each in given if isinstance(each, CheckList)), None)
    if checks and len(given) > 1:
        raise InputError(f"{checks.path} is a weighted sample: give it alone as --labels, once")
    files = []
    for i, source in enumerate(paths):
        if given:
            wanted = wanted._replace(labels=None, given=given[i % len(given)])
        files.append(loading.load(source, wanted, scores))
        check_size(files[i].path, sum(math.prod(file.shape) for file in files))
        if (names := options.get("class_names")) is not None and files[i].kind != "outcomes":
            class_naming.state(files[i], names)
        if i and len(given) == 1:  # One file of labels vouches for the order of one file only.
            files[i].labels = None
    outcomes.check_alone(files, rivals)
    _name_members(files)
    return files, checks


def _have_ids(files: list[RawPredictions]) -> bool:
    return all(file.ids is not None for file in files)


def _ensemble(files: list[RawPredictions], shared: joining.Shared) -> Predictions:
    """Stacks these files' members, reduced to the least informative kind among them."""
    kind = min((file.kind for file in files), key=_KINDS.index)
    alone = files[0] if len(files) == 1 else None
    for file in files:
        _reduce(file, kind)
        if not alone and (file.final_probs is not None or file.final_confidence is not None):
            file.note("as one of several members it gives its logits, not its final confidence")
    notes = (note for file in files for note in file.notes)
    return Predictions(
        kind=kind,
        scores=_stack([file.scores for file in files]),
        predicted=np.stack([member for file in files for member in file.member_predicted]),
        confidence=_stack([file.confidence for file in files]),
        member_names=tuple(name for file in files for name in file.member_names or ()),
        warnings=tuple(warning for file in files for warning in file.warnings),
        final_probs=alone.final_probs if alone else None,
        final_confidence=alone.final_confidence if alone else None,
        agreement_flaw=alone.agreement_flaw if alone else "",
        foreign=alone.foreign if alone else None,
        **shared._replace(notes=(*notes, *shared.notes))._asdict(),
    )


def _name_members(files: list[RawPredictions]) -> None:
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


def _reduce(file: RawPredictions, kind: str) -> None:
    """Converts a file to a less informative kind, as logits to probabilities or to classes."""
    if file.kind == kind:
        return
    if file.kind == "logits" and file.scores is not None and kind != "classes":
        file.scores = special.softmax(file.scores.astype(np.float64), axis=-1)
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
