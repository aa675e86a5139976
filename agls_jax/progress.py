"""The one callback through which progress leaves the library."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal


@dataclasses.dataclass(frozen=True)
class Advance:
    """`done` of at most `total` units of the activity `name` are finished."""

    name: str
    done: float
    total: float
    detail: str = ""


@dataclasses.dataclass(frozen=True)
class Message:
    """A line for the log."""

    text: str
    level: Literal["info", "warning"] = "info"


@dataclasses.dataclass(frozen=True)
class Row:
    """A row that was added to a run's history, as its `index`-th from 0."""

    index: int
    fields: dict[str, Any]


Event = Advance | Message | Row
Progress = Callable[[Event], None]


def silent(event: Event) -> None:
    """Discards progress."""
