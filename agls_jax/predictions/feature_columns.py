"""Tells the classes' scores from the features that a table may hold beside its predictions."""

import collections

import numpy as np
from scipy import special

from agls_jax.files.table_layout import name_key, to_number
from agls_jax.predictions import class_indices, known_names
from agls_jax.predictions.columns import Columns


def are_features(columns: Columns, group: list[int]) -> bool:
    """Whether numbers with no telling name disagree with the table's prediction or its score."""
    predicted, own = columns.roles["predicted"], columns.roles["labels"]
    if len(predicted) > 1:
        return True
    classes = columns.samples[predicted[0]] if predicted else columns.samples[own[0]] if own else ()
    if set(map(name_key, classes)) - {""} <= {name_key(columns.header[i]) for i in group}:
        return False
    rows = np.nan_to_num(np.array([[*map(to_number, row)] for row in columns.sample(group)], float))
    if not predicted:
        score = [i for i in columns.named(known_names.SCORES) if (columns.numbers[i] < 0.5).any()]
        binary = len(set(classes) - class_indices.NO_LABEL) == 2
        return binary and any(not _is_top(columns.numbers[i], rows) for i in score)
    others = [i for i in columns.fractional(columns.free) if i not in group]
    if sure := [i for i in others if known_names.says_confidence(columns.header[i])]:
        return not any(_is_top(columns.numbers[i], rows) for i in sure)
    tops = rows.argmax(1).tolist()
    pairs = collections.Counter(zip(tops, classes, strict=False)).most_common(len(set(tops)))
    follow = sum(count for _, count in pairs) >= 0.75 * len(rows)
    return not follow or len(set(classes[: len(rows)])) >= 2 * len(set(tops))


def _is_top(confidence: np.ndarray, rows: np.ndarray) -> bool:
    tops = (rows.max(1), special.softmax(rows, 1).max(1))
    return any(np.allclose(confidence[: len(rows)], top, atol=0.01) for top in tops)
