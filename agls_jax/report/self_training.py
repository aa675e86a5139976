"""The parts of a run's page about folds and self-training."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from agls_jax.auditing.verdict import Finding, Result, finding
from agls_jax.report import run_plots
from agls_jax.report.cells import table_of, table_of_records
from agls_jax.report.drawing import legend, name_rows, whole_ticks
from agls_jax.report.page import Plot, Section, span
from agls_jax.report.saved_run import SavedRun
from agls_jax.wording import count, some

_MOST_CLASSES = 20
_MOST_NAMED_ROUNDS = 4
_MOST_SHADES = 12
_MOST_OPEN_ROUNDS = 15
_COLUMNS = ("round", "epochs", "share", "taken", "foreign")
_ACCURACIES = {
    "cross_validated_accuracy": "cross-validated",
    "calibration_accuracy": "calibration",
    "accuracy": "test",
}
_METHOD = (
    "Round 0 trains on the labels alone. In each later round, among the pile's examples that are "
    "not foreign and on which all members agree, each predicted class gives its surest share. "
    "Foreign examples are those that look unlike the labelled ones; some that belong are among "
    "them. The pile's own labels, if it has any, are never read."
)


def cross_validated(summary: Result) -> Iterator[Finding]:
    if "cross_validated" not in summary:
        return
    if (figures := summary["cross_validated"]) is None:
        detail = "A class's only example cannot be left out. Label a second of each class."
        yield finding("folds", "bad", "Nothing could be cross-validated.", detail)
        return
    headline = (
        f"Cross-validated accuracy is {figures['accuracy']:.3f} (95% interval "
        f"{span(figures['accuracy_interval'], 3)})."
    )
    detail = (
        f"It is that of {count(figures['examples'], 'labelled example')}, each predicted by a "
        "member that left it out. It holds for new examples only if they are like those."
    )
    if chosen := figures.get("chosen"):
        detail += (
            f" But {chosen:,} of them were picked by 'agls suggest', and there are too few others: "
            "they are no fair sample, so this may be far off. 'agls suggest --purpose=check' "
            "measures the pile's accuracy."
        )
    elif left_out := figures.get("chosen_left_out"):
        detail += f" The {left_out:,} that 'agls suggest' picked train, but are no fair sample."
    if len(summary.get("rounds", ())) > 1 and summary["task"] == "self_train":
        detail += " So that no label leaks, those members self-trained apart from the saved ones."
    if missing := figures["classes_left_out"]:
        names = some([f"'{name}'" for name in missing], 10)
        others = ", or only picked ones" * bool(figures.get("chosen_left_out"))
        detail += f" It says nothing of the classes with under two examples{others}: {names}."
    yield finding("folds", "plain", headline, detail)


def weight_decay_section(summary: Result) -> Section:
    choice = summary.get("weight_decay")
    if not choice or not choice["tried"]:
        return Section("Weight decay")
    tried = sorted(choice["tried"], key=lambda row: row["weight_decay"])
    marked = [i for i, row in enumerate(tried) if row["weight_decay"] == choice["value"]]
    note = (
        "Cross-validated, on the labels alone. The marked one is used: the middle one, unless "
        "another's Brier score, after a temperature, is better by two standard errors."
    )
    return Section("Weight decay", tables=[table_of_records(tried, note=note, marked=marked)])


def _taken_by_class(names: list[str], taken: np.ndarray, figure: Any) -> None:
    """`taken` is `[rounds, classes]`. Later rounds take more, and lie behind the earlier ones."""
    from matplotlib import cm, colors

    axes, shown = figure.subplots(), np.argsort(-taken[-1], kind="stable")[:_MOST_CLASSES]
    scale = cm.ScalarMappable(colors.Normalize(1, max(len(taken), 2)), "viridis")
    for t in np.unique(np.linspace(1, len(taken), _MOST_SHADES).round().astype(int)):
        style = {"color": scale.to_rgba(t), "zorder": 1 + 1 / t}
        axes.barh(range(len(shown)), taken[t - 1, shown], **style)[0].set_label(f"round {t}")
    name_rows(axes, [names[i] for i in shown])
    axes.set_xlabel("Examples taken")
    whole_ticks(axes)
    if len(taken) <= _MOST_NAMED_ROUNDS:
        legend(axes)
    else:
        figure.colorbar(scale, ax=axes, label="Round").locator.set_params(integer=True)


def rounds_section(run: SavedRun) -> Section:
    rows = run.rounds
    if len(rows) < 2:
        return Section("Self-training")
    accuracies = {key: name for key, name in _ACCURACIES.items() if key in rows[0]}
    header = [*_COLUMNS, *(f"{name} accuracy" for name in accuracies.values())]
    cells = [[row.get(key) for key in (*_COLUMNS, *accuracies)] for row in rows]
    marked = [] if run.selected_round is None else [run.selected_round]
    note = "The returned round is marked. Test labels play no part in choosing it."
    long = len(rows) > _MOST_OPEN_ROUNDS
    by_round = table_of(header, cells, title="Each round", note=note, marked=marked, folded=long)

    taken = np.array([row["taken_by_class"] for row in rows[1:]])
    names = run.summary.get("class_names") or [f"class {i}" for i in range(taken.shape[1])]
    many = len(names) > _MOST_CLASSES
    by_class = table_of(
        ["class", *(f"round {row['round']}" for row in rows[1:])],
        ([name, *counts] for name, counts in zip(names, taken.T.tolist(), strict=True)),
        title="Examples taken from the pile",
        folded=many or long,
    )
    caption = "By predicted class." + many * f" These {_MOST_CLASSES} classes gave the most."
    plots = [
        Plot(
            "taken_by_class", "Taken from the pile", caption, partial(_taken_by_class, names, taken)
        )
    ]
    if lines := {name: (rows, key) for key, name in accuracies.items()}:
        draw = partial(run_plots.by_round, lines, "Accuracy", run.selected_round)
        caption = "Cross-validated and calibration labels can undo the rounds; test labels cannot."
        plots.append(Plot("accuracy_by_round", "Accuracy by round", caption, draw))
    return Section("Self-training", [_METHOD], plots, [by_round, by_class])
