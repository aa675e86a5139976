"""The plots of an audit, from the numbers of `auditing.curves`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from agls_jax.metrics import agreement_bounds
from agls_jax.report.drawing import BLUE, GREEN, GREY, GUIDE, ORANGE, RED, legend, name_rows
from agls_jax.report.page import Plot

Data = Mapping[str, Any]

_MOST_COUNTED_BINS = 20
_MOST_NARROW_CLASSES = 10


def _reliability(table: Data, figure: Any) -> None:
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3.2, 1])
    confidence, accuracy = np.array(table["confidence"]), np.array(table["accuracy"])
    top.plot([0, 1], [0, 1], **GUIDE)
    top.vlines(confidence, *np.transpose(table["interval"]), color=BLUE, alpha=0.3, linewidth=3)
    top.plot(confidence, accuracy, "o-", color=BLUE)
    top.text(0.98, 0.05, "over-confident", color=GREY, ha="right", transform=top.transAxes)
    top.text(0.02, 0.92, "under-confident", color=GREY, transform=top.transAxes)
    top.set(xlim=(0, 1.01), ylim=(-0.02, 1.03), ylabel="Accuracy")
    widths = np.subtract(table["upper"], table["lower"])
    bars = bottom.bar(
        table["lower"], table["examples"], widths, align="edge", color="#b9c4d1", ec="w"
    )
    if (bins := round(1 / widths.min())) <= _MOST_COUNTED_BINS:
        counts = [_short(count) for count in table["examples"]]
        bottom.bar_label(bars, counts, fontsize=min(7, 110 / bins))
    bottom.set(
        xlabel="Confidence", ylabel="Count", yticks=[], ylim=(0, 1.4 * max(table["examples"]))
    )
    bottom.grid(False)


def _short(count: int) -> str:
    """A count in four characters at most, such as "12k"."""
    if count >= 999_500:
        return f"{count / 1e6:.{count < 9_950_000:d}f}M"
    return str(count) if count < 10_000 else f"{count / 1000:.0f}k"


def _confidence(histogram: Data, figure: Any) -> None:
    axes = figure.subplots()
    for name, counts in histogram["counts"].items():
        if total := sum(counts):
            shares, colour = np.divide(counts, total), RED if name == "wrong" else BLUE
            style = {"facecolor": (colour, 0.25), "edgecolor": colour, "linewidth": 1.4}
            axes.stairs(shares, histogram["edges"], fill=True, label=f"{name} ({total:,})", **style)
    axes.set(xlim=(0, 1.01), xlabel="Confidence", ylabel="Share of the group")
    legend(axes)


def _risk(curve: Data, label: str, figure: Any) -> None:
    axes = figure.subplots()
    styles: dict[str, Data] = {
        "confidence": {"color": BLUE},
        "agreement": {"color": ORANGE, "linestyle": (0, (3, 2))},
        "ideal": {"color": GREEN, "linewidth": 1.2},
    }
    for name, risk in curve["risk"].items():
        text = f"{name} (area {curve['aurc'][name]:.4f})"
        axes.plot(curve["coverage"], risk, label=text, **styles[name])
    axes.set(xlim=(0, 1), xlabel="Coverage: share of examples answered", ylabel=label)
    legend(axes)


def _agreement(cloud: Data, figure: Any) -> None:
    axes = figure.subplots()
    grid = np.union1d(np.linspace(0, 1, 401), [1 / cloud["classes"]])
    points, correct = np.array([cloud["true_prob"], cloud["agreement"]]), np.array(cloud["correct"])
    for outcome, name, colour in ((True, "right", BLUE), (False, "wrong", RED)):
        bounds = agreement_bounds(grid, cloud["classes"], correct=outcome)
        axes.fill_between(grid, *bounds, facecolor=(colour, 0.1), edgecolor=(colour, 0.6))
        axes.plot(*points[:, correct == outcome], ".", color=colour, alpha=0.45, mew=0, label=name)
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(xlabel="Soft accuracy: probability of the true class", ylabel="Agreement <p, p>")
    legend(axes, markerscale=3)


def _confusion(matrix: Data, figure: Any) -> None:
    axes, counts = figure.subplots(), np.array(matrix["counts"])
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    places, wide = np.arange(len(counts)), len(counts) > _MOST_NARROW_CLASSES
    axes.pcolormesh(places, places, np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    size = 8 if wide else min(9.0, 80 / len(counts))
    for row, column in np.argwhere(counts):
        style = {"color": "w" if shares[row, column] > 0.4 else "k", "size": size}
        text = _short(counts[row, column])
        axes.text(column, row, text, ha="center", va="center", in_layout=False, **style)
    names = name_rows(axes, matrix["classes"], 0.17 if wide else 0.25)
    longest = max(map(len, names))
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(places, names, size=8, **(slant if longest > 2 else {}))
    axes.set(xlabel="Predicted class", ylabel="True class", xlim=(-0.5, len(counts) - 0.5))
    figure.set_figheight(figure.get_figheight() + 0.6 * wide + 0.04 * max(longest - 8, 0))
    axes.grid(False)


_PLOTS: dict[str, tuple[str, str, Any]] = {
    "reliability": (
        "Reliability",
        "A calibrated model lies on the diagonal. Bars are 95% intervals; below them is the number "
        "of examples in each bin.",
        _reliability,
    ),
    "confidence": (
        "Confidence of the predictions",
        "Confidence can flag errors only as far as wrong predictions lie left of right ones.",
        _confidence,
    ),
    "hard_risk": (
        "Risk against coverage",
        "The error rate when only the surest examples are answered. Lower is better; the ideal "
        "order answers every right prediction first.",
        lambda curve, figure: _risk(curve, "Error rate of the answers", figure),
    ),
    "soft_risk": (
        "Soft risk against coverage",
        "The same, counting all the probability that is not on the true class as error.",
        lambda curve, figure: _risk(curve, "Mean of 1 - p(true class)", figure),
    ),
    "agreement": (
        "Agreement against soft accuracy",
        "A dot is an example (2,500 at most). The shaded regions are all that is possible for a "
        "right and for a wrong prediction. Above the diagonal, agreement overstates accuracy.",
        _agreement,
    ),
    "confusion": (
        "Confusion matrix",
        "Numbers of examples. The shade is the share of the row's true class.",
        _confusion,
    ),
}


def plots(curves: Data, *names: str) -> list[Plot]:
    """Those of the named plots that the audit has numbers for."""
    wide = len(curves.get("confusion", {}).get("classes", ())) > _MOST_NARROW_CLASSES
    return [
        Plot(name, title, caption, partial(draw, curves[name]), wide and name == "confusion")
        for name, (title, caption, draw) in _PLOTS.items()
        if name in names and name in curves
    ]
