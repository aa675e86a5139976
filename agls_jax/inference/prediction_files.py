"""The files that `agls predict` writes: a table for people, or arrays for an audit."""

from pathlib import Path

import numpy as np

from agls_jax.datasets.unlabeled_images import UnlabeledImages
from agls_jax.files.writing import write_csv, write_npz
from agls_jax.inference.prediction import Prediction

_COLUMNS = ("path", "class", "confidence", "agreement", "abstain", "foreign")


def write_table(
    out: Path, answers: Prediction, inputs: UnlabeledImages, names: tuple[str, ...], sort: bool
) -> None:
    """Writes a row for each example. An unreadable file's has no class, and abstains."""
    assert inputs.split.paths is not None
    columns = (
        inputs.split.paths,
        (names[label] for label in answers.labels),
        answers.confidence.round(6),
        (None if np.isnan(share) else share for share in answers.agreement.round(6)),
        answers.abstain,
        [None] * len(inputs.split) if answers.foreign is None else answers.foreign,
    )
    rows = list(zip(*columns, strict=True))
    unreadable = [(each.path, None, None, None, True, None) for each in inputs.unreadable]
    if sort:
        write_csv(out, _COLUMNS, [*unreadable, *(rows[i] for i in _least_sure_first(answers))])
    else:
        write_csv(out, _COLUMNS, [*rows, *unreadable])


def _least_sure_first(answers: Prediction) -> np.ndarray:
    """The most foreign first, then the other abstentions and the rest, each by confidence."""
    keys = [answers.confidence, ~answers.abstain]
    if answers.foreign is not None and answers.familiarity is not None:
        keys.append(np.where(answers.foreign, answers.familiarity, np.inf))
    return np.lexsort(keys)


def write_arrays(
    out: Path, answers: Prediction, inputs: UnlabeledImages, names: tuple[str, ...]
) -> None:
    """Writes an .npz for an audit: `labels` are the true classes, and `predicted` the model's."""
    assert inputs.split.paths is not None
    arrays = vars(answers) | {"predicted": answers.labels, "labels": inputs.split.labels}
    arrays |= {"agreement_flaw": answers.agreement_flaw or None, "familiarity": None}
    present = {name: array for name, array in arrays.items() if array is not None}
    write_npz(out, **present, paths=inputs.split.paths.astype(str), class_names=np.array(names))
