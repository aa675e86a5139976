"""The look that all plots share. Matplotlib is imported only when one is drawn."""

import io
import warnings
from typing import Any

from agls_jax.report.page import Plot

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#7b8491"
COLOURS = (BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9", "#000000", GREY)
GUIDE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}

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
    "legend.framealpha": 0.85,
    "legend.edgecolor": "none",
}


def png(plot: Plot) -> bytes:
    """Draws a plot without touching pyplot, or any style of the caller's."""
    from matplotlib import rcsetup, style
    from matplotlib.figure import Figure

    colours = {"axes.prop_cycle": rcsetup.cycler(color=COLOURS)}
    with style.context(["default", _STYLE, colours]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(10.4 if plot.wide else 5.1, 3.7), layout="constrained")
        plot.draw(figure)
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=150, metadata={"Software": None})
    return image.getvalue()


def shorten(name: str, most: int = 40) -> str:
    """One line that keeps both ends of a name, either of which may tell it from the others."""
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def legend(axes: Any, **options: Any) -> None:
    """Labels every artist that was given a label, even one that starts with an underscore."""
    artists = [a for a in (*axes.lines, *axes.patches) if not a.get_label().startswith("_child")]
    names = [artist.get_label() for artist in artists]
    axes.legend(artists, [shorten(name) for name in names], **options)
