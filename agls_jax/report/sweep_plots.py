"""The plots of several runs: each setting's seeds, and its rounds."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from agls_jax.report import panels
from agls_jax.report.drawing import BLUE, ORANGE
from agls_jax.report.page import Plot
from agls_jax.report.panels import Curve, Frame
from agls_jax.report.run_plots import ROUND_PLOTS
from agls_jax.report.saved_run import SavedRun
from agls_jax.report.sweep import Setting, several_seeds
from agls_jax.report.sweep_figures import over_seeds, shown_metrics

_MOST_SETTINGS = 100
_TITLES = {
    "accuracy": "Test accuracy",
    "unseen_accuracy": "Unseen accuracy",
    "cross_validated_accuracy": "Cross-validated accuracy",
    "ece": "ECE before any temperature",
    "ece_with_temperature": "ECE of the saved model",
    "nll": "NLL before any temperature",
    "estimated_member_accuracy": "Estimated member accuracy",
}


def _seeds(settings: Sequence[Setting], metrics: Sequence[str], figure: Any) -> None:
    names = [panels.folded(each.label, 48) for each in settings]
    lines = max(name.count("\n") for name in names) + 1
    figure.set_figheight(0.8 + len(names) * max(0.14 + 0.14 * lines, 1.6 / max(len(names), 3)))
    grid = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    for axes, metric in zip(grid, metrics, strict=True):
        for place, (values, mean, std) in enumerate(over_seeds(each, metric) for each in settings):
            if mean is not None and std is not None:
                reach = [[min(std, mean)], [std if metric == "nll" else min(std, 1 - mean)]]
                axes.errorbar(mean, place, xerr=reach, fmt="|", color=ORANGE, ms=12, mew=2, lw=2)
            if values:
                heights = place + np.linspace(-0.25, 0.25, len(values) + 2)[1:-1]
                axes.plot(values, heights, "o", color=BLUE, alpha=0.75, mew=0, ms=5, zorder=3)
        axes.set_xlabel(_TITLES[metric])
        axes.locator_params(axis="x", nbins=4)
    grid[0].set_yticks(range(len(names)), names, size=9)
    grid[0].set_ylim(len(names) - 0.5, -0.5)


def by_setting(settings: Sequence[Setting], lead: str) -> list[Plot]:
    shown = settings[:_MOST_SETTINGS]
    wanted = (lead, "ece", "ece_with_temperature", "nll", "estimated_member_accuracy")
    known = shown_metrics([run for each in shown for run in each.counted])
    metrics = [m for m in wanted if m in known and any(over_seeds(s, m).values for s in shown)][:3]
    caption = "A dot is a run." + " Lower ECE is better." * ("ece" in metrics)
    if several_seeds(shown):
        caption += " Orange bars are the mean, and a standard deviation either side."
    caption += f" These are {len(shown)} of {len(settings):,}." * (len(settings) > len(shown))
    draw = partial(_seeds, shown, metrics)
    return [Plot("settings", "Each setting's seeds", caption, draw, wide=True)] * bool(metrics)


def _curve(runs: Sequence[SavedRun], key: str) -> Curve | None:
    """The runs' mean and deviation of `key`, over the rounds that they all have."""
    if not runs or (key != "accuracy" and runs[0].self_trains):
        return None
    each = (run.rounds[1::2] if key == "epsilon" else run.rounds for run in runs)
    rounds = [rows for rows in zip(*each, strict=False) if all(key in row for row in rows)]
    if not rounds:
        return None
    values = np.array([[row[key] for row in rows] for rows in rounds], dtype=float)
    band = values.std(1, ddof=1).tolist() if runs[1:] else None
    return Curve([rows[0]["round"] for rows in rounds], values.mean(1).tolist(), band)


def by_round(seeds: Mapping[str, Sequence[SavedRun]]) -> list[Plot]:
    """A curve for each name: the mean of its runs."""
    if not any(run.rounds[1:] for runs in seeds.values() for run in runs):
        return []
    several = any(runs[1:] for runs in seeds.values())
    mean = " Lines are means, and bands a standard deviation either side." * several
    return [
        plot
        for key, (label, caption) in reversed(ROUND_PLOTS.items())
        for plot in panels.plot(
            f"{key}_by_round",
            f"{label} by round",
            caption + mean,
            Frame("Round", label, whole=True),
            {name: _curve(runs, key) for name, runs in seeds.items()},
        )
    ]
