"""Fits text to a figure by measuring it. Importing this imports matplotlib."""

import itertools
from collections.abc import Sequence
from typing import Any

from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from agls_jax.report.abbreviation import abbreviate

_FEWEST_CHARACTERS = 6
_TICK_GAP = 5 / 72  # In inches.


def inches(texts: Sequence[str], size: float) -> float:
    """The width of the widest text in inches, at a font `size` in points."""
    font, measure = FontProperties(size=size), text_to_path.get_text_width_height_descent
    return max(measure(text, font, ismath=False)[0] for text in texts) / 72


def fitted(names: Sequence[str], size: float, room: float) -> list[str]:
    """The names, abbreviated until the widest takes no more than `room` inches."""
    most = int(room * 72 / (size / 2))  # A character is about half as wide as high.
    while True:
        short = abbreviate(names, most)
        if (width := inches(short, size)) <= room or most <= _FEWEST_CHARACTERS:
            return short
        most = max(min(most - 1, int(most * room / width)), _FEWEST_CHARACTERS)


def _crowded(axes: Any) -> bool:
    boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    gap = _TICK_GAP * axes.figure.dpi
    return any(right.x0 - left.x1 < gap for left, right in itertools.pairwise(boxes))


class TickThinningLayout(ConstrainedLayoutEngine):
    """Matplotlib's constrained layout, with fewer ticks where their numbers would collide."""

    def execute(self, fig: Any) -> None:
        super().execute(fig)
        numbered = [a for a in fig.axes if isinstance(a.xaxis.get_major_locator(), MaxNLocator)]
        if crowded := list(filter(_crowded, numbered)):
            for axes, bins in itertools.product(crowded, (5, 4, 3, 2, 1)):
                if _crowded(axes):
                    axes.locator_params("x", nbins=bins, min_n_ticks=min(bins, 2))
            super().execute(fig)
