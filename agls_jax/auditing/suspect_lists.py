"""`suspects.csv`, which a run on folds and an audit both write."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agls_jax.files.writing import write_csv
from agls_jax.posthoc.suspects import Suspects

NAME = "suspects.csv"
_COLUMNS = ("path", "label", "suggested", "score", "flagged")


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
    """All arrays are of labelled examples. One whose score is NaN could not be judged."""

    def row(i: int) -> list[object]:
        judged = [class_names[suspects.suggested[i]], round(float(suspects.score[i]), 6)]
        verdict = [None, None] if np.isnan(suspects.score[i]) else judged
        return [str(ids[i]), class_names[labels[i]], *verdict, suspects.flagged[i]]

    write_csv(path, _COLUMNS, map(row, ranking(suspects)))
