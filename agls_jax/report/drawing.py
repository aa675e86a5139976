"""The look that all plots share. Matplotlib is imported only when one is drawn."""

import collections
import contextlib
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from agls_jax.report.page import Plot

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#7b8491"
COLOURS = (BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9", "#000000", GREY)
GUIDE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}

_MARKERS = "s^DvPX"
_DASHES = (":", "-.", (0, (6, 2)))
_LEGEND_SIZE, _NAME_SIZE = 9, 8  # In points.
_KEY, _LEGEND_ROW = 0.5, 0.19  # In inches: an entry's width without its text, and its height.

_STYLE = {
    "font.size": 9.5,
    "text.parse_math": False,  # Users' names may hold dollar signs.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ecf0",
    "lines.linewidth": 1.7,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.columnspacing": 1.4,
    "legend.handletextpad": 0.5,
}


@contextlib.contextmanager
def drawn(plot: Plot) -> Iterator[Any]:
    """The plot's figure, made without touching pyplot, or any style of the caller's."""
    from matplotlib import rcsetup, style
    from matplotlib.figure import Figure

    from agls_jax.report.text_fitting import TickThinningLayout

    colours = {"axes.prop_cycle": rcsetup.cycler(color=COLOURS)}
    with style.context(["default", _STYLE, colours]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(
            figsize=(10.4 if plot.wide else 5.1, 3.7), dpi=150, layout=TickThinningLayout()
        )
        plot.draw(figure)
        yield figure


def png(plot: Plot) -> bytes:
    image = io.BytesIO()
    with drawn(plot) as figure:
        figure.savefig(image, format="png", metadata={"Software": None})
    return image.getvalue()


def name_rows(axes: Any, names: Sequence[str], share: float = 0.3) -> list[str]:
    """Names the rows from the top. Returns the names, cut to a `share` of the figure's width."""
    from agls_jax.report.text_fitting import fitted

    short = fitted(names, _NAME_SIZE, share * axes.figure.get_figwidth())
    axes.set_yticks(range(len(names)), short, size=_NAME_SIZE)
    axes.set_ylim(len(names) - 0.5, -0.5)
    return short


def whole_ticks(axes: Any) -> None:
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def _tell_apart(lines: Sequence[Any]) -> None:
    """Once the colours have run out, lines get other markers and dashes."""
    seen = collections.Counter[tuple[Any, str]]()
    for line in lines:
        look = line.get_color(), line.get_linestyle()
        if (repeat := seen[look]) and line.get_marker() != "None":
            line.set_marker(_MARKERS[(repeat - 1) % len(_MARKERS)])
        if repeat and line.get_linestyle() != "None":
            line.set_linestyle(_DASHES[(repeat - 1) % len(_DASHES)])
        seen[look] += 1


def _is_labelled(artist: Any) -> bool:
    label = artist.get_label()
    return bool(label) and not label.startswith(("_child", "_nolegend_"))


def legend(axes: Any, **options: Any) -> None:
    """Labels every artist that was given a label, even one that starts with an underscore.

    The legend stands above the plot, where it hides no data, and the figure grows to hold it.
    """
    from agls_jax.report.text_fitting import fitted, inches

    artists = [a for a in (*axes.lines, *axes.patches) if _is_labelled(a)]
    if not artists:
        return
    _tell_apart([line for line in axes.lines if line in artists])
    figure = axes.figure
    room = figure.get_figwidth() - 0.2
    fewest = 1 + (len(artists) > len(COLOURS))
    names = fitted([artist.get_label() for artist in artists], _LEGEND_SIZE, room / fewest - _KEY)
    widths = [inches([name], _LEGEND_SIZE) + _KEY for name in names]
    rows = 1 if sum(widths) <= room else math.ceil(len(names) / max(room // max(widths), 1))
    figure.set_figheight(figure.get_figheight() + (rows - 1) * _LEGEND_ROW)
    place = {"loc": "outside upper center", "ncols": math.ceil(len(names) / rows)}
    figure.legend(artists, names, **options | place, fontsize=_LEGEND_SIZE)
