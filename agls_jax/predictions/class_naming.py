"""Finds what the classes are called: from the user, or from the labels and predicted classes."""

from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
from scipy import special

from agls_jax.errors import InputError
from agls_jax.files.table_layout import is_missing
from agls_jax.predictions import class_indices, known_names
from agls_jax.predictions.class_indices import NO_LABEL, has_words
from agls_jax.predictions.known_names import quoted
from agls_jax.predictions.raw import RawLabels, RawPredictions
from agls_jax.predictions.row_ids import label_rows

_MOST_MATCHED = 5_000  # Classes; matching them takes cubic time.


def state(file: RawPredictions, stated: Sequence[object]) -> None:
    """Gives a file the names that the user stated, unless it has the same ones in its own order."""
    names = class_indices.as_names(stated)
    if len(set(names)) < max(2, len(names)) or isinstance(stated, str):
        raise InputError(
            f"--class-names must list two or more different names, not {quoted(names)}"
        )
    own = file.class_names or []
    if set(own) == set(names) and file.has_class_order:
        return
    if set(own) == set(names):
        reorder(file, names)
    elif file.scores is not None and (set(own) & set(names) or not file.has_class_order):
        raise InputError(
            f"{file.path} has the classes {quoted(own)}, but --class-names has {quoted(names)}: "
            "make them the same, or leave it out"
        )
    file.class_names, file.has_class_order = names, True


def reorder(file: RawPredictions, names: list[str]) -> None:
    """Puts a file's scores in the order of `names`, which are its own in another order."""
    assert file.scores is not None and file.class_names
    position = {name: i for i, name in enumerate(file.class_names)}
    order = [position[name] for name in names]
    file.scores = file.scores[..., order]
    if file.final_probs is not None:
        file.final_probs = file.final_probs[:, order]


def from_values(files: list[RawPredictions]) -> list[str] | None:
    """Returns the classes' names if only labels or predicted classes give them."""
    labels = [file.labels.values for file in files if file.labels]
    labels = [
        each for each in labels if has_words(each) or class_indices.distinct([each]) - NO_LABEL
    ]
    if all(file.scores is None for file in files):
        return _without_scores(files, labels)
    in_words = all(map(has_words, labels))
    found = sorted(class_indices.distinct(labels) - NO_LABEL) if in_words else None
    title = known_names.split(files[0].title)  # One column such as 'prob_spam' names class 1.
    if found and len(found) == 2 == files[0].shape[-1] and title and title[1] in found:
        return sorted(found, key=lambda name: name == title[1])
    first = next((file for file in files if file.labels and file.scores is not None), None)
    return _usual_order(first, first.labels, found) if first and first.labels and found else None


def _without_scores(files: list[RawPredictions], labels: list[np.ndarray]) -> list[str] | None:
    """Class names from predicted classes and labels. NA or -1 is a class if it is in both."""
    predicted = [file.predicted for file in files if file.predicted is not None]
    said, true = class_indices.distinct(predicted), class_indices.distinct(labels)
    in_words = all(map(has_words, predicted + labels))
    answered = in_words and all(file.confidence is not None for file in files)
    marks = (said if answered else said & true) & (NO_LABEL - {""} if in_words else {"-1"})
    names = (said | true) - (NO_LABEL - marks)
    numbers = {name: class_indices.to_class_number(name) for name in names}
    if not in_words and (not marks or None in numbers.values()):
        return None
    if marks:
        files[0].note(f"{quoted(sorted(marks))} is predicted too, so it is read as a class")
    if odd := sorted(name for name in names - said if is_missing(name)):
        files[0].warn(
            f"the label {quoted(odd)} is never predicted, and counts as a class: if it means no "
            "label, leave those cells empty"
        )
    loose = {normalize("NFKC", name).casefold().rstrip("."): name for name in sorted(names)}
    twice = sorted(name for name in names - set(loose.values()) if len(name) > 1)
    if twice and said != true:  # Single letters, as 'a' and 'A', may well be two classes.
        files[0].warn(f"{quoted(twice)} is also spelt another way, which counts as another class")
    if in_words:
        return sorted(names)
    return class_indices.as_names(np.unique(np.array([*numbers.values()], float)))


def _usual_order(file: RawPredictions, labels: RawLabels, found: list[str]) -> list[str] | None:
    """Names unnamed scores by the labels' categories, or else sorted as scikit-learn has them.

    The labels may refute that order, but never choose another.
    """
    from scipy.optimize import linear_sum_assignment

    assert file.scores is not None
    count, declared = file.shape[-1], labels.categories or []
    names = declared if len(declared) == count else found
    if len(names) != count or count > _MOST_MATCHED:
        return None
    encoded = class_indices.encode(labels, labels.values, names, count)
    probs = special.softmax(file.scores[0], -1) if file.kind == "logits" else file.scores[0]
    sums = np.zeros((count + 1, count))  # The last row takes examples without a label.
    np.add.at(sums, np.append(encoded, -1)[label_rows(labels, file)], probs)
    # Unlike accuracy, mean probabilities tell apart even classes that are never predicted.
    means = sums[:count] / np.maximum(sums[:count].sum(1, keepdims=True), 1e-9)
    if means[linear_sum_assignment(means, maximize=True)].sum() > means.trace() + 1e-9:
        return None
    file.note(
        f"took the scores to be in the order {quoted(names)}, which fits the labels; "
        "--class-names states another"
    )
    return names
