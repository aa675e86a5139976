"""The page that sets several runs side by side."""

from collections.abc import Mapping, Sequence

import numpy as np

from agls_jax.auditing.comparison import compare
from agls_jax.auditing.verdict import Finding, Result, finding
from agls_jax.metrics.calibration import BINS
from agls_jax.report import comparison, glossary, run_findings, run_plots
from agls_jax.report.page import MISSING, Page, Section, Table, number
from agls_jax.report.runs import HEADLINE_METRICS
from agls_jax.report.saved_run import SavedRun
from agls_jax.wording import some

Runs = Mapping[str, SavedRun]


def _results(runs: Runs) -> Table:
    rows = [
        [
            name,
            MISSING if run.selected_round is None else str(run.selected_round),
            number((run.summary.get("baseline") or {}).get("accuracy")),
            *(number(run.returned.get(metric)) for metric in HEADLINE_METRICS),
            number((run.summary.get("calibrated") or {}).get("ece")),
        ]
        for name, run in runs.items()
    ]
    names = [name.replace("_", " ") for name in HEADLINE_METRICS]  # These wrap, so the table fits.
    header = ["run", "round", "baseline accuracy", *names, "ece with temperature"]
    return Table(header, rows, note="The ensemble that each run returns, on its own test set.")


def _differences(runs: Runs) -> Section:
    settings = [run.settings for run in runs.values()]
    keys = dict.fromkeys(key for each in settings for key in each)
    rows = [[key, *(str(each.get(key, MISSING)) for each in settings)] for key in keys]
    rows = [row for row in rows if len(set(row[1:])) > 1]
    if not rows:
        return Section("Settings that differ", ["The runs have the same settings."])
    return Section("Settings that differ", tables=[Table(["key", *runs], rows)])


def _paired(runs: Runs) -> Result | None:
    """A paired comparison, if every run was scored on the same test images."""
    if len({run.record.fingerprint.get("test") for run in runs.values()}) > 1:
        return None
    samples = [sample for run in runs.values() if (sample := run.sample("test"))]
    if len(samples) < len(runs):
        return None
    aligned = all(np.array_equal(sample.labels, samples[0].labels) for sample in samples)
    alike = all(sample.class_names == samples[0].class_names for sample in samples)
    return compare(list(runs), samples, BINS) if aligned and alike else None


def _findings(runs: Runs, paired: Result | None) -> list[Finding]:
    found = [
        finding("unfinished", "bad", f"{name} has not finished.")
        for name, run in runs.items()
        if not run.summary
    ]
    for name, run in runs.items():
        for each in run_findings.train_images(run.summary):
            found.append(each | {"headline": f"{name}: {each['headline']}"})
    if paired is None:
        detail = "They have no results on one shared test set, so differences have no interval."
        return [*found, finding("data", "plain", "The runs cannot be paired.", detail)]
    detail = "Another seed alone can move accuracy by as much: compare settings over several."
    caveat = finding("seeds", "plain", "Intervals cover the test images, not training.", detail)
    return [*paired["verdict"], caveat]


def side_by_side_page(saved: Sequence[SavedRun]) -> Page:
    distinct = len({run.name for run in saved}) == len(saved)
    runs = {run.name if distinct else str(run.folder.path): run for run in saved}
    paired, by_round = _paired(runs), run_plots.rival_round_plots(runs)
    agls = any(run.rounds and not run.self_trains for run in saved)
    return Page(
        f"Runs {some(list(runs), 4)}",
        f"{len(runs)} runs side by side.",
        _findings(runs, paired),
        sections=[
            Section("Results", tables=[_results(runs)]),
            _differences(runs),
            Section("AGLS rounds" if agls else "Rounds", [glossary.ROUNDS] * agls, by_round),
            *(comparison.sections(paired) if paired else []),
        ],
    )
