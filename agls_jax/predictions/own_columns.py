"""What only `agls predict` writes: rows for unreadable files, and which rows are foreign."""

import numpy as np

from agls_jax.predictions import outcomes
from agls_jax.predictions.columns import Columns
from agls_jax.predictions.known_names import quoted
from agls_jax.predictions.raw import RawPredictions, is_text
from agls_jax.wording import count


def take_foreign(columns: Columns) -> np.ndarray | None:
    """Reads the column 'foreign' of `agls predict`. In another tool's table, it may be a class."""
    if "abstain" not in columns.keys or "foreign" not in columns.keys:
        return None
    if columns.has_fractions(column := columns.keys.index("foreign")):
        return None
    columns.free = [i for i in columns.free if i != column]
    return outcomes.as_numbers(columns.text(column)) == 1


def drop_unreadable(columns: Columns, file: RawPredictions) -> None:
    """Leaves out the rows that have a path, and neither a class nor a confidence."""
    said, scores, ids = file.predicted, file.scores, file.ids
    if "abstain" not in columns.keys or said is None or scores is None or ids is None:
        return
    if not is_text(said) or is_text(scores) or file.labels or file.correct:
        return
    kept = (said != "") | ~np.isnan(scores)
    if kept.all() or not kept.any():
        return
    file.note(
        f"left out {count(int((~kept).sum()), 'file')} that could not be read, with no "
        f"prediction ({quoted(ids[~kept].tolist(), 3)})"
    )
    file.predicted, file.scores, file.ids = said[kept], scores[kept], ids[kept]
    file.lines = file.lines and np.array(file.lines)[kept].tolist()
    file.foreign = None if file.foreign is None else file.foreign[kept]
    file.slices = {name: values[kept] for name, values in file.slices.items()}
    file.echoes = [echo._replace(values=echo.values[kept]) for echo in file.echoes]
