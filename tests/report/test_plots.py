"""Every kind of plot, with more series and longer names than it has room for."""

import itertools
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from agls_jax.report import audit_plots, drawing, run_plots, self_training, slices, study_plots
from agls_jax.report.abbreviation import abbreviate
from agls_jax.report.page import Plot

BIRDS = [f"Animalia Chordata Aves $5_^$ species {i} in its breeding plumage" for i in range(98)]
NAMES = ["W" * 80, "caf\udce9", *BIRDS]
RISING = np.linspace(0.99991, 0.99999, 201)  # Its ticks have long labels.


def saved_run(rounds, members):
    figures = ("epsilon", "accuracy", "member_accuracy", "cross_validated_accuracy")
    rows = [
        dict.fromkeys(figures, RISING[t]) | {"round": t, "taken_by_class": 999 * t + np.arange(100)}
        for t in range(rounds + 1)
    ]
    curves = dict.fromkeys(("member_loss", "member_train_accuracy"), range(members))
    history = [{"kind": "epoch", "stage": "", "round": row["round"]} | curves for row in rows]
    facts = {"selected_round": 1, "self_trains": False, "summary": {"class_names": NAMES}}
    return SimpleNamespace(rounds=rows, history=history, **facts)


def of_runs():
    long, short = saved_run(200, 20), saved_run(4, 6)
    for size, run in {"long": long, "short": short}.items():
        yield f"training, {size}", run_plots.training_plots(run)[0]
        yield f"taken, {size}", self_training.rounds_section(run).plots[0]
    yield "rounds", run_plots.round_plots(long)[-1]


def of_audits():
    edges, share = np.linspace(0, 1, 21), np.linspace(0.01, 0.99, 20)
    bins = {"lower": edges[:-1], "upper": edges[1:], "examples": [8888, 888_888, 8_888_888] * 7}
    bins |= {"examples": bins["examples"][:20], "interval": np.c_[share, share]}
    orders = ("confidence", "agreement", "ideal")
    curves = {
        "reliability": bins | {"confidence": share, "accuracy": share},
        "confidence": {"edges": edges, "counts": {"right": [10**6] * 20, "wrong": [1] * 20}},
        "hard_risk": {
            "coverage": share,
            "risk": dict.fromkeys(orders, share),
            "aurc": dict.fromkeys(orders, 0.5),
        },
        "agreement": {"classes": 100, "true_prob": [0.5], "agreement": [0.4], "correct": [True]},
    }
    yield from ((plot.name, plot) for plot in audit_plots.plots(curves, *curves))
    for size in (10, 16):
        counts = 8888 * (np.eye(size, dtype=int) + np.eye(size, k=1, dtype=int))
        matrix = {"confusion": {"classes": NAMES[:size], "counts": counts}}
        yield f"confusion of {size}", audit_plots.plots(matrix, "confusion")[0]
    row = {"column": "the hospital's ward " * 4, "examples": 9, "labelled": 9, "lags": False}
    row |= {"accuracy": 0.5, "accuracy_interval": [0.4, 0.6], "calibration_gap": 0.1}
    result = {"input": {"labelled": 900}, "calibration": None, "metrics": {"accuracy": 0.5}}
    rows = [row | {"value": name} for name in NAMES]
    yield "slices", slices.section(result | {"slices": rows}).plots[0]


def of_studies():
    rounds = {"rounds": [{"round": t, "accuracy": x} for t, x in enumerate(RISING)]}
    runs = dict.fromkeys(("agls", "restarts", "fixed_epsilon"), rounds)
    trials = [{"epsilon": epsilon, "accuracy": 0.9} for epsilon in (0.1, 0.2)]
    seeds = [{"item": seed, "runs": runs, "opt_ls": trials} for seed in range(20)]
    networks = [
        {"method": m, "auroc": x, "ece": x} for m, x in zip(NAMES, RISING[::10], strict=False)
    ]
    pairs = [
        {"diversity": source, "augment": augment, "hard_error": x, "hard_disagreement": x}
        for source in ("diff_init", "diff_order", "diff_data", "all_diff")
        for augment, x in ((False, RISING[0]), (True, RISING[-1]))
    ]
    for name, draw in {
        "gain of 8 seeds": partial(study_plots.gain_against_epsilon, seeds[:8]),
        "gain of 20 seeds": partial(study_plots.gain_against_epsilon, seeds),
        "controls": partial(study_plots.by_round, seeds, "accuracy", "Test accuracy"),
        "refinement": partial(study_plots.ece_against_auroc, networks),
        "ggde": partial(study_plots.error_against_disagreement, pairs, "hard"),
    }.items():
        yield name, Plot(name, "", "", draw, wide=name == "ggde")


