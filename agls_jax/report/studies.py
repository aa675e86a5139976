"""A study's page: its table, its plots, and how to read them."""

from dataclasses import replace
from functools import partial

from agls_jax.auditing.verdict import Result, finding
from agls_jax.report import glossary, run_findings, study_findings, study_plots
from agls_jax.report.cells import table_of_records
from agls_jax.report.page import Page, Plot, Section
from agls_jax.report.runs import setup_section
from agls_jax.report.saved_run import SavedRun
from agls_jax.runs import shifted_records

_QUESTIONS = {
    "ggde": "Does disagreement equal error?",
    "smoothing": "Does AGLS beat its baseline, tuned label smoothing and plain restarts?",
    "refinement": "Do the methods that calibrate also tell right answers from wrong ones?",
    "train_size": "How little data does disagreement need to equal error?",
}
_SPREAD = "Means over seeds, with their standard deviation."
_BY_ROUND = {
    "epsilon": "Epsilon",
    "accuracy": "Test accuracy",
    "hard_agreement": "Hard agreement",
}
_AS_THE_TEST_SET = "This set takes the test set's place here, in every figure and every choice."
_ON_ANY_TEST_SET = ("epsilon_by_round", "hard_agreement_by_round")


def _ggde(summary: Result) -> list[Section]:
    pairs = [pair for pair in summary["records"] if not pair["diverged"]]
    plots = [
        Plot(
            f"{kind}_error_against_disagreement",
            f"{kind.capitalize()} error against disagreement",
            "A point for each pair of members. Above the line, disagreement understates error.",
            partial(study_plots.error_against_disagreement, pairs, kind),
            wide=True,
        )
        for kind in ("hard", "soft")
        if pairs
    ]
    tests = summary["statistics"]
    ours = [{k: v for k, v in row.items() if "_p_" not in k} for row in tests]
    names = ("kind", "diversity")
    theirs = [{k: v for k, v in row.items() if "_p_" in k or k in names} for row in tests]
    tables = [
        table_of_records(
            ours,
            note="ratio is the mean of error / disagreement. A small p_MARGIN shows that, on these "
            "test images, it lies within that margin of 1 (two one-sided t-tests). For new images "
            "read ratio_low and ratio_high, a 95% interval that allows for the test set's size.",
        ),
        table_of_records(
            theirs,
            title="The thesis's test, for comparison only",
            note="It ignores the mean of the ratios, so a steady ratio of 2 would pass.",
        ),
        table_of_records(summary["table"], title="Each pair", folded=True),
    ]
    return [Section("Results", [glossary.HARD_AND_SOFT], plots, tables), *_choice(summary)]


def _choice(summary: Result) -> list[Section]:
    if not (rows := summary.get("choice")):
        return []
    note = (
        "The pair's accuracy that is lost, against the best setting, by choosing in each way. A "
        "choice is made on one half of the examples and judged on the other, both ways round. "
        "Labels are drawn from the first half several times; that takes 200 examples. Agreement "
        "never chooses a collapsed pair, whose members agree by naming one class."
    )
    caption = "Bars are means, and points the sources of randomness. Lower is better."
    draw = partial(study_plots.accuracy_lost, rows)
    plot = Plot("accuracy_lost", "Accuracy lost by each way of choosing", caption, draw)
    table = table_of_records(rows, note=note)
    return [Section("Can agreement choose the setting?", plots=[plot], tables=[table])]


def _train_size(summary: Result) -> list[Section]:
    rows = summary["table"]
    plots = [
        Plot(
            "ratio_by_train_size",
            "Error / disagreement by train size",
            "Bands are 95% intervals. Above 1, agreement overstates a member's accuracy.",
            partial(study_plots.ratio_by_train_size, rows),
        ),
        Plot(
            "error_by_train_size",
            "Error and disagreement by train size",
            "Means over seeds.",
            partial(study_plots.error_by_train_size, rows),
        ),
    ]
    note = (
        f"{_SPREAD} ratio is the mean of error / disagreement; ratio_low and ratio_high are a 95% "
        "interval over seeds that also allows for the test set's size."
    )
    tables = [
        table_of_records(
            [
                {k.removeprefix(f"{kind}_"): v for k, v in row.items() if not k.startswith(other)}
                for row in rows
            ],
            title=kind.capitalize(),
            note=note * (kind == "soft"),
        )
        for kind, other in (("hard", "soft"), ("soft", ("hard", "seeds", "train_accuracy")))
    ]
    trained = any(row["seeds"] for row in rows)
    return [Section("Results", [glossary.HARD_AND_SOFT], plots * trained, tables)]


