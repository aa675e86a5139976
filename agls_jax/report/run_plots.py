"""The plots of training and of the AGLS rounds."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from agls_jax.report.drawing import BLUE, GUIDE, ORANGE, legend, whole_ticks
from agls_jax.report.page import Plot
from agls_jax.report.saved_run import SavedRun
from agls_jax.runs.folder import CHOOSING_WEIGHT_DECAY

Rows = Sequence[Mapping[str, Any]]

_MOST_NAMED_MEMBERS = 6
_MOST_MARKERS = 40
_MOST_JOINED_ROUNDS = 40  # Rounds alternate, so a line through more of them fills the plot.
_DOTS: dict[str, Any] = {"marker": ".", "markersize": 3, "linestyle": "none"}


def _training(epochs: Rows, key: str, label: str, figure: Any) -> None:
    axes, rounds = figure.subplots(), np.array([row["round"] for row in epochs])
    # In self-training, the twins follow the members.
    values = np.array([row[key][: len(epochs[0][key])] for row in epochs], dtype=float)
    style = {"marker": "." * (len(epochs) <= _MOST_MARKERS), "linewidth": 1.2}
    if rounds.max() > _MOST_JOINED_ROUNDS:
        style = _DOTS
    else:
        for smoothed in np.unique(rounds[rounds % 2 == 1]):
            first, last = np.flatnonzero(rounds == smoothed)[[0, -1]]
            axes.axvspan(first + 0.5, last + 1.5, color=ORANGE, alpha=0.12, linewidth=0)
    names = [f"member {member}" for member in range(values.shape[1])]
    if len(names) > _MOST_NAMED_MEMBERS:
        names, style = [f"each of {len(names)} members"], style | {"color": BLUE, "alpha": 0.4}
    lines = axes.plot(np.arange(len(epochs)) + 1, values, **style)
    for line, name in zip(lines, names, strict=False):
        line.set_label(name)
    axes.set(xlabel="Epoch", ylabel=label)
    whole_ticks(axes)
    legend(axes)


def training_plots(run: SavedRun) -> list[Plot]:
    """Loss and accuracy in the first stage and its rounds. A confidence head has another loss."""
    of_rounds = next((row["stage"] for row in run.history if row["kind"] == "round"), None)
    epochs = [row for row in run.history if row["kind"] == "epoch"]
    epochs = [row for row in epochs if row["stage"] != CHOOSING_WEIGHT_DECAY]
    epochs = [row for row in epochs if row["stage"] in (epochs[0]["stage"], of_rounds)]
    if not epochs:
        return []
    kind = "Odd" if run.self_trains else "Smoothed"
    shaded = f" {kind} rounds are shaded." * (0 < epochs[-1]["round"] <= _MOST_JOINED_ROUNDS)
    return [
        Plot(
            "training_loss",
            "Training loss",
            "Each member's mean over an epoch." + shaded,
            partial(_training, epochs, "member_loss", "Loss"),
        ),
        Plot(
            "training_accuracy",
            "Training accuracy",
            "Counted as each epoch runs, on the examples as they are trained on." + shaded,
            partial(_training, epochs, "member_train_accuracy", "Accuracy"),
        ),
    ]


def by_round(
    lines: Mapping[str, tuple[Rows, str]], label: str, mark: int | None, figure: Any
) -> None:
    axes = figure.subplots()
    for name, (rows, key) in lines.items():
        style = _DOTS if len(rows) > _MOST_JOINED_ROUNDS + 1 else {"marker": "o"}
        axes.plot([row["round"] for row in rows], [row[key] for row in rows], label=name, **style)
    if mark is not None:
        axes.axvline(mark, label="selected round", **GUIDE)
    axes.set(xlabel="Round", ylabel=label)
    whole_ticks(axes)
    legend(axes)


ROUND_PLOTS = {
    "epsilon": ("Epsilon", "The label smoothing of each odd round."),
    "soft_agreement": (
        "Soft agreement",
        "Of classes drawn from the members' probabilities, on the unlabelled set. Smoothing lowers "
        "it, so only standard rounds set epsilon.",
    ),
    "hard_agreement": (
        "Hard agreement",
        "Of the members' predictions, on the unlabelled set. The highest round is kept.",
    ),
    "accuracy": ("Test accuracy", "Test labels play no part in choosing a round."),
}


def round_plots(run: SavedRun) -> list[Plot]:
    if len(rows := run.rounds) < 2:
        return []
    lines = {
        "epsilon": {"epsilon": (rows[1::2], "epsilon")},
        "soft_agreement": {"pairs": (rows, "soft_agreement"), "self": (rows, "self_agreement")},
        "hard_agreement": {"hard agreement": (rows, "hard_agreement")},
        "accuracy": {"ensemble": (rows, "accuracy"), "members' mean": (rows, "member_accuracy")},
    }
    plots = []
    for name, (label, caption) in ROUND_PLOTS.items():
        drawn = {
            text: (shown, key)
            for text, (shown, key) in lines[name].items()
            if shown and key in shown[0]
        }
        if drawn:
            draw = partial(by_round, drawn, label, run.selected_round)
            plots.append(Plot(f"{name}_by_round", f"{label} by round", caption, draw))
    return plots
