"""Curves of several named things: on shared axes if they are few, and else a panel each."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from agls_jax.report.abbreviation import shorten
from agls_jax.report.drawing import BLUE, COLOURS, GUIDE, legend, whole_ticks
from agls_jax.report.page import Plot

_MOST_OVERLAID = 6
_MOST_PANELS = 40
_MOST_MARKERS = 20
_MOST_LINES = 6
_PART = r"[^\s=/,_-]{1,20}[=/,_-]? ?|."
_MARKERS = "os^Dv*"


@dataclasses.dataclass(frozen=True)
class Curve:
    """A line. `band` is the half-width of a shaded band around `y`, which is clipped to 0..1."""

    x: Sequence[float]
    y: Sequence[float]
    band: Sequence[float] | None = None


@dataclasses.dataclass(frozen=True)
class Frame:
    """The axes' labels. `x` is a count if `whole`, and else a share."""

    x: str
    y: str
    whole: bool = False
    diagonal: bool = False


def folded(name: str, width: int) -> str:
    """Wraps a name to `width` characters, breaking after a separator where there is one."""
    lines = [""]
    for clause in re.split(r"(?<=, )", shorten(name, _MOST_LINES * width)):
        for part in [clause] if len(clause) <= width else re.findall(_PART, clause):
            if lines[-1] and len(lines[-1] + part.rstrip()) > width:
                lines.append("")
            lines[-1] += part
    return "\n".join(line.rstrip() for line in lines)


def _draw(axes: Any, curve: Curve, colour: str, marker: str) -> Any:
    if curve.band is not None:
        ends = np.clip([np.subtract(curve.y, curve.band), np.add(curve.y, curve.band)], 0, 1)
        axes.fill_between(curve.x, *ends, color=colour, alpha=0.2, linewidth=0)
    marker = marker if len(curve.x) <= _MOST_MARKERS else ""
    return axes.plot(curve.x, curve.y, color=colour, marker=marker)[0]


def _dress(axes: Any, frame: Frame) -> None:
    if frame.diagonal:
        axes.plot([0, 1], [0, 1], **GUIDE)
    if frame.whole:
        whole_ticks(axes)
    else:
        axes.set_xlim(0, 1.01)
        axes.xaxis.set_major_formatter("{x:g}")


def _overlaid(curves: Mapping[str, Curve | None], frame: Frame, figure: Any) -> None:
    axes, styles = figure.subplots(), zip(curves.items(), COLOURS, _MARKERS, strict=False)
    for (name, curve), colour, marker in styles:
        if curve:
            _draw(axes, curve, colour, marker).set_label(name)
    _dress(axes, frame)
    axes.set(xlabel=frame.x, ylabel=frame.y)
    legend(axes)


def _apart(curves: Mapping[str, Curve], frame: Frame, figure: Any) -> None:
    """A panel for each curve, laid out by hand, which is several times quicker for so many."""
    columns = 5 if len(curves) > 12 or len(curves) in (9, 10) else 4
    shown = {name: curves[name] for name in list(curves)[:_MOST_PANELS]}
    names, rows = [folded(name, 130 // columns) for name in shown], math.ceil(len(shown) / columns)
    title, panel, foot = 0.3 + 0.14 * max(name.count("\n") for name in names), 1.15, 0.75
    height = rows * (panel + title + 0.1) + foot
    figure.set_layout_engine("none")
    figure.set_figheight(height)
    box = {"left": 0.075, "right": 0.985, "bottom": foot / height, "top": 1 - title / height}
    box |= {"wspace": 0.12, "hspace": (title + 0.1) / panel}
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, gridspec_kw=box).ravel()
    x, y = (np.concatenate([[*getattr(c, z), np.nan] for c in curves.values()]) for z in "xy")
    for place, (axes, name, curve) in enumerate(zip(grid, names, shown.values(), strict=False)):
        axes.plot(x, y, color="#cfd5dd", linewidth=0.7, marker=".", markersize=1.5, zorder=1)
        _dress(axes, frame)
        _draw(axes, curve, BLUE, "o")
        axes.set_title(name, size=8.5, y=1)
        axes.tick_params(labelsize=8, labelbottom=place + columns >= len(shown))
    for axes in grid[len(shown) :]:
        axes.remove()
    figure.supxlabel(frame.x, size=9.5, y=0.2 / height)
    figure.supylabel(frame.y, size=9.5, x=0.005)


def plot(
    name: str, title: str, caption: str, frame: Frame, curves: Mapping[str, Curve | None]
) -> list[Plot]:
    """One plot, or none if every curve is None. Such a curve keeps its colour, so plots agree."""
    known = {label: curve for label, curve in curves.items() if curve}
    if not known:
        return []
    if len(known) <= _MOST_OVERLAID:
        few = curves if len(curves) <= _MOST_OVERLAID else known
        return [Plot(name, title, caption, partial(_overlaid, few, frame))]
    caption += " Each panel has the others in grey."
    caption += f" These are {_MOST_PANELS} of {len(known):,}." * (len(known) > _MOST_PANELS)
    return [Plot(name, title, caption, partial(_apart, known, frame), wide=True)]
