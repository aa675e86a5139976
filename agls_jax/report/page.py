"""A page's contents, which `html.py` renders for a browser and `text.py` for a terminal.

Every string is plain text, and is escaped when it is rendered.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from agls_jax.auditing.verdict import Finding

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MISSING = "-"


@dataclasses.dataclass(frozen=True)
class Table:
    """Formatted cells. Columns of numbers are set flush right.

    Attributes:
        marked: the rows to emphasise.
        folded: hidden until clicked on a page, and left out of a terminal's text.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    note: str = ""
    marked: Sequence[int] = ()
    folded: bool = False

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures. The first names the rows, so it does not."""
        return [
            index > 0 and all(_is_figure(row[index]) for row in self.rows)
            for index in range(len(self.header))
        ]


def _is_figure(cell: str) -> bool:
    return not cell.replace(" to ", "").strip("0123456789.,+-±%e() ")


@dataclasses.dataclass(frozen=True)
class Plot:
    """`draw` fills an empty figure, only when a page is written. `name` is its file's stem."""

    name: str
    title: str
    caption: str
    draw: Callable[["Figure"], object]
    wide: bool = False


@dataclasses.dataclass(frozen=True)
class Picture:
    """A thumbnail of one of the user's images, its file's name, and the lines beneath it."""

    jpeg: bytes
    name: str
    caption: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Picture]
    title: str = ""
    note: str = ""


@dataclasses.dataclass(frozen=True)
class Tile:
    """A headline figure."""

    label: str
    value: str
    detail: str = ""


@dataclasses.dataclass(frozen=True)
class Section:
    """Shown in this order: paragraphs, findings, plots, tables, galleries."""

    title: str
    text: Sequence[str] = ()
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    galleries: Sequence[Gallery] = ()
    findings: Sequence[Finding] = ()

    @property
    def empty(self) -> bool:
        return not (self.text or self.findings or self.plots or self.tables or self.galleries)


@dataclasses.dataclass(frozen=True)
class Page:
    """Shown in this order: alerts, tiles, findings, and the sections that are not empty.

    Attributes:
        alerts: what must be known before any figure is read.
        most_findings: any beyond so many are hidden until clicked.
    """

    title: str
    subtitle: str
    findings: Sequence[Finding] = ()
    tiles: Sequence[Tile] = ()
    sections: Sequence[Section] = ()
    alerts: Sequence[Finding] = ()
    most_findings: int | None = None

    def without_pictures(self) -> "Page":
        """The page without the sections that show the user's images."""
        return dataclasses.replace(self, sections=[s for s in self.sections if not s.galleries])


def number(value: float | None, digits: int = 4, sign: str = "") -> str:
    return MISSING if value is None else f"{value:{sign}z.{digits}f}"


def percent(value: float | None) -> str:
    return MISSING if value is None else f"{value:.1%}"


def span(interval: Sequence[float] | None, digits: int = 4, sign: str = "") -> str:
    return " to ".join(number(end, digits, sign) for end in interval or ())