PLOTS = dict([*of_runs(), *of_audits(), *of_studies()])


def ticks(axis):
    """Matplotlib also keeps labels for ticks beyond the limits, which it does not draw."""
    low, high = sorted(axis.get_view_interval())
    labels = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=False)
    return [label for place, label in labels if low <= place <= high]


def overlap(artists):
    boxes = [artist.get_window_extent() for artist in artists]
    return any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def all_differ(items):
    return len(set(items)) == len(items)


def look(key):
    if hasattr(key, "get_marker"):
        return key.get_color(), key.get_marker(), key.get_linestyle()
    return key.get_facecolor()


def assert_legible(figure):
    figure.draw_without_rendering()
    texts = list(figure.legends)
    for axes in figure.axes:
        rows, columns = ticks(axes.yaxis), ticks(axes.xaxis)
        texts += [*rows, *columns, axes.xaxis.label, axes.yaxis.label, axes.title]
        assert not overlap(rows) and not overlap(axes.texts)
        assert not overlap([label for label in columns if not label.get_rotation()])
        assert all(all_differ([label.get_text() for label in each]) for each in (rows, columns))
        assert not any(overlap([axes, legend]) for legend in figure.legends)
    for text in texts:
        box, bounds = text.get_window_extent(), figure.bbox.padded(1)
        assert not box.width or (bounds.contains(*box.min) and bounds.contains(*box.max)), text
    for legend in figure.legends:
        names = [text.get_text() for text in legend.texts]
        assert all_differ(names) and not any(name.startswith((" ", "_")) for name in names)
        assert all_differ([look(key) for key in legend.legend_handles])
    sizes = np.array([axes.get_position().size for axes in figure.axes])
    assert sizes.prod(axis=1).sum() > 0.35
    assert (sizes[0] * figure.get_size_inches() > 1.8).all()


@pytest.mark.parametrize("name", PLOTS)
def test_text_fits_and_the_axes_keep_their_room(name):
    with drawing.drawn(PLOTS[name]) as figure:
        assert_legible(figure)


@pytest.mark.parametrize(
    ("names", "short"),
    [
        (["cat", "$5  or\n$6"], ["cat", "$5 or $6"]),
        (BIRDS[10:12], ["…10 in its…", "…11 in its…"]),
        ([f"size=10,rate={x},decay=0" for x in (0.1, 0.15)], ["…0.1,decay=0", "…0.15,decay=0"]),
        (["a b", "a  b"], ["a b (1)", "a b (2)"]),
    ],
)
def test_long_names_keep_what_differs(names, short):
    assert abbreviate(names, 16) == short


@pytest.mark.parametrize("members", [1, 3])  # In a stopped study, only some members get a head.
def test_the_training_plots_leave_out_a_confidence_head(members):
    def epoch(stage, round_index, losses):
        row = {"kind": "epoch", "stage": stage, "round": round_index}
        return row | {"member_loss": losses, "member_train_accuracy": losses}

    history = [epoch("training", 0, [loss] * members) for loss in (2.0, 1.0)]
    run = SimpleNamespace(history=[*history, epoch("ConfidNet", 1, [0.01])], self_trains=False)
    plot = run_plots.training_plots(run)[0]
    assert "shaded" not in plot.caption
    with drawing.drawn(plot) as figure:
        assert [list(line.get_ydata()) for line in figure.axes[0].lines] == [[2.0, 1.0]] * members
