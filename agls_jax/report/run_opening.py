"""What a run's page opens with: its figures, the findings that call for action, and two plots."""

import dataclasses
from collections.abc import Sequence

from agls_jax.auditing.verdict import SLIGHT_ECE, Finding, Result, finding
from agls_jax.report import audit, labelling
from agls_jax.report.page import Section, Tile, number, span
from agls_jax.report.saved_run import SavedRun

MOST_ACTIONS = 4
_MOST_TILES = 6  # One row.
_ABOUT_TILES = ("overlap", "transductive", "agls", "self_train")
_FIRST_PLOTS = ("accuracy_by_round", "reliability", "training_loss")  # The first two that it has.


def alerts(run: SavedRun) -> list[Finding]:
    if not run.summary:
        shown = "This page shows how far it has come."
        if run.is_study and run.history:
            stage = run.history[-1]["stage"]
            shown = f"It has reached the stage '{stage}'. This page shows only its first models."
        detail = f"{shown} Run its command again to carry on."
        return [finding("unfinished", "bad", "The run has not finished.", detail)]
    return [finding("files", "bad", "This page is incomplete.", run.lacking)] * bool(run.lacking)


def _gain(run: SavedRun) -> list[Tile]:
    if not (run.selected_round and (change := run.summary.get("comparison"))):
        return []
    gain, *interval = (100 * change[key] for key in ("difference", "low", "high"))
    detail = f"{span(interval, 1, '+')} points of {change.get('accuracy', 'test')} accuracy"
    return [Tile("Gain over round 0", number(gain, 1, "+"), detail)]


def _later_ece(summary: Result, scaled: bool) -> float | None:
    """The saved model's test ECE, if it applies a temperature that the audit has not."""
    if scaled or not summary["temperature"]["method"]:
        return None
    return (summary.get("calibrated") or {}).get("ece")


def tiles(run: SavedRun, audited: Result, scaled: bool) -> list[Tile]:
    """The audit's, with the gain of any rounds. `scaled` says if it is after the temperature."""
    found = audit.tiles(audited)
    if (ece := _later_ece(run.summary, scaled)) is not None:
        after = f"{ece:.3f} after the temperature"
        found = [Tile(t.label, t.value, after) if t.label == "ECE" else t for t in found]
    return [*found[:1], *_gain(run), *found[1:]][:_MOST_TILES]


def _remedied(summary: Result, audited: Result, scaled: bool) -> bool:
    """Whether the saved model's temperature has dealt with the audit's miscalibration."""
    if (ece := _later_ece(summary, scaled)) is None:
        return not scaled and summary["temperature"]["method"] == "labels"
    return ece <= max(audited["calibration"]["noise_limit"], SLIGHT_ECE)


def calls_for_action(found: Finding, summary: Result, audited: Result | None, scaled: bool) -> bool:
    """Whether something hurt, is left to do, or keeps the figures from being taken as they are."""
    match found["topic"], found["tone"]:
        case "calibration", "bad" if audited:
            return not _remedied(summary, audited, scaled)
        case (_, "bad") | ("data" | "transductive", _):
            return True
        case "agls" | "self_train", "plain":  # A clear gain that may have another cause.
            return (summary.get("comparison") or {}).get("verdict") == "helped"
        case "folds", _:
            return bool(summary["cross_validated"].get("chosen"))
        case "suspects", _:
            return bool(summary["suspects"]["flagged"])
        case "foreign", _:
            return labelling.more_foreign_than_chance(summary)
    return False


def urgency(found: Finding) -> tuple[bool, bool]:
    """A key that sorts first what qualifies a headline figure, and then what went wrong."""
    return found["topic"] not in _ABOUT_TILES, found["tone"] != "bad"


def with_overview(sections: Sequence[Section], others: Sequence[Finding]) -> list[Section]:
    """Moves two plots to the front. The findings that call for no action follow them."""
    plots = {plot.name: plot for section in sections for plot in section.plots}
    first = [plots[name] for name in _FIRST_PLOTS if name in plots][:2]
    rest = [
        dataclasses.replace(section, plots=[plot for plot in section.plots if plot not in first])
        for section in sections
    ]
    return [Section("Overview", plots=first), Section("Other findings", findings=others), *rest]
