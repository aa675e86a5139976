"""Reads predictions and labels from named arrays, loading only those that are needed."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from agls_jax.errors import InputError, suggest
from agls_jax.files.numpy_files import StoredArray
from agls_jax.files.table_layout import name_key
from agls_jax.predictions import known_names, leftovers, ranked, slice_columns
from agls_jax.predictions.class_indices import as_names
from agls_jax.predictions.containers import dates_as_text
from agls_jax.predictions.known_names import CLASS_NAMES, CONFIDENCE, PREDICTED, SCORES, quoted
from agls_jax.predictions.raw import (
    Echo,
    RawFile,
    RawLabels,
    RawPredictions,
    Wanted,
    check_size,
    counts_up,
    sample_rows,
)

Array = StoredArray | np.ndarray
Arrays = Mapping[str, Array]

_NAMES = (*CLASS_NAMES, *known_names.MEMBER_NAMES, *known_names.ID_ARRAYS, *known_names.ROW_NUMBERS)
_FROM_PREDICT = {"foreign": np.bool_, "digests": np.uint64}
_LABEL_WORDS = frozenset({"labels", "label", "targets", "target", "y", "true", "truth", "gt"})
_SCORE_WORDS = frozenset((*SCORES, "predictions", "preds", "pred"))


def predictions(path: Path, arrays: Arrays, wanted: Wanted) -> RawPredictions:
    """Loads the arrays that hold predictions, and those that describe them."""
    file = RawPredictions(path)
    if (flaw := arrays.get("agreement_flaw")) is not None and not flaw.shape:
        file.agreement_flaw = str(_load(flaw))
    arrays = {name: array for name, array in arrays.items() if array.shape or len(arrays) == 1}
    free = _read_slices(file, arrays, wanted.by)
    for key, dtype in _FROM_PREDICT.items():
        if key in arrays and arrays[key].dtype == dtype:
            free.pop(key, None)
            file.foreign = _load(arrays[key]) if key == "foreign" else file.foreign
    main = _chosen(path, arrays, wanted.scores) if wanted.scores else _find_scores(path, free)
    rest = {name: array for name, array in free.items() if name != main}
    file.title = "" if list(free) == ["arr_0"] else main
    file.scores = _load(arrays[main])
    others = {name: array for name, array in arrays.items() if name != main}
    if classes := _classes_beside(file, rest):
        listed = _load(rest.pop(classes))
        del others[classes]
        if listed.ndim == 2:
            ranked.unrank(file, listed, file.scores)
        else:
            file.predicted = listed
    elif len(file.shape) == 1 or arrays[main].dtype.kind != "f":
        _add_top1(file, rest)
    elif not wanted.scores:
        _add_final(file, rest)
    file.ids = _ids(others)
    if "agreement" in rest and file.ids is None:
        file.rows = rest["agreement"].shape[0]
    file.class_names = _texts(file, rest, CLASS_NAMES)
    file.member_names = _texts(file, rest, known_names.MEMBER_NAMES)
    label = (
        _chosen(path, others, wanted.labels) if wanted.labels else _find_labels(path, rest, main)
    )
    if label:
        file.labels = RawLabels(path, values=_load(arrays[label]), title=f"'{label}'")
        rest.pop(label, None)
    elif len(file.shape) == 1 and (correct := _first(rest, known_names.CORRECT)):
        values = _load(rest.pop(correct)).reshape(-1)
        file.correct = RawLabels(path, values=values, title=f"'{correct}'")
    unused = [name for name in rest if name_key(name) not in (*_NAMES, *known_names.OTHER)]
    samples = _samples(rest, _examples(file))
    leftovers.review(file, unused, samples, lambda name: _load(rest[name]).reshape(-1), wanted)
    same = {
        n: x for n, x in rest.items() if x.shape[-2:] == file.shape[-2:] and x.dtype.kind == "f"
    }
    by_class = known_names.kind_of(main) == "logits" and len(file.shape) > 1 and file.scores.size
    if by_class and not wanted.scores and (name := _first(same, known_names.PROBS)):
        probs = _load(same[name]).reshape(-1, *file.shape[-2:]).mean(0)
        file.echoes.append(Echo("probs", name, probs.max(-1)))
    return file


def labels(path: Path, arrays: Arrays, wanted: Wanted) -> RawLabels:
    """Loads a file of labels, which may hold other arrays too."""
    file = RawLabels(path, values=np.empty(0))
    free = _read_slices(file, arrays, wanted.by)
    if len(free) == 1:
        label: str | None = next(iter(free))
    else:
        label = _chosen(path, arrays, wanted.labels) if wanted.labels else _find_labels(path, free)
    if not label:
        raise InputError(f"{path} holds {quoted(list(arrays))}: pick one with --labels-key")
    file.values = _load(arrays[label])
    file.ids = _ids({name: array for name, array in arrays.items() if name != label})
    rest = {name: array for name, array in free.items() if name != label}
    file.sliceable = slice_columns.offered(_samples(rest, max(file.values.shape, default=0)))
    return file


def _read_slices(file: RawFile, arrays: Arrays, by: Sequence[str]) -> dict[str, Array]:
    """Loads the arrays of `by`, and returns the arrays that may have another role."""
    file.held = [] if list(arrays) == ["arr_0"] else list(arrays)
    found = {name: file.held[i] for name, i in slice_columns.find(file.held, by).items()}
    for name, held in found.items():
        values = _load(arrays[held])
        file.slices[name] = slice_columns.typed(
            values[:, 0] if values.shape[1:] == (1,) else values
        )
    apart = {held for held in found.values() if name_key(held) not in known_names.KEEP_ROLE}
    return {name: array for name, array in arrays.items() if name not in apart}


def _examples(file: RawPredictions) -> int:
    """The number of examples: the longest axis, other than that of the scores' classes."""
    assert file.scores is not None
    by_class = file.scores.dtype.kind == "f" and file.scores.ndim > 1
    return max(file.shape[:-1] if by_class else file.shape, default=0)


