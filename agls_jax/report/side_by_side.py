"""The page that sets several runs side by side: a few one by one, or a sweep by its settings."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from agls_jax.auditing.comparison import compare
from agls_jax.auditing.verdict import Finding, Result, finding
from agls_jax.metrics.calibration import BINS
from agls_jax.report import comparison, glossary, labels, sweep_figures, sweep_findings, sweep_plots
from agls_jax.report.page import MISSING, Page, Section, Table
from agls_jax.report.saved_run import SavedRun
from agls_jax.report.sweep import Setting, all_settings, differing, seed_of, text
from agls_jax.wording import count, some

Runs = Mapping[str, SavedRun]

_MOST_ONE_BY_ONE = 3
_MOST_UNFOLDED = 6


def _named(saved: Sequence[SavedRun], settings: Sequence[Setting]) -> Runs:
    """By their folders if those are short, and else by what differs."""
    folders = [[run.name for run in saved], [str(run.folder.path) for run in saved]]
    for names in folders:
        if len(set(names)) == len(saved) and max(map(len, names)) <= labels.SHORT:
            return dict(zip(names, saved, strict=True))
    label = {run.folder.path: each.label for each in settings for run in each.runs}
    seeds = len(set(map(seed_of, saved))) > 1
    names = [
        ", ".join([label[run.folder.path]] * (len(settings) > 1) + [f"seed={seed_of(run)}"] * seeds)
        for run in saved
    ]
    return dict(
        zip(names if len(set(names)) == len(saved) else labels.cut(folders[1]), saved, strict=True)
    )


def _paired(runs: Runs) -> Result | None:
    """A paired comparison of the finished runs, if all were scored on the same test images."""
    runs = {name: run for name, run in runs.items() if run.summary and "table" not in run.summary}
    if len(runs) < 2 or len({run.record.fingerprint.get("test") for run in runs.values()}) > 1:
        return None
    samples = [sample for run in runs.values() if (sample := run.sample("test"))]
    if len(samples) < len(runs):
        return None
    aligned = all(np.array_equal(sample.labels, samples[0].labels) for sample in samples)
    alike = all(sample.class_names == samples[0].class_names for sample in samples)
    return compare(list(runs), samples, BINS) if aligned and alike else None


def _paired_findings(paired: Result | None) -> list[Finding]:
    if paired is None:
        detail = "They have no results on one shared test set, so differences have no interval."
        return [finding("data", "plain", "The runs cannot be paired.", detail)]
    detail = "Another seed alone can move accuracy by as much: compare settings over several."
    caveat = finding("seeds", "plain", "Intervals cover the test images, not training.", detail)
    return [*comparison.findings(paired), caveat]


def _rounds(seeds: Mapping[str, Sequence[SavedRun]]) -> Section:
    agls = any(run.rounds and not run.self_trains for runs in seeds.values() for run in runs)
    title = "AGLS rounds" if agls else "Rounds"
    return Section(title, [glossary.ROUNDS] * agls, sweep_plots.by_round(seeds))


def _run_differences(runs: Runs) -> Section:
    settings = list(map(all_settings, runs.values()))
    rows = [
        [key, *(text(each.get(key, MISSING)) for each in settings)] for key in differing(settings)
    ]
    if not rows:
        return Section("Settings that differ", ["The runs have the same settings."])
    return Section("Settings that differ", tables=[Table(["key", *runs], rows)])


def _one_by_one(runs: Runs, settings: Sequence[Setting]) -> Page:
    paired, tables = _paired(runs), [sweep_figures.run_table(runs, folded=False)]
    if any(each.counted[1:] for each in settings):
        tables += sweep_figures.setting_tables(settings, sweep_findings.lead_metric(settings))
    return Page(
        f"Runs {labels.listed(list(runs))}",
        f"{len(runs)} runs side by side.",
        [
            *sweep_findings.left_out(settings),
            *sweep_findings.train_images(runs),
            *_paired_findings(paired),
        ],
        sections=[
            Section("Results", tables=tables),
            _run_differences(runs),
            _rounds({name: [run] for name, run in runs.items()}),
            *(comparison.sections(paired["models"]) if paired else []),
        ],
    )


def _in_full(settings: Sequence[Setting], keys: Sequence[str]) -> Table:
    rows = [
        [
            each.label,
            *(text(each.values.get(key, MISSING)) for key in keys),
            sweep_figures.folders_of(each.runs),
        ]
        for each in settings
    ]
    return Table(
        ["setting", *keys, "folders"], rows, "Each setting's keys and folders", folded=True
    )


def _against_first(settings: Sequence[Setting], first: SavedRun) -> list[Section]:
    """With one seed each, the test set's sampling is all that can be allowed for."""
    runs = {each.label: run for each in settings for run in each.counted}
    runs = dict(sorted(runs.items(), key=lambda item: item[1] is not first))
    if any(each.counted[1:] for each in settings) or not (paired := _paired(runs)):
        return []
    lead, *rest = comparison.sections(paired["models"])
    caveat = "Intervals cover the test images, not training."
    return [dataclasses.replace(lead, text=[*lead.text, caveat]), *rest]


def _sweep(runs: Runs, settings: Sequence[Setting]) -> Page:
    lead, keys = sweep_findings.lead_metric(settings), sweep_figures.keys_of(settings)
    order = [run.folder.path for each in settings for run in sorted(each.runs, key=seed_of)]
    ordered = dict(sorted(runs.items(), key=lambda item: order.index(item[1].folder.path)))
    tables = [
        *sweep_figures.setting_tables(settings, lead),
        sweep_figures.run_table(ordered, folded=len(runs) > _MOST_UNFOLDED),
        _in_full(settings, keys),
    ]
    seeds = {
        each.label + " (unfinished)" * (not each.counted): each.counted or each.runs[:1]
        for each in settings
    }
    return Page(
        f"Sweep of {some(keys, 3) or 'seed'}",
        f"{count(len(runs), 'run')} of {count(len(settings), 'setting')}. "
        "The runs of a setting differ only in seed.",
        [
            *sweep_findings.left_out(settings),
            *sweep_findings.train_images(runs),
            *sweep_findings.ranking(settings),
        ],
        sections=[
            Section("Results", plots=sweep_plots.by_setting(settings, lead), tables=tables),
            _rounds(seeds),
            *_against_first(settings, next(iter(runs.values()))),
        ],
    )


def side_by_side_page(saved: Sequence[SavedRun], settings: Sequence[Setting]) -> Page:
    """`settings` are the runs as `sweep.group` gives them."""
    runs, seeded = _named(saved, settings), any(each.counted[1:] for each in settings)
    few = len(saved) == 2 or (len(saved) <= _MOST_ONE_BY_ONE and not seeded)
    return _one_by_one(runs, settings) if few else _sweep(runs, settings)
