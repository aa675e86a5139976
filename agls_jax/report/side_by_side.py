"""The page that sets several runs side by side: a few one by one, or a sweep by its settings."""

import dataclasses
from collections.abc import Mapping, Sequence

from agls_jax.auditing.verdict import Finding, finding
from agls_jax.report import sweep_figures, sweep_findings, sweep_plots
from agls_jax.report.abbreviation import LONGEST_NAME, SHORT_NAME, abbreviate, listed
from agls_jax.report.page import MISSING, Page, Section, Table
from agls_jax.report.paired_runs import Runs, pair
from agls_jax.report.saved_run import SavedRun
from agls_jax.report.sweep import Setting, differing, several_seeds, text
from agls_jax.wording import count, some

_MOST_ONE_BY_ONE = 3
_MOST_UNFOLDED = 6
_MOST_SEEDS_PAIRED = 12
_SAID_FIRST = ("accuracy", "calibration")


def _named(saved: Sequence[SavedRun], settings: Sequence[Setting]) -> Runs:
    """Names the runs by their folders if those are short, and else by the settings that differ."""
    folders = [[run.name for run in saved], [str(run.folder.path) for run in saved]]
    for names in folders:
        if len(set(names)) == len(saved) and max(map(len, names)) <= SHORT_NAME:
            return dict(zip(names, saved, strict=True))
    label = {run.folder.path: each.label for each in settings for run in each.runs}
    seeds = len({run.seed for run in saved}) > 1
    names = [
        ", ".join([label[run.folder.path]] * (len(settings) > 1) + [f"seed={run.seed}"] * seeds)
        if run.folder.path in label
        else run.name
        for run in saved
    ]
    if len(set(names) - {""}) < len(saved):
        names = abbreviate(folders[1], LONGEST_NAME)
    return dict(zip(names, saved, strict=True))


def _caveats(runs: Runs, settings: Sequence[Setting]) -> list[Finding]:
    ensembles = _ensembles(runs)
    return [
        *sweep_findings.left_out(settings, [run for run in runs.values() if run.is_study]),
        *sweep_findings.changed_data(list(ensembles.values())),
        *sweep_findings.train_images(ensembles),
    ]


def _ensembles(runs: Runs) -> Runs:
    return {name: run for name, run in runs.items() if not run.is_study}


def _rounds(seeds: Mapping[str, Sequence[SavedRun]]) -> Section:
    agls = any(run.rounds and not run.self_trains for runs in seeds.values() for run in runs)
    return Section("AGLS rounds" if agls else "Rounds", plots=sweep_plots.by_round(seeds))


def _run_differences(runs: Runs) -> Section:
    settings = [run.all_settings for run in runs.values()]
    rows = [
        [key, *(text(each.get(key, MISSING)) for each in settings)] for key in differing(settings)
    ]
    if not rows:
        return Section("Settings that differ", ["The runs have the same settings."])
    return Section("Settings that differ", tables=[Table(["key", *runs], rows)])


def _one_by_one(runs: Runs, settings: Sequence[Setting]) -> Page:
    ensembles, lead = _ensembles(runs), sweep_findings.lead_metric(settings)
    paired, tables = pair(runs), sweep_figures.run_table(ensembles, lead, folded=False)
    if several_seeds(settings):
        tables += sweep_figures.setting_tables(settings, lead)
    return Page(
        f"Runs {listed(list(runs))}",
        f"{count(len(runs), 'run')} side by side.",
        [*_caveats(runs, settings), *paired.findings, *sweep_findings.warnings(ensembles)],
        sections=[
            Section("Results", tables=tables),
            *[_run_differences(runs)] * (len(runs) > 1),
            _rounds({name: [run] for name, run in ensembles.items()}),
            *paired.sections(),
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


def _against_leader(
    runs: Runs, settings: Sequence[Setting], lead: str
) -> tuple[list[Finding], list[Section]]:
    """Compares each run with the best, if they are few or each setting has only one seed."""
    counted = {run.folder.path: each.label for each in settings for run in each.counted}
    single = not several_seeds(settings)
    chosen = {
        counted[path] if single else name: run
        for name, run in runs.items()
        if (path := run.folder.path) in counted
    }
    if not chosen or (not single and len(chosen) > _MOST_SEEDS_PAIRED):
        return [], []
    leader = max(chosen, key=lambda name: sweep_figures.metric_of(chosen[name], lead) or 0)
    paired = pair({leader: chosen[leader]} | dict(chosen))
    said = [each for each in paired.findings if single and each["topic"] in _SAID_FIRST]
    # That the leader is ahead is no bad news.
    plain = [finding(each["topic"], "plain", each["headline"], each["detail"]) for each in said]
    return plain, paired.in_brief(list(chosen), said)


def _sweep(runs: Runs, settings: Sequence[Setting]) -> Page:
    lead, keys = sweep_findings.lead_metric(settings), sweep_figures.keys_of(settings)
    names = {run.folder.path: name for name, run in runs.items()}
    ordered = {
        names[run.folder.path]: run
        for each in settings
        for run in sorted(each.runs, key=lambda run: run.seed)
    }
    tables = [
        *sweep_figures.setting_tables(settings, lead),
        *sweep_figures.run_table(ordered, lead, folded=len(ordered) > _MOST_UNFOLDED),
        _in_full(settings, keys),
    ]
    seeds = {
        each.label + " (unfinished)" * (not each.counted): each.counted or each.runs[:1]
        for each in settings
    }
    size = f"{count(len(ordered), 'run')} in {count(len(settings), 'setting')}"
    subtitle = f"{size}. The runs of a setting differ only in seed."
    if len(ordered) == len(settings):
        subtitle = f"{count(len(settings), 'setting')}, with one run each."
    findings, paired = _against_leader(ordered, settings, lead)
    return Page(
        f"Sweep of {some(keys, 3) or 'seed'}",
        subtitle,
        [
            *_caveats(runs, settings),
            *sweep_findings.ranking(settings),
            *findings,
            *sweep_findings.warnings(ordered),
        ],
        sections=[
            Section("Results", plots=sweep_plots.by_setting(settings, lead), tables=tables),
            _rounds(seeds),
            *paired,
        ],
    )


def side_by_side_page(
    saved: Sequence[SavedRun], settings: Sequence[Setting], unreadable: Sequence[str] = ()
) -> Page:
    """`settings` come from `sweep.group`. `unreadable` has a reason for each folder left out."""
    runs = _named(saved, settings)
    size = len(_ensembles(runs))
    few = size <= 2 or (size <= _MOST_ONE_BY_ONE and not several_seeds(settings))
    page = _one_by_one(runs, settings) if few else _sweep(runs, settings)
    return dataclasses.replace(page, alerts=list(sweep_findings.unreadable(unreadable)))