def _samples(arrays: Arrays, examples: int) -> dict[str, np.ndarray]:
    """Returns some values of each array that has one for every example and is no list of names."""
    return {
        name: _load(array).reshape(-1)[sample_rows(examples)]
        for name, array in arrays.items()
        if array.shape in ((examples,), (examples, 1)) and examples
        if array.dtype.kind in "biufUS" and name_key(name) not in _NAMES
    }


def _classes_beside(file: RawPredictions, rest: Arrays) -> str | None:
    """Names the array that says which class each score is for, as top-k output has."""
    assert file.scores is not None
    if file.scores.dtype.kind != "f" or not file.scores.size:
        return None
    has_ids = _first(rest, known_names.ID_ARRAYS) is not None
    for name, array in rest.items():
        if array.shape != file.shape or array.dtype.kind not in "iuUS":
            continue
        if len(file.shape) == 2 and ranked.lists_classes(name, _load(array)[:100]):
            return name
        lone = len(file.shape) == 1 and not _first(rest, PREDICTED)
        if lone and ranked.index_is_class(name, _load(array), has_ids):
            return name
    return None


def _add_final(file: RawPredictions, rest: dict[str, Array]) -> None:
    """Keeps the ensemble's own answer beside its members' logits, as a run and `predict` save."""
    if file.title != "logits" or len(file.shape) != 3:
        return
    for name, shape in (("probabilities", file.shape[1:]), ("confidence", file.shape[1:2])):
        if name in rest and rest[name].shape == shape and rest[name].dtype.kind == "f":
            values = _load(rest.pop(name)).astype(np.float64)
            if not (values.size and values.min() >= 0 and values.max() <= 1 + 1e-6):
                raise InputError(
                    f"{file.path} has values in '{name}' that are not between 0 and 1: correct "
                    "them, or pass --scores-key=logits to audit the logits alone"
                )
            setattr(file, "final_probs" if len(shape) == 2 else "final_confidence", values)
    if file.final_probs is not None and "abstain" in rest:
        rest.pop("predicted", None)


def _load(array: Array) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    if array.dtype.kind not in "biufUSM" and not array.dtype.hasobject:
        raise InputError(f"{array.path} holds values of type {array.dtype}: save them as float32")
    check_size(array.path, max(math.prod(array.shape), array.nbytes // 8))
    values = array.load()
    if values.dtype.kind == "M":
        return dates_as_text(values)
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


def _add_top1(file: RawPredictions, rest: dict[str, Array]) -> None:
    """Pairs predicted classes with their confidence, whichever of the two was found first."""
    same = {name: array for name, array in rest.items() if array.shape == file.shape}
    likely = [n for n, x in same.items() if x.dtype.kind == "f" and known_names.says_confidence(n)]
    name = _first(same, CONFIDENCE) or (likely[0] if len(likely) == 1 else None)
    if name_key(file.title) in PREDICTED and name:
        file.predicted, file.scores, file.title = file.scores, _load(rest.pop(name)), name
    elif name := _first(same, PREDICTED):
        file.predicted = _load(rest.pop(name))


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
    return as_names(_load(arrays[name])) or None if name else None
