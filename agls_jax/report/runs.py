"""A run's page: how training and the rounds went, and an audit of the ensemble that it returns."""

from agls_jax.auditing import analysis
from agls_jax.auditing.verdict import Finding, Result, finding
from agls_jax.report import (
    audit,
    audit_tables,
    galleries,
    glossary,
    labelling,
    run_findings,
    run_opening,
    run_plots,
    self_training,
    shifted,
)
from agls_jax.report.page import Page, Section, Table, number
from agls_jax.report.saved_run import SavedRun
from agls_jax.wording import count

# The audit is of the first of these that the run has.
_AUDITED = {
    "test": "the test set",
    "calibration": "the calibration set",
    "cross_validated": "the labelled examples, each from one member that left it out",
    "unlabeled": "the unlabelled set",
}
_MODEL_TITLES = {
    "baseline": "baseline",
    "selected": "selected round",
    "calibrated": "with temperature",
}
_HEADLINE_METRICS = ("accuracy", "member_accuracy", "hard_agreement", "ece", "ecce", "nll", "auroc")


def _results(summary: Result) -> list[Table]:
    rows = [
        [_MODEL_TITLES[model], *(number(summary[model].get(name)) for name in _HEADLINE_METRICS)]
        for model in run_findings.scored_models(summary)
    ]
    note = f"hard_agreement is {glossary.MEANINGS['hard_agreement']}. {glossary.ECE_AND_ECCE}"
    tables = [Table(["on the test set", *_HEADLINE_METRICS], rows, note=note)] if rows else []
    if published := summary.get("published"):
        names = ["published_accuracy", "published_accuracy_spread", "published_ecce"]
        rows = [
            [_MODEL_TITLES[model], *(number(published[model].get(name)) for name in names)]
            for model in ("baseline", "selected")
        ]
        header = ["", "accuracy", "its spread", "ecce"]
        tables.append(Table(header, rows, "Published figures", published["caveat"]))
    return tables


def _rounds(run: SavedRun) -> list[Table]:
    rounds = run.rounds
    if not rounds:
        return []
    names = ["epsilon", "soft_agreement", "hard_agreement", "accuracy", "member_accuracy", "ecce"]
    names = [name for name in names if name in rounds[0]]
    rows = [[str(r["round"]), str(r["epochs"]), *(number(r[n]) for n in names)] for r in rounds]
    note = "Round 0 is pre-training. The selected round is marked."
    if "accuracy" in names:
        best = max(rounds[1:] or rounds, key=lambda row: row["accuracy"])
        note += (
            f" Best-AGLS, an oracle that picks by test labels, is round {best['round']} with an "
            f"accuracy of {best['accuracy']:.4f}."
        )
    marked = [i for i, row in enumerate(rounds) if row["round"] == run.selected_round]
    return [Table(["round", "epochs", *names], rows, "Each round", note, marked, len(rows) > 15)]


def _agls_section(run: SavedRun) -> Section:
    terms = [glossary.ROUNDS] if run.rounds else []
    return Section("AGLS rounds", terms, run_plots.round_plots(run), _rounds(run))


def setup_section(run: SavedRun) -> Section:
    """The data, the settings and the software, for any task's page."""
    parts = run.summary.get("data", {})
    data = [[name, f"{part['examples']:,}", part["origin"]] for name, part in parts.items()]
    settings = [[key, str(value)] for key, value in run.settings.items()]
    software = [[name, str(version)] for name, version in run.record.versions.items()]
    software.append(["devices used", str(run.record.devices)])
    tables = [
        Table(["part", f"{run_findings.noun(run.summary)}s", "origin"], data),
        Table(["key", "value"], settings, "Settings", folded=True),
        Table(["name", "version"], software, "Software", folded=True),
    ]
    return Section(
        "Data and settings", run.summary.get("notes", []), (), [t for t in tables if t.rows]
    )