def _smoothing(summary: Result) -> list[Section]:
    seeds = summary["records"]
    gain = partial(study_plots.gain_against_epsilon, seeds)
    plots = [
        Plot(
            "gain_against_epsilon",
            "Gain against epsilon",
            "After one round, over the baseline.",
            gain,
        )
    ]
    for key, label in _BY_ROUND.items():
        draw = partial(study_plots.by_round, seeds, key, label)
        caption = "The mean over seeds, and their range."
        plots.append(Plot(f"{key}_by_round", f"{label} by round", caption, draw))
    note = (
        f"{_SPREAD} gain is over the same seed's baseline, and epochs are those after it. An "
        "oracle figure was chosen with the test labels. The controls, restarts and fixed_epsilon, "
        "get AGLS's epochs and select a round as it does; _last is the last round instead. "
        f"The best fixed epsilon, by seed: {', '.join(map(str, summary['best_epsilons']))}."
    )
    table = table_of_records(summary["table"], note=f"{note} {glossary.ECE_AND_ECCE}")
    return [Section("Results", tables=[table]), Section("The rounds", [glossary.ROUNDS], plots)]


def _refinement(summary: Result) -> list[Section]:
    trials = [trial for trial in summary["records"] if trial.get("auroc") is not None]
    draw = partial(study_plots.ece_against_auroc, trials)
    plot = Plot("ece_against_auroc", "ECE against AUROC", "A point for each network.", draw)
    rest = ("aupr_", "fpr95", "overconfidence", "brier")
    first = [{k: v for k, v in row.items() if not k.startswith(rest)} for row in summary["table"]]
    second = [
        {k: v for k, v in row.items() if k.startswith(("method", *rest))}
        for row in summary["table"]
    ]
    names = ("ece", "auroc", "aupr_success", "aupr_error", "fpr95", "overconfidence_error", "brier")
    terms = "; ".join(f"{name}: {glossary.MEANINGS[name]}" for name in names)
    tables = [table_of_records(first), table_of_records(second, note=f"{_SPREAD} {terms}.")]
    return [Section("Results", plots=[plot] if trials else [], tables=tables)]


def _plain_table(summary: Result) -> list[Section]:
    return [Section("Results", tables=[table_of_records(summary["table"])])]


# A study that is not here shows its table.
_PAGES = {
    "ggde": _ggde,
    "smoothing": _smoothing,
    "refinement": _refinement,
    "train_size": _train_size,
}


def question(summary: Result) -> str:
    return _QUESTIONS.get(summary["task"], f"The study {summary['task']}")


def result_sections(summary: Result) -> list[Section]:
    """Those of the test set, and the same of each shifted set."""
    make = _PAGES.get(summary["task"], _plain_table)
    sections = make(summary)
    for name, tabulated in summary.get("shifted", {}).items():
        records = shifted_records.on_shifted(summary["records"], name)
        sections += [_of_shifted(each, name) for each in make(tabulated | {"records": records})]
    return sections


def _of_shifted(section: Section, name: str) -> Section:
    plots = [
        replace(plot, name=f"shifted_{name}_{plot.name}")
        for plot in section.plots
        if plot.name not in _ON_ANY_TEST_SET
    ]
    text = [_AS_THE_TEST_SET] * bool(section.tables)
    return replace(section, title=f"Shifted set {name}: {section.title}", text=text, plots=plots)


def study_page(run: SavedRun) -> Page:
    """For a study that has finished."""
    summary = run.summary
    findings = [*study_findings.answers(summary), *run_findings.warnings(summary)]
    shard, shards = summary["shard"]
    if shards > 1:
        headline = f"This is shard {shard} of {shards}, and not the whole study."
        findings.append(finding("shard", "bad", headline, "Merge the shards with agls report."))
    if "published" in summary:
        headline = "This run follows a published protocol, whose figures stand beside ours."
        findings.append(finding("published", "plain", headline, summary["published"]["caveat"]))
    sections = [*result_sections(summary), setup_section(run)]
    return Page(f"Study {run.name}", question(summary), findings, (), sections)
