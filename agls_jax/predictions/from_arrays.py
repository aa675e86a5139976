"""Reads predictions and labels from named arrays, loading only those that are needed."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from agls_jax.errors import InputError, suggest
from agls_jax.files.numpy_files import StoredArray
from agls_jax.files.table_layout import name_key
from agls_jax.predictions import known_names
from agls_jax.predictions.known_names import CLASS_NAMES, CONFIDENCE, PREDICTED, SCORES, quoted
from agls_jax.predictions.raw import RawLabels, RawPredictions, check_size, counts_up

Arrays = Mapping[str, StoredArray | np.ndarray]

_LABEL_WORDS = frozenset({"labels", "label", "targets", "target", "y", "true", "truth", "gt"})
_SCORE_WORDS = frozenset((*SCORES, "predictions", "preds", "pred"))


def predictions(
    path: Path, arrays: Arrays, scores_key: str | None, labels_key: str | None
) -> RawPredictions:
    """Loads the arrays that hold predictions, and those that describe them."""
    arrays = {name: array for name, array in arrays.items() if array.shape or len(arrays) == 1}
    main = _chosen(path, arrays, scores_key) if scores_key else _find_scores(path, arrays)
    rest = {name: array for name, array in arrays.items() if name != main}
    file = RawPredictions(path, title="" if list(arrays) == ["arr_0"] else main)
    file.scores = _load(arrays[main])
    if len(file.shape) == 1 or arrays[main].dtype.kind != "f":
        _add_top1(file, rest)
    file.ids = _ids(rest)
    if "agreement" in rest and file.ids is None:
        file.rows = rest["agreement"].shape[0]
    file.class_names = _texts(file, rest, CLASS_NAMES)
    file.member_names = _texts(file, rest, known_names.MEMBER_NAMES)
    label = _chosen(path, rest, labels_key) if labels_key else _find_labels(path, rest, main)
    if label:
        file.labels = RawLabels(path, values=_load(rest.pop(label)), title=f"'{label}'")
    elif len(file.shape) == 1 and (correct := _first(rest, known_names.CORRECT)):
        file.correct = RawLabels(
            path, values=_load(rest[correct]).reshape(-1), title=f"'{correct}'"
        )
    file.unused = [name for name in rest if name_key(name) not in (*known_names.ALL, *CLASS_NAMES)]
    return file


def labels(path: Path, arrays: Arrays, labels_key: str | None) -> RawLabels:
    """Loads a file of labels, which may hold other arrays too."""
    if len(arrays) == 1:
        label: str | None = next(iter(arrays))
    else:
        label = _chosen(path, arrays, labels_key) if labels_key else _find_labels(path, arrays)
    if not label:
        raise InputError(f"{path} holds {quoted(list(arrays))}: pick one with --labels-key")
    rest = {name: array for name, array in arrays.items() if name != label}
    return RawLabels(path, ids=_ids(rest), values=_load(arrays[label]))


def _load(array: StoredArray | np.ndarray) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    if array.dtype.kind not in "biufUS" and not array.dtype.hasobject:
        raise InputError(f"{array.path} holds values of type {array.dtype}: save them as float32")
    check_size(array.path, max(math.prod(array.shape), array.nbytes // 8))
    values = array.load()
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values


def _chosen(path: Path, arrays: Arrays, wanted: str) -> str:
    name = wanted if wanted in arrays else _first(arrays, [name_key(wanted)])
    name = name or ("arr_" + wanted if "arr_" + wanted in arrays else None)
    if not name:
        hint = suggest(wanted, arrays) if arrays else "it holds only the scores"
        raise InputError(f"{path} has no array '{wanted}': {hint}")
    return name


def _first(arrays: Arrays, wanted: Sequence[str]) -> str | None:
    by_key = {name_key(name): name for name in arrays}
    return next((by_key[name] for name in wanted if name in by_key), None)


def _words(name: str) -> set[str]:
    return set(name_key(name).split("_"))


def _find_scores(path: Path, arrays: Arrays) -> str:
    """Names the array of predictions: one with every class's score first, a usual name next."""
    usual = (*known_names.LOGITS, *known_names.PROBS, "predictions", *SCORES, *PREDICTED)
    full = {n: e for n, e in arrays.items() if len(e.shape) > 1 and e.dtype.kind == "f"}
    single = (*SCORES, *PREDICTED, *CONFIDENCE)
    if name := _first(full, usual) or _first(arrays, single):
        return name
    others = [name for name in arrays if name_key(name) not in known_names.ALL]
    for candidates in (
        [name for name in others if _words(name) & _SCORE_WORDS],
        [name for name in others if name in full],
        [name for name in others if arrays[name].dtype.kind == "f"],
        others if len(arrays) == 1 else [],
    ):
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            break
    held = quoted(list(arrays)) or "no arrays"
    raise InputError(f"{path} holds {held}: name the predictions with --scores-key")


def _find_labels(path: Path, arrays: Arrays, scores: str = "") -> str | None:
    """Finds 'labels', or 'val_labels' beside 'val_logits', or the second of two unnamed arrays."""
    part = _words(scores) - _SCORE_WORDS - _LABEL_WORDS
    likely = [n for n in arrays if _words(n) & _LABEL_WORDS and not _words(n) & _SCORE_WORDS]
    likely = [name for name in likely if name_key(name) not in (*CLASS_NAMES, *PREDICTED)]
    paired = [name for name in likely if _words(name) - _LABEL_WORDS == part]
    if part and len(paired) == 1:
        return paired[0]
    if name := _first(arrays, known_names.LABELS):
        return name
    likely = likely or [name for name in arrays if re.fullmatch(r"arr_\d+", name)]
    if len(likely) > 1:
        raise InputError(f"{path} holds {quoted(likely)}: name the labels with --labels-key")
    return likely[0] if likely else None


def _add_top1(file: RawPredictions, rest: Arrays) -> None:
    """Pairs predicted classes with their confidence, whichever of the two was found first."""
    same = {name: array for name, array in rest.items() if array.shape == file.shape}
    if name_key(file.title) in PREDICTED and (name := _first(same, CONFIDENCE)):
        file.predicted, file.scores, file.title = file.scores, _load(same[name]), name
    elif name := _first(same, PREDICTED):
        file.predicted = _load(same[name])


def _ids(arrays: Arrays) -> np.ndarray | None:
    usable = {n: e for n, e in arrays.items() if len(e.shape) == 1 and e.dtype.kind in "iuUS"}
    name = _first(usable, (*known_names.ID_ARRAYS, *known_names.ROW_NUMBERS))
    if not name or not usable[name].shape[0]:
        return None
    ids = _load(usable[name])
    return None if name_key(name) in known_names.ROW_NUMBERS and counts_up(ids) else ids.astype(str)


def _texts(file: RawPredictions, arrays: Arrays, wanted: Sequence[str]) -> list[str] | None:
    name = _first({n: e for n, e in arrays.items() if len(e.shape) == 1}, wanted)
    if name and arrays[name].dtype.hasobject:
        file.note(f"did not use '{name}', which needs a pickle; save it with .astype(str)")
        return None
    return _load(arrays[name]).astype(str).tolist() or None if name else None
