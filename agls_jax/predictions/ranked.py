"""Predictions that list each example's best classes beside their scores, as top-k output does."""

import numpy as np

from agls_jax.files.table_layout import name_key
from agls_jax.predictions import class_indices, known_names
from agls_jax.predictions.raw import RawPredictions, is_text, is_whole

_MANY_ROWS = 10


def lists_classes(name: str, rows: np.ndarray) -> bool:
    """Whether these `[examples, k]` values are k classes each, rather than scores or one-hot."""
    words, rows = known_names.words(name), class_indices.as_numbers(rows)
    if rows.shape[1] < 2 or words & known_names.TRUTH_WORDS:
        return False
    if not is_text(rows) and (not is_whole(rows) or rows.min() < -1):
        return False
    ordered = np.sort(rows)
    if (ordered[:, 1:] == ordered[:, :-1]).any():
        return False
    one_hot = not is_text(rows) and rows.max() == 1 and rows.shape[1] == 2
    return bool(words & (known_names.RANK_WORDS if one_hot else known_names.CLASS_WORDS))


def index_is_class(name: str, values: np.ndarray, follows_id: bool) -> bool:
    """Whether an 'index' beside a lone score is the predicted class, rather than a row number."""
    if name_key(name) not in known_names.ROW_NUMBERS or name_key(name).startswith(("row", "unn")):
        return False
    values = class_indices.as_numbers(values)
    if is_text(values) or not is_whole(values) or np.isinf(values).any():
        return False
    distinct, steps = len(np.unique(values)), np.diff(values)
    if len(values) > 3 and np.mean(steps == 1) > 0.9:
        return False
    if follows_id:  # Among 100 predictions some class comes twice, even of 1,000 classes.
        return distinct < len(values) or len(values) < 100
    return 4 * distinct <= 3 * len(values)


def unrank(file: RawPredictions, listed: np.ndarray, scores: np.ndarray) -> None:
    """Leaves a score for every class if each row lists them all, and else each row's best class."""
    classes = class_indices.as_numbers(listed)
    order = classes.argsort(1)
    ordered = np.take_along_axis(classes, order, 1)
    if (ordered == ordered[0]).all() and _are_all_classes(scores, ordered[0]):
        file.scores = np.take_along_axis(scores, order, 1)
        _name_columns(file, class_indices.as_names(ordered[0]), is_text(classes))
        file.note("each row lists every class, and the scores were put in the classes' order")
    else:
        best = np.arange(len(scores)), scores.argmax(1)
        file.kind, file.scores, file.predicted = "top1", scores[best], listed[best]
        file.note(f"kept the best of each row's {scores.shape[1]} classes")


def _are_all_classes(scores: np.ndarray, classes: np.ndarray) -> bool:
    many = len(scores) >= _MANY_ROWS
    if scores.min() >= 0 and scores.max() <= 1:
        return np.allclose(scores.sum(1), 1, atol=0.02 if many else 1e-3)
    return many or (not is_text(classes) and classes.max() < len(classes))


def _name_columns(file: RawPredictions, names: list[str], are_words: bool) -> None:
    assert file.scores is not None
    numbers = known_names.numbers_of(names)
    if are_words and numbers and sorted(numbers) == list(range(len(names))):  # LABEL_0, LABEL_1.
        order = np.argsort(numbers)
        file.scores, file.class_names = file.scores[..., order], [names[i] for i in order]
    elif numbers != list(range(len(names))):
        file.class_names, file.has_class_order = names, not are_words
