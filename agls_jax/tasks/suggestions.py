"""Picks the examples of a pile that a person should label, to learn from or to check."""

import contextlib
import functools
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agls_jax.auditing import check_lists
from agls_jax.datasets import label_tables, vectors
from agls_jax.datasets.dataset import Split, first_of_each
from agls_jax.datasets.path_index import PathIndex
from agls_jax.errors import InputError
from agls_jax.files.label_lists import NO_CLASS
from agls_jax.inference.model import Model, features_of
from agls_jax.inference.prediction import Prediction
from agls_jax.posthoc.suggestions import closest_calls, suggest_labels
from agls_jax.runs.folder import RunFolder
from agls_jax.runs.model_files import StoredModel


class Suggestions(NamedTuple):
    """The pile's `rows`, a list's `columns` for them, and what the user should know."""

    rows: np.ndarray
    columns: dict[str, Any]
    notes: Sequence[str] = ()


def first(pile: Split, count: int) -> Suggestions:
    """With no model yet: typical examples from all over a pile of vectors."""
    rows = np.flatnonzero(first_of_each(pile.digests()))
    if len(rows) > count:
        mean, std, _ = vectors.statistics([pile])
        rows = rows[suggest_labels((pile.inputs(rows) - mean) / std, count)]
    return Suggestions(rows, {})


def to_learn(
    pile: Split, model: Model, answers: Prediction, done: np.ndarray, count: int
) -> Suggestions:
    """Varied ones among the closest calls. `done` is whether each has been labelled."""
    foreign = ~done & (False if answers.foreign is None else answers.foreign)
    rows = np.flatnonzero(first_of_each(pile.digests()) & ~done & ~foreign)
    kinds = {"labelled already": done.sum(), "foreign": foreign.sum()}
    passed = " and ".join(f"{size:,} that are {kind}" for kind, size in kinds.items() if size)
    if not len(rows):
        raise InputError(f"there is nothing to label: the input has only {passed}")
    rows = rows[closest_calls(answers.probabilities[rows], count)]
    rows = rows[suggest_labels(features_of(model, pile.take(rows)), count)]
    notes = [f"Passed over {passed}."] if passed else []
    if foreign.any():
        notes.append(
            "Foreign ones may be of a class that you lack. To label some, add a column 'label' to "
            "the file of 'agls predict --sort', and give that to data.labels too."
        )
    return Suggestions(rows, _answers(answers, rows, model.class_names), notes)


def to_check(pile: Split, answers: Prediction, names: Sequence[str], count: int) -> Suggestions:
    """A weighted sample of the whole pile."""
    # Another model draws afresh, since it may have learnt from this sample.
    seed = zlib.crc32(answers.confidence.round(2).tobytes())
    rows, design = check_lists.draw(
        answers.confidence, answers.foreign, pile.digests(), count, seed
    )
    return Suggestions(rows, _answers(answers, rows, names) | design)


def _answers(answers: Prediction, rows: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    suggested = [names[label] for label in answers.labels[rows]]
    return {"suggested": suggested, "confidence": answers.confidence[rows].round(6)}


def labelled(folder: RunFolder, stored: StoredModel, pile: Split) -> np.ndarray:
    """Whether the run has a label for each example, be it that it belongs to no class."""
    known = [] if stored.train_digests is None else [stored.train_digests]
    for name in ("test", "calibration"):
        if "digests" in (arrays := folder.read_predictions(name) or {}):
            known.append(arrays["digests"])
    digests = pile.digests()
    return np.isin(digests, np.concatenate([*known, digests[_of_no_class(folder, pile)]]))


def _of_no_class(folder: RunFolder, pile: Split) -> list[int]:
    """The rows that the run's lists have set aside, as far as those can still be found."""
    rows, index = [], functools.cache(lambda: PathIndex([np.asarray(pile.paths).tolist()]))
    with contextlib.suppress(InputError):
        for table in map(label_tables.read, folder.read_record().config["data"].get("labels", ())):
            for entry in (each for each in table.entries if each.label.lower() == NO_CLASS):
                with contextlib.suppress(InputError):
                    rows += index().find(entry, table.path.parent)
    return rows
