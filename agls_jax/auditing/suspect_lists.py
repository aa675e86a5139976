"""`suspects.csv`, which a run on folds and an audit both write."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agls_jax.files.label_lists import SUSPECT_COLUMNS
from agls_jax.files.writing import write_csv
from agls_jax.metrics.outputs import blocks
from agls_jax.posthoc.suspects import Suspects

NAME = "suspects.csv"


def ranking(suspects: Suspects) -> np.ndarray:
    """Rows with the likeliest wrong first. Those with no score come last."""
    return np.argsort(-suspects.score, kind="stable")


def write(
    path: Path,
    ids: Sequence[str] | np.ndarray,
    labels: np.ndarray,
    suspects: Suspects,
    class_names: Sequence[str],
) -> None:
    """Writes the list, from arrays `[labelled examples]`. A score of NaN is left blank."""
    order, names = ranking(suspects), np.array([*class_names, None], object)
    score = suspects.score[order].astype(float).round(6)
    columns = (
        np.asarray(ids, str)[order],
        names[labels[order]],
        names[np.where(np.isnan(score), -1, suspects.suggested[order])],
        np.where(np.isnan(score), np.array(None), score),
        suspects.flagged[order],
    )
    rows = (
        row
        for part in blocks(len(order), len(columns))
        for row in zip(*(column[part].tolist() for column in columns), strict=True)
    )
    write_csv(path, SUSPECT_COLUMNS, rows)
