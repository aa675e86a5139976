"""Finds the scores, the labels and the rest among the named arrays of a binary file."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agls_jax.errors import InputError, suggest
from agls_jax.files.table_layout import key
from agls_jax.predictions import names
from agls_jax.predictions.archives import Entry
from agls_jax.predictions.saved import Labels, Saved, counts_up

Entries = dict[str, Entry]

_LABEL_WORDS = frozenset({"labels", "label", "targets", "target", "y", "true", "truth", "gt"})
_SCORE_WORDS = frozenset((*names.SCORES, "predictions", "preds", "pred"))


def predictions_of(
    path: Path, entries: Entries, scores_key: str | None, labels_key: str | None
) -> Saved:
    """Loads the arrays that hold predictions, and those that describe them."""
    entries = {name: entry for name, entry in entries.items() if entry.shape or len(entries) == 1}
    main = _chosen(path, entries, scores_key) if scores_key else _find_scores(path, entries)
    rest = {name: entry for name, entry in entries.items() if name != main}
    saved = Saved(path, title="" if list(entries) == ["arr_0"] else main)
    saved.scores = entries[main].load()
    if len(saved.shape) == 1 or entries[main].dtype.kind != "f":
        _add_top1(saved, rest)
    saved.ids = _ids(rest)
    if (agreement := rest.get("agreement")) and saved.ids is None:
        saved.rows = agreement.shape[0]
    saved.class_names = _texts(saved, rest, names.CLASS_NAMES)
    saved.member_names = _texts(saved, rest, names.MEMBER_NAMES)
    label = _chosen(path, rest, labels_key) if labels_key else _find_labels(path, rest, main)
    if label:
        saved.labels = Labels(path, values=rest.pop(label).load(), title=f"'{label}'")
    elif len(saved.shape) == 1 and (correct := _first(rest, names.CORRECT)):
        saved.correct = Labels(path, values=rest[correct].load().reshape(-1), title=f"'{correct}'")
    saved.unused = [name for name in rest if key(name) not in (*names.ALL, *names.CLASS_NAMES)]
    return saved


def labels_of(path: Path, entries: Entries, labels_key: str | None) -> Labels:
    """Loads a file of labels, which may hold other arrays too."""
    if len(entries) == 1:
        label: str | None = next(iter(entries))
    else:
        label = _chosen(path, entries, labels_key) if labels_key else _find_labels(path, entries)
    if not label:
        raise InputError(f"{path} holds {names.listing(list(entries))}: pick one with --labels-key")
    rest = {name: entry for name, entry in entries.items() if name != label}
    return Labels(path, ids=_ids(rest), values=entries[label].load())


def _chosen(path: Path, entries: Entries, wanted: str) -> str:
    name = wanted if wanted in entries else _first(entries, [key(wanted)])
    name = name or ("arr_" + wanted if "arr_" + wanted in entries else None)
    if not name:
        hint = suggest(wanted, entries) if entries else "it holds only the scores"
        raise InputError(f"{path} has no array '{wanted}': {hint}")
    return name


def _first(entries: Entries, wanted: Sequence[str]) -> str | None:
    by_key = {key(name): name for name in entries}
    return next((by_key[name] for name in wanted if name in by_key), None)


def _words(name: str) -> set[str]:
    return set(key(name).split("_"))


def _find_scores(path: Path, entries: Entries) -> str:
    """Prefers a score for every class to less, and a usual name to an unusual one."""
    usual = (*names.LOGITS, *names.PROBS, "predictions", *names.SCORES, *names.PREDICTED)
    full = {n: e for n, e in entries.items() if len(e.shape) > 1 and e.dtype.kind == "f"}
    single = (*names.SCORES, *names.PREDICTED, *names.CONFIDENCE)
    if name := _first(full, usual) or _first(entries, single):
        return name
    others = [name for name in entries if key(name) not in names.ALL]
    for candidates in (
        [name for name in others if _words(name) & _SCORE_WORDS],
        [name for name in others if name in full],
        [name for name in others if entries[name].dtype.kind == "f"],
        others if len(entries) == 1 else [],
    ):
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            break
    held = names.listing(list(entries)) or "no arrays"
    raise InputError(f"{path} holds {held}: name the predictions with --scores-key")


def _find_labels(path: Path, entries: Entries, scores: str = "") -> str | None:
    """Finds 'labels', or 'val_labels' beside 'val_logits', or the second of two unnamed arrays."""
    part = _words(scores) - _SCORE_WORDS - _LABEL_WORDS
    likely = [n for n in entries if _words(n) & _LABEL_WORDS and not _words(n) & _SCORE_WORDS]
    likely = [name for name in likely if key(name) not in (*names.CLASS_NAMES, *names.PREDICTED)]
    paired = [name for name in likely if _words(name) - _LABEL_WORDS == part]
    if part and len(paired) == 1:
        return paired[0]
    if name := _first(entries, names.LABELS):
        return name
    likely = likely or [name for name in entries if re.fullmatch(r"arr_\d+", name)]
    if len(likely) > 1:
        raise InputError(f"{path} holds {names.listing(likely)}: name the labels with --labels-key")
    return likely[0] if likely else None


def _add_top1(saved: Saved, rest: Entries) -> None:
    """Pairs predicted classes with their confidence, whichever of the two was found first."""
    same = {name: entry for name, entry in rest.items() if entry.shape == saved.shape}
    if key(saved.title) in names.PREDICTED and (name := _first(same, names.CONFIDENCE)):
        saved.predicted, saved.scores, saved.title = saved.scores, same[name].load(), name
    elif name := _first(same, names.PREDICTED):
        saved.predicted = same[name].load()


def _ids(entries: Entries) -> np.ndarray | None:
    usable = {n: e for n, e in entries.items() if len(e.shape) == 1 and e.dtype.kind in "iuUS"}
    name = _first(usable, (*names.ID_ARRAYS, *names.ROW_NUMBERS))
    if not name or not usable[name].shape[0]:
        return None
    ids = usable[name].load()
    return None if key(name) in names.ROW_NUMBERS and counts_up(ids) else ids.astype(str)


def _texts(saved: Saved, entries: Entries, wanted: Sequence[str]) -> list[str] | None:
    name = _first({n: e for n, e in entries.items() if len(e.shape) == 1}, wanted)
    if name and entries[name].dtype.hasobject:
        saved.note(f"did not use '{name}', which needs a pickle; save it with .astype(str)")
        return None
    return entries[name].load().astype(str).tolist() or None if name else None
