"""The predictions and labels of one file, before they are checked and become `Predictions`."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files.data_table import place

MAX_VALUES = 500_000_000  # Members x examples x classes, over all files.
MAX_CLASSES = 100_000

_SAMPLE = 100


class Wanted(NamedTuple):
    """The arrays or columns that the user named."""

    scores: str | None
    labels: str | None
    by: Sequence[str]
    given: "RawLabels | None" = None  # The labels, if they come from another file.


class Echo(NamedTuple):
    """An unused array or column that should repeat something that was read."""

    role: str  # 'predicted', 'confidence', 'probs', 'labels' or 'correct'.
    title: str
    values: np.ndarray  # One for each example; of probabilities, the top one.


@dataclasses.dataclass
class RawFile:
    """A file's rows, and how a message points at one."""

    path: Path
    ids: np.ndarray | None = None  # Text, [examples].
    lines: Sequence[int] | None = None  # For a text file.
    may_have_header: bool = False  # A lone column whose first cell may be its header.
    title: str = ""  # What the scores or the labels are called in the file.
    is_table: bool = False
    index: Any = None  # That of a pandas object.
    held: list[str] = dataclasses.field(default_factory=list)  # Every array's or column's name.
    slices: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # Those of `by`.
    sliceable: list[str] = dataclasses.field(default_factory=list)  # Unused, and of few values.

    def where(self, row: int) -> str:
        return place(self.path, self.lines, row)


@dataclasses.dataclass
class RawLabels(RawFile):
    """True classes as they were saved: numbers, names or one-hot rows."""

    values: np.ndarray = dataclasses.field(kw_only=True)
    categories: list[str] | None = None  # The classes that a categorical column declares.
    are_ranked: bool = False  # They are a list of suspects, and so not in the examples' order.


@dataclasses.dataclass
class RawPredictions(RawFile):
    """One file of predictions. `loading.load` gives the arrays the shapes of `Predictions`."""

    kind: str = ""  # A reader sets it where the names in the file leave no doubt.
    rows: int | None = None  # The number of examples, if another array tells.
    scores: np.ndarray | None = None
    predicted: np.ndarray | None = None
    confidence: np.ndarray | None = None
    final_probs: np.ndarray | None = None
    final_confidence: np.ndarray | None = None
    agreement_flaw: str = ""
    foreign: np.ndarray | None = None
    labels: RawLabels | None = None
    correct: RawLabels | None = None  # Whether each prediction is correct, if there are no labels.
    columns: list[str] | None = None  # The headers of the score columns.
    class_names: list[str] | None = None
    has_class_order: bool = True  # False if `class_names` were sorted for want of an order.
    reordered: bool = False  # It, or its labels, had to be put in another order of rows.
    echoes: list[Echo] = dataclasses.field(default_factory=list)
    member_names: list[str] | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)

    def note(self, text: str) -> None:
        self.notes.append(f"{self.path.name}: {text}.")

    def warn(self, text: str) -> None:
        """For a sign that the file was misread or wrongly saved."""
        self.warnings.append(f"in {self.path}, {text}")

    @property
    def member_predicted(self) -> list[np.ndarray]:
        """Each member's predicted classes, `[examples]`, once they are known."""
        return [] if self.predicted is None else list(self.predicted)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the scores, or failing those of the predicted classes."""
        values = self.predicted if self.scores is None else self.scores
        return () if values is None else values.shape


def check_size(path: Path, values: int) -> None:
    """Refuses more values than an audit can hold in memory."""
    if values > MAX_VALUES:
        raise InputError(
            f"{path} brings the input to {values:,} values, and the limit is {MAX_VALUES:,}: "
            "use a random sample of the rows, or fewer members"
        )


def map_values(function: Callable[[Any], Any], values: np.ndarray) -> np.ndarray:
    """Applies `function` to an array of few distinct values, calling it once for each."""
    distinct, inverse = np.unique(values, return_inverse=True)
    return np.array([function(value) for value in distinct.tolist()])[inverse]


def sample_rows(count: int) -> list[int]:
    """Returns the first row and some others. Even steps could miss values that take turns."""
    others = np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False)
    return sorted({0, *others.tolist()}) if count else []


def is_text(values: np.ndarray) -> bool:
    return values.dtype.kind == "U"


def is_whole(values: np.ndarray) -> bool:
    """Whether every number but NaN is whole. Looks at a few first, as most arrays fail at once."""
    parts = (values.flat[:1000], values)
    return values.dtype.kind in "biu" or not any(np.any(np.floor(x) < x) for x in parts)


def counts_up(values: np.ndarray) -> bool:
    """Whether these are 0, 1, 2, ... or 1, 2, 3, ..."""
    first = str(values[0])
    if first not in ("0", "1"):
        return False
    return np.array_equal(values.astype(str), (np.arange(len(values)) + int(first)).astype(str))
