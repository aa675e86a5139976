"""The section of an audit, or of a comparison, that shows each slice."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from agls_jax.auditing.verdict import Result, has_fair_labels
from agls_jax.report.drawing import BLUE, GUIDE, ORANGE, RED, legend, name_rows
from agls_jax.report.page import MISSING, Plot, Section, Table, number, span

_TITLE = "Slices"
_MOST_ROWS = 1000
_MOST_DRAWN = 20

_CELLS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "examples": ("examples", "{:,}".format),
    "labelled": ("labelled", "{:,}".format),
    "accuracy": ("accuracy", partial(number, digits=3)),
    "accuracy_interval": ("95% interval", partial(span, digits=3)),
    "accuracy_change": ("change", partial(number, digits=3, sign="+")),
    "accuracy_change_interval": ("95% paired interval", partial(span, digits=3, sign="+")),
    "mean_confidence": ("confidence", partial(number, digits=3)),
    "calibration_gap": ("gap", partial(number, digits=3, sign="+")),
    "hard_agreement": ("agreement", partial(number, digits=3)),
}


def _value(row: Result) -> str:
    return "(missing)" if row["value"] is None else row["value"]


def _worst_first(rows: Sequence[Result], key: str, flag: str) -> list[Result]:
    """Flagged slices first, then by the interval's upper end, so that no tiny slice leads."""
    return sorted(
        rows, key=lambda r: (not r[flag], r[f"{key}_interval"][1] if r["labelled"] else 2)
    )


def _table(rows: Sequence[Result], flag: str, title: str, note: str, *omit: str) -> Table:
    keys = [key for key in _CELLS if any(row.get(key) is not None for row in rows)]
    if sum(row["labelled"] for row in rows) in (0, sum(row["examples"] for row in rows)):
        omit += ("labelled",)
    keys, shown = [key for key in keys if key not in omit], rows[:_MOST_ROWS]
    cells = [
        [row["column"], _value(row), *(_CELLS[key][1](row[key]) or MISSING for key in keys)]
        for row in shown
    ]
    note += f" These are {len(shown):,} of {len(rows):,}." * (len(rows) > len(shown))
    header = ["column", "value", *(_CELLS[key][0] for key in keys)]
    return Table(header, cells, title, note, [i for i, row in enumerate(shown) if row[flag]])


def _draw(rows: Sequence[Result], key: str, flag: str, guide: float, figure: Any) -> None:
    axes, places = figure.subplots(), range(len(rows))
    colours = [RED if row[flag] else BLUE for row in rows]
    ends = zip(*(row[f"{key}_interval"] for row in rows), strict=True)
    axes.hlines(places, *ends, colors=colours, alpha=0.4, linewidth=3)
    axes.scatter([row[key] for row in rows], places, 18, colours, zorder=3)
    if key == "accuracy" and rows[0]["calibration_gap"] is not None:
        claimed = [row[key] + row["calibration_gap"] for row in rows]
        axes.plot(claimed, places, "|", color=ORANGE, ms=9, mew=2, label="mean confidence")
        legend(axes)
    axes.axvline(guide, **GUIDE)
    name_rows(axes, [f"{row['column']}: {_value(row)}" for row in rows])
    axes.set_xlabel(key.replace("_", " ").capitalize())


def _plots(
    rows: Sequence[Result], key: str, flag: str, guide: float, name: str, title: str, caption: str
) -> list[Plot]:
    known = [row for row in rows if row["labelled"]]
    drawn = known[:_MOST_DRAWN]
    caption += f" These are the {len(drawn)} worst of {len(known):,}." * (len(known) > len(drawn))
    return [Plot(name, title, caption, partial(_draw, drawn, key, flag, guide), True)] * bool(known)


def section(result: Result) -> Section:
    if not (rows := _worst_first(result["slices"], "accuracy", "lags")):
        return Section(_TITLE)
    note = "Without labels, low confidence or agreement shows where to look first."
    if result.get("checks"):
        note = "Checks give no slice's accuracy. Low confidence or agreement shows where to look."
    if has_fair_labels(result):
        note = "Marked slices lag behind the rest by more than chance explains."
        if result["calibration"]:
            note += " The gap is confidence less accuracy."
    else:
        rows.sort(key=lambda row: row["mean_confidence"] or row["hard_agreement"] or 0)
    caption = "Bars are 95% intervals, and the line is the overall accuracy. Red slices lag."
    overall = result["metrics"]["accuracy"]
    plots = _plots(rows, "accuracy", "lags", overall, "slices", "Accuracy by slice", caption)
    return Section(_TITLE, (), plots, [_table(rows, "lags", "", note)])


def comparison_section(models: Sequence[Result]) -> Section:
    plots, tables = [], []
    for place, model in enumerate(models[1:] if models[0]["slices"] else (), 1):
        rows = _worst_first(model["slices"], "accuracy_change", "hurt")
        title = f"{model['name']} against {models[0]['name']}, by slice"
        caption = "Bars are 95% paired intervals. Red slices fell by more than chance explains."
        plots += _plots(rows, "accuracy_change", "hurt", 0, f"slices_{place}", title, caption)
        note = "Marked slices fell by more than chance explains."
        omitted = ("accuracy_interval", "mean_confidence", "hard_agreement")
        tables.append(
            _table(rows, "hurt", title, note, *omitted * bool(model["input"]["labelled"]))
        )
    return Section(_TITLE, (), plots, tables)
