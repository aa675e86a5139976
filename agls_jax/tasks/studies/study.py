"""What the studies share: stacks of a bounded size, resumable parts, and means over seeds."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from agls_jax.files.writing import to_plain
from agls_jax.training.trainer import Experiment

T = TypeVar("T")
Record = dict[str, Any]

STACK_BYTES = 2**31  # Of weights; momentum doubles it.


def in_stacks(experiment: Experiment, items: Sequence[T], members: int) -> list[Sequence[T]]:
    """Divides items of `members` members each among the fewest stacks that fit in memory."""
    shapes = jax.tree.leaves(experiment.classifier.shapes(), is_leaf=lambda x: isinstance(x, tuple))
    most = max(1, STACK_BYTES // (4 * members * sum(map(math.prod, shapes))))
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[at : at + size] for at in range(0, len(items), size)]


def run_part(experiment: Experiment, name: str, work: Callable[[], list[Record]]) -> list[Record]:
    """Does `work` unless a checkpoint has its records, then forgets all else that it kept."""
    journal = experiment.journal
    done = journal.memory.setdefault("parts", {})
    if name not in done:
        done[name] = to_plain(work())
        journal.forget(keep="parts")
    return done[name]


def mean_and_spread(name: str, values: Iterable[float | None]) -> Record:
    """The mean over seeds and their standard deviation, leaving out what is undefined."""
    known = [value for value in values if value is not None]
    return {
        name: float(np.mean(known)) if known else None,
        f"{name}_spread": float(np.std(known, ddof=1)) if len(known) > 1 else None,
    }
