"""The studies' plots. Each function draws a summary's records on an empty figure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agls_jax.report.drawing import (
    BLUE,
    COLOURS,
    GREY,
    GUIDE,
    ORANGE,
    legend,
    name_rows,
    whole_ticks,
)
from agls_jax.report.study_findings import LOST, rule_name

Records = Sequence[Mapping[str, Any]]

_KINDS = {"hard": BLUE, "soft": ORANGE}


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
    """A line for each seed. More seeds than there are colours are grey, behind their mean."""
    axes, many = figure.subplots(), len(seeds) > len(COLOURS)
    epsilons = sorted({trial["epsilon"] for seed in seeds for trial in seed["opt_ls"]})
    gains: dict[float, list[float]] = {epsilon: [] for epsilon in epsilons}
    for seed in seeds:
        baseline, trials = seed["runs"]["agls"]["rounds"][0]["accuracy"], seed["opt_ls"]
        tried = sorted(_distinct(trials, "epsilon"))
        for epsilon in tried:
            accuracy = np.mean([t["accuracy"] for t in trials if t["epsilon"] == epsilon])
            gains[epsilon].append(100 * (accuracy - baseline))
        style = {"color": GREY, "alpha": 0.4} if many else {"label": f"seed {seed['item']}"}
        (line,) = axes.plot(tried, [gains[epsilon][-1] for epsilon in tried], "o-", **style)
    if many:
        line.set_label(f"each of {len(seeds)} seeds")
        means = [np.mean(each) for each in gains.values()]
        axes.plot(epsilons, means, "o-", color=BLUE, linewidth=2.4, label="their mean")
    axes.axhline(0, **GUIDE)
    axes.set(xlabel="Fixed epsilon", ylabel="Gain in test accuracy, points")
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
    whole_ticks(axes)
    legend(axes)


def ece_against_auroc(trials: Records, figure: Any) -> None:
    axes = figure.subplots()
    for method in _distinct(trials, "method"):
        own = [trial for trial in trials if trial["method"] == method]
        axes.plot([t["auroc"] for t in own], [t["ece"] for t in own], "o", label=method)
    axes.set(xlabel="AUROC (higher is better refined)", ylabel="ECE (lower is better calibrated)")
    legend(axes)


def accuracy_lost(rows: Records, figure: Any) -> None:
    """From the summary's `choice`, whose last row is the mean of the others."""
    axes, (*sources, mean) = figure.subplots(), rows
    rules = [key for key in mean if key.startswith(LOST) and mean[key] is not None]
    axes.barh(range(len(rules)), [100 * mean[rule] for rule in rules], height=0.6, alpha=0.7)
    for row in sources:
        axes.plot([100 * row[rule] for rule in rules], range(len(rules)), "o", color="black")
    name_rows(axes, list(map(rule_name, rules)))
    axes.set(xlabel="Points of accuracy under the best setting", xlim=(0, None))


def _by_train_size(rows: Records, figure: Any, label: str) -> tuple[Any, dict[str, np.ndarray]]:
    """Axes with a tick for each size, and the table's columns, with NaN for what is undefined."""
    axes = figure.subplots()
    columns = {key: np.array([row[key] for row in rows], float) for key in rows[0]}
    axes.set(xscale="log", xlabel="Train examples", ylabel=label)
    ticks = [row["train_size"] for row in rows][:: 1 + len(rows) // 9]
    axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
    axes.minorticks_off()
    return axes, columns


def ratio_by_train_size(rows: Records, figure: Any) -> None:
    axes, columns = _by_train_size(rows, figure, "Error / disagreement")
    for kind, colour in _KINDS.items():
        ratio, low, high = (columns[f"{kind}_ratio{end}"] for end in ("", "_low", "_high"))
        axes.plot(columns["train_size"], ratio, "o-", color=colour, label=kind)
        axes.fill_between(columns["train_size"], low, high, color=colour, alpha=0.2, linewidth=0)
    axes.axhline(1, **GUIDE)
    legend(axes)


def error_by_train_size(rows: Records, figure: Any) -> None:
    axes, columns = _by_train_size(rows, figure, "Share of examples")
    for kind, colour in _KINDS.items():
        for name, style in (("error", "o-"), ("disagreement", "s--")):
            values = columns[f"{kind}_{name}"]
            axes.plot(columns["train_size"], values, style, color=colour, label=f"{kind} {name}")
    legend(axes)
