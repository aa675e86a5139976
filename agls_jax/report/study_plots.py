"""The studies' plots. Each function draws a summary's records on an empty figure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agls_jax.report.drawing import COLOURS, GUIDE, legend

Records = Sequence[Mapping[str, Any]]


def _distinct(records: Records, key: str) -> list[Any]:
    return list(dict.fromkeys(record[key] for record in records))


def error_against_disagreement(pairs: Records, kind: str, figure: Any) -> None:
    sources = _distinct(pairs, "diversity")
    panels = figure.subplots(1, len(sources), sharex=True, sharey=True, squeeze=False)[0]
    for axes, source in zip(panels, sources, strict=True):
        for augment, name in ((False, "plain"), (True, "augmented")):
            own = [p for p in pairs if (p["diversity"], p["augment"]) == (source, augment)]
            points = ([pair[f"{kind}_{key}"] for pair in own] for key in ("disagreement", "error"))
            axes.plot(*points, "o", alpha=0.8, label=name)
        axes.axline((pairs[0][f"{kind}_error"],) * 2, slope=1, label="y = x", **GUIDE)
        axes.set(title=source, xlabel=f"{kind.capitalize()} disagreement")
    panels[0].set_ylabel(f"{kind.capitalize()} error")
    legend(panels[0])


def gain_against_epsilon(seeds: Records, figure: Any) -> None:
    axes = figure.subplots()
    for index, seed in enumerate(seeds):
        baseline, trials = seed["runs"]["agls"]["rounds"][0]["accuracy"], seed["opt_ls"]
        epsilons = sorted(_distinct(trials, "epsilon"))
        means = [np.mean([t["accuracy"] for t in trials if t["epsilon"] == e]) for e in epsilons]
        gains = 100 * (np.array(means) - baseline)
        colour = COLOURS[index % len(COLOURS)]
        axes.plot(epsilons, gains, "o-", color=colour, label=f"seed {seed['item']}")
    axes.axhline(0, **GUIDE)
    axes.set(xlabel="Fixed epsilon", ylabel="Test accuracy over the baseline, points")
    legend(axes)


def by_round(seeds: Records, key: str, label: str, figure: Any) -> None:
    """The mean over seeds for AGLS and each control, and the range that the seeds span."""
    axes, shown = figure.subplots(), slice(1, None, 2) if key == "epsilon" else slice(None)
    for method in seeds[0]["runs"]:
        runs = [seed["runs"][method]["rounds"][shown] for seed in seeds]
        rounds = [row["round"] for row in runs[0]]
        values = np.array([[row[key] for row in rows] for rows in runs])
        (line,) = axes.plot(rounds, values.mean(axis=0), ".-", label=method)
        axes.fill_between(rounds, values.min(0), values.max(0), color=line.get_color(), alpha=0.12)
    axes.set(xlabel="Round", ylabel=label)
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    legend(axes)


def ece_against_auroc(trials: Records, figure: Any) -> None:
    axes = figure.subplots()
    for method in _distinct(trials, "method"):
        own = [trial for trial in trials if trial["method"] == method]
        axes.plot([t["auroc"] for t in own], [t["ece"] for t in own], "o", label=method)
    axes.set(xlabel="AUROC (higher is better refined)", ylabel="ECE (lower is better calibrated)")
    legend(axes)
