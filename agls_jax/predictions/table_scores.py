"""Reads the scores and the predicted classes from the columns that a layout found."""

import numpy as np

from agls_jax.errors import InputError
from agls_jax.predictions import class_indices, known_names, ranked
from agls_jax.predictions.columns import Columns
from agls_jax.predictions.known_names import quoted
from agls_jax.predictions.raw import RawPredictions, is_text


def read_scores(columns: Columns, file: RawPredictions) -> None:
    """Sets `file.scores`, to the predicted classes if there are no scores (see `shapes`)."""
    predicted, scores = columns.roles["predicted"], columns.roles["scores"]
    if columns.roles["names"] and class_indices.has_words(columns.label_sample()):
        predicted = columns.roles["names"]
    if not (group := scores or predicted):
        held = quoted(columns.titles(range(columns.table.width)))
        raise InputError(
            f"{file.path} has the columns {held}: name the predictions with --scores-key"
        )
    if predicted in columns.lists:
        _read_ranked(columns, file, predicted, scores)
        file.title = columns.header[group[0]]
        return
    if len(predicted) > 1 and not scores:
        file.kind, file.scores = "classes", columns.values(predicted)
    elif len(group) > 1:
        group, file.class_names = columns.in_class_order(group)
        file.scores = columns.scores(group)
    elif columns.is_numeric(group[0]) and (
        scores or columns.has_fractions(group[0]) or not columns.has_words(group[0])
    ):
        file.scores = columns.scores(group)[:, 0]
    elif columns.is_list(group[0]):
        named = columns.words(group[0]) & known_names.SCORE_WORDS
        values = read_numbers(columns, group) if named else columns.values(group)
        file.scores = values.swapaxes(0, 1) if values.ndim == 3 else values
        file.rows = len(columns.table)
    else:
        file.scores = columns.values(group)
    if scores and predicted:
        _add_predicted(columns, file, predicted)
    if columns.table.header:
        file.columns = [columns.header[i] for i in group]
        file.title = file.columns[0]


def _read_ranked(
    columns: Columns, file: RawPredictions, predicted: list[int], scores: list[int]
) -> None:
    classes = columns.values(predicted)
    if not scores:
        file.kind, file.scores = "classes", classes[:, 0]
        file.note(f"kept the first of each row's {classes.shape[1]} classes")
    elif (values := read_numbers(columns, scores)).shape == classes.shape and classes.ndim == 2:
        ranked.unrank(file, classes, values)
    else:
        raise InputError(
            f"{file.path} lists {classes.shape[1]} classes a row in "
            f"{quoted(columns.titles(predicted))}, but not as many scores in "
            f"{quoted(columns.titles(scores))}: save one score for each"
        )


def _add_predicted(columns: Columns, file: RawPredictions, predicted: list[int]) -> None:
    """Pairs a lone score with the predicted class. Beside all the scores, it is only checked."""
    titles, scores = columns.titles(predicted), columns.roles["scores"]
    if len(predicted) == 1 == len(file.shape):
        file.predicted = columns.values(predicted)
        file.note(f"the predicted class is {quoted(titles)}")
    elif (
        len(predicted) > 1
        and len(scores) in (1, len(predicted))
        and not (columns.is_list(scores[0]) or columns.sum_to_one(scores))
    ):
        raise InputError(
            f"{file.path} has the predictions of several models ({quoted(titles)}): pick one with "
            f"--scores-key='{titles[0]},{columns.header[scores[0]]}', or save one file a member"
        )
    else:
        columns.free = sorted(columns.free + predicted)


def read_numbers(columns: Columns, group: list[int]) -> np.ndarray:
    """Reads `[examples, items]` from several columns, or from one of lists."""
    if not columns.is_list(group[0]):
        return columns.table.numbers(group)
    values = columns.values(group)
    try:
        return values.astype(np.float64) if is_text(values) else values
    except ValueError:
        raise InputError(
            f"{columns.table.path} has lists of text in {columns.table.title(group[0])}, in place "
            "of scores: name the predictions with --scores-key"
        ) from None