def _audited_temperature(summary: Result) -> float | None:
    """With folds the audit is of the saved model: regularised members are far from calibrated."""
    chosen = summary.get("temperature", {})
    return chosen["value"] if chosen.get("fitted_on") == "cross_validated" else None


def _audit(run: SavedRun) -> tuple[Result | None, str]:
    temperature = _audited_temperature(run.summary)
    for name, words in _AUDITED.items():
        if sample := run.sample(name, temperature):
            options = analysis.Options(risk=run.summary["abstention"]["risk"])
            when = "after the saved" if temperature else "before any"
            whose = "of predictions" if name == "cross_validated" else "of the returned ensemble"
            return analysis.audit(sample, None, options), f"{whose} on {words}, {when} temperature"
    return None, ""


def leading_findings(summary: Result) -> list[Finding]:
    """Those that a finished run's page and its closing output both begin with."""
    return [
        *run_findings.train_images(summary),
        *self_training.cross_validated(summary),
        *labelling.findings(summary),
        *run_findings.selection(summary),
        *shifted.findings(summary),
    ]


def _findings(run: SavedRun, audited: Result | None) -> list[Finding]:
    summary = run.summary
    if not summary:
        return []
    found = [*leading_findings(summary), *run_findings.warnings(summary)]
    if run.settings["data.transductive"]:
        detail = "Its labels reached no choice, but the figures are transductive."
        found.append(
            finding("transductive", "plain", "The unlabelled set is the test set.", detail)
        )
    if audited is None and run.lacking:
        return found
    if audited is None:
        detail = "Give it a test set, or hold some examples out of training."
        return [*found, finding("data", "plain", "The run has nothing to be scored on.", detail)]
    own_estimate = summary.get("no_estimate") or summary.get("estimated_member_accuracy")
    by_topic = {each["topic"]: [each] for each in audited["verdict"]}
    return [
        *found,
        *by_topic["calibration"],
        *run_findings.temperature(summary, run.returned.get("ece")),
        *run_findings.abstention(summary),
        *(run_findings.estimate(summary) if own_estimate else by_topic.get("estimate", [])),
        *by_topic.get("class", []),
    ]


def _with_labels(audited: Result) -> Section:
    """The audit's advice, kept apart from what the saved model does."""
    advice = [each for each in audited["verdict"] if each["topic"] in ("calibrator", "abstention")]
    text = [f"{each['headline']} {each['detail']}" for each in advice]
    lead = "The saved model uses none of this, and the confidence is before any temperature."
    return Section("What labels would add", [lead, *text] if text else [])


def run_page(run: SavedRun) -> Page:
    audited, words = _audit(run)
    settings = run.settings
    subtitle = f"Task {settings['task']}, {count(settings['ensemble.size'], 'member')}."
    sections = [
        Section("Results", tables=_results(run.summary)),
        shifted.section(run),
        *galleries.sections(run),
        self_training.rounds_section(run) if run.self_trains else _agls_section(run),
        self_training.weight_decay_section(run.summary),
        Section("Training", plots=run_plots.training_plots(run)),
    ]
    if audited:
        subtitle += f" Figures are {words}: {audit.describe_examples(audited['input'])}."
        sections += audit.sections(audited)
        if "cross_validated" not in run.summary:  # Else the audit's members are not the run's.
            sections += [_with_labels(audited), Section("Left out", audit_tables.left_out(audited))]
    sections.append(setup_section(run))
    scaled = _audited_temperature(run.summary) is not None
    actions, others = list[Finding](), list[Finding]()
    for each in _findings(run, audited):
        urgent = run_opening.calls_for_action(each, run.summary, audited, scaled)
        (actions if urgent else others).append(each)
    return Page(
        f"Run {run.name}",
        subtitle,
        sorted(actions, key=run_opening.urgency),
        run_opening.tiles(run, audited, scaled) if audited else [],
        run_opening.with_overview(sections, others),
        run_opening.alerts(run),
        run_opening.MOST_ACTIONS,
    )
