"""The one callback through which progress leaves the library."""

import dataclasses
from collections.abc import Callable
from typing import Literal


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


Progress = Callable[[Advance | Message], None]


def silent(event: Advance | Message) -> None:
    """Discards progress."""
