"""Turns labels and predicted classes, however they are written, into indices from 0."""

import collections
import re
from collections.abc import Iterable

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files.label_lists import NO_CLASS
from agls_jax.files.table_layout import name_key, to_number
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.predictions.known_names import quoted
from agls_jax.predictions.raw import MAX_CLASSES, RawFile, RawLabels, is_text, map_values

NO_LABEL = frozenset(("", "NA", "N/A", "n/a", "#N/A", "<NA>", "?", "-1"))

_UNNAMED = re.compile(r"^LABEL_(?=\d+$)")  # Hugging Face's name for a class that has none.
_IGNORE_INDEX = -100  # PyTorch's mark for an example without a label.
_ONE_COLUMN = (
    "; a single column of scores is for two classes only, and a confidence needs its predicted "
    "class: --scores-key=CLASS,CONFIDENCE"
)
_TRUTH = {"false": 0.0, "true": 1.0}


def flatten(labels: RawLabels) -> None:
    """Leaves one value an example, from a column, a row, one-hot rows or a copy a member."""
    values = labels.values
    if not values.size:
        raise InputError(f"{labels.path} holds no labels")
    if values.ndim == 2 and values.shape[1] > 1 and not is_text(values):
        sums = values.sum(1)
        if np.all((values == 0) | (values == 1)) and sums.max() == 1:
            labels.values = np.where(sums == 1, values.argmax(1), UNLABELLED)
            return
    if values.ndim == 2 and 1 < len(values) < values.shape[1] and (values == values[0]).all():
        values = values[0]
    if sum(size > 1 for size in values.shape) > 1:
        raise InputError(
            f"{labels.path} has labels of shape {values.shape} that are not one-hot: "
            "save one class an example, or name the column with --labels-key"
        )
    if labels.lines is not None and len(labels.lines) != values.size:
        labels.lines = None
    labels.values = values.reshape(-1)


def count_of(labels: RawLabels) -> int:
    """Returns how many classes occur among the labels."""
    return len(distinct([labels.values]) - NO_LABEL)


def as_names(values: Iterable[object]) -> list[str]:
    """Returns classes as text, with 1.0 as '1'."""
    return [_text(value.item() if hasattr(value, "item") else value) for value in values]


def as_numbers(values: np.ndarray) -> np.ndarray:
    """Returns text as numbers if that is what it holds, with -1 where there is none."""
    numbers = map_values(to_class_number, values) if is_text(values) else values
    return values if numbers.dtype == object else numbers


def to_class_number(text: str) -> float | None:
    """Reads a number, true, false or a mark for no label; returns None for other text."""
    return UNLABELLED if text in NO_LABEL else _TRUTH.get(text.lower(), to_number(text))


def has_words(values: np.ndarray) -> bool:
    """Whether these classes are names. A few words among numbers may be typing errors."""
    if not is_text(values):
        return False
    counts = collections.Counter(values.ravel().tolist())
    filled = sum(count for text, count in counts.items() if text not in NO_LABEL)
    words = sum(count for text, count in counts.items() if to_class_number(text) is None)
    return words > max(1, 0.05 * filled) or 2 * words > filled


def distinct(arrays: Iterable[np.ndarray]) -> set[str]:
    """Returns the values in these arrays as text, marks for no label included."""
    return {_text(value) for array in arrays for value in np.unique(array).tolist()}


def encode(
    source: RawFile, values: np.ndarray, class_names: list[str] | None, count: int | None
) -> np.ndarray:
    """Returns classes as indices, with -1 for none.

    Args:
      source: the file, for messages.
      values: `[examples]` or `[members, examples]`; numbers or text.
      class_names: the names that `values` may use.
      count: the number of classes, if scores tell it.
    """
    found, inverse = np.unique(values, return_inverse=True)
    texts = [_text(value) for value in found.tolist()]
    named = _by_name(texts, class_names) if class_names else []
    numbers = [to_class_number(_UNNAMED.sub("", text)) for text in texts]
    known = [_index(number, count) for number in numbers]
    # Where both fit, as for classes '0', '1', '10', '2', text is a name and a number an index,
    # unless a class is called -1.
    prefer_names = values.dtype.kind in "Ub" or "-1" in (class_names or ())
    if named and named.count(None) - prefer_names < known.count(None):
        known = named
    if None not in known:
        return np.array(known, np.int64)[inverse]
    bad = np.array([index is None for index in known])[inverse]
    first = np.unravel_index(bad.argmax(), bad.shape)
    problem = _problem(texts[inverse[first]], numbers, class_names, count)
    raise InputError(f"{source.where(int(first[-1]))}: {problem}")


def _text(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _index(number: float | None, count: int | None) -> int | None:
    if number in (UNLABELLED, _IGNORE_INDEX):
        return UNLABELLED
    if number is None or not 0 <= number < (count or MAX_CLASSES) or number % 1:
        return None
    return int(number)


def _by_name(texts: list[str], class_names: list[str]) -> list[int | None]:
    """Matches names exactly, or else whatever their case, or else as numbers."""
    exact = {name: i for i, name in enumerate(class_names)}
    loose = {name_key(name): i for name, i in exact.items()}
    if len(loose) < len(exact):
        loose = {}

    def find(text: str) -> int | None:
        if text in exact or text in NO_LABEL:
            return exact.get(text, UNLABELLED)
        number = to_number(text)
        return loose.get(name_key(text)) if number is None else exact.get(_text(number))

    return [find(text) for text in texts]


def _problem(
    text: str, numbers: list[float | None], class_names: list[str] | None, count: int | None
) -> str:
    number = to_class_number(text)
    if text == NO_CLASS:
        return f"only a list of purpose=check can count {NO_CLASS}: leave this label blank"
    if class_names and (number is None or class_names[0].isdigit()):
        return f"{text!r} is not one of the classes {quoted(class_names)}"
    if number is None:
        return (
            f"{text!r} is not a class index, and the predictions name no classes: use indices "
            "from 0, name the columns (prob_NAME), or give their order with --class-names"
        )
    if not number >= 0 or number % 1 or not count:
        return f"{text} is not a class; use indices from 0, and -1 for an example without a label"
    present = [n for n in numbers if n is not None and n >= 0]
    if min(present) >= 1 and max(present) == count:
        return f"the labels run from 1 to {count}, but classes count from 0: subtract 1"
    more = _ONE_COLUMN if count == 2 else ""
    return f"there is no class {text}, as the scores have {count} (0 to {count - 1}){more}"


def agreement(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Returns how often two vectors of classes agree, and how often they would if shuffled."""
    a, a_counts = np.unique(first, return_counts=True)
    b, b_counts = np.unique(second, return_counts=True)
    _, i, j = np.intersect1d(a, b, assume_unique=True, return_indices=True)
    return float(np.mean(first == second)), float(a_counts[i] @ b_counts[j]) / len(first) ** 2
