"""Tells the classes' scores from the features that a table may hold beside its predictions."""

import collections

import numpy as np
from scipy import special

from agls_jax.files.table_layout import name_key
from agls_jax.predictions import known_names
from agls_jax.predictions.columns import Columns
from agls_jax.predictions.known_names import SCORES


def could_be_scores(columns: Columns, group: list[int]) -> bool:
    """Whether numbers with no telling name are the classes' scores, rather than features."""
    predicted = columns.roles["predicted"]
    if len(group) < 2 and not (group and columns.is_list(group[0])):
        return True
    if len(predicted) != 1:
        return not predicted and not has_binary_score(columns, group)
    rows = columns.sample_numbers(group)
    classes = columns.samples[predicted[0]][: len(rows)]
    if set(map(name_key, classes)) <= {name_key(columns.header[i]) for i in group}:
        return True
    tops = rows.argmax(1).tolist()
    pairs = collections.Counter(zip(tops, classes, strict=True)).most_common(len(set(tops)))
    follows = sum(count for _, count in pairs) >= 0.75 * len(rows)
    if len(rows) < 10:  # In so few rows any numbers can seem to give the prediction.
        others = (i for i in columns.free if known_names.says_confidence(columns.header[i]))
        follows &= all(_is_top_probability(columns, i, rows) for i in others)
    return follows and len(set(classes)) < 2 * len(set(tops))


def has_binary_score(columns: Columns, others: list[int]) -> bool:
    """Whether labels of two classes have a column named as class 1's score beside them."""
    labels, score = columns.roles["labels"], columns.named(SCORES)
    if len(labels) != 1 or not score or not (columns.numbers[score[0]] < 0.5).any():
        return False
    classes = set(columns.samples[labels[0]]) - {""}
    if len(classes) != 2 or classes <= set(columns.header):
        return False
    return not _is_top_probability(columns, score[0], columns.sample_numbers(others))


def _is_top_probability(columns: Columns, column: int, rows: np.ndarray) -> bool:
    own = columns.numbers[column][: len(rows)]
    return any(np.allclose(own, x.max(1), atol=0.01) for x in (rows, special.softmax(rows, 1)))
