"""What a finished run prints, from its summary alone: the result first, then what qualifies it."""

from collections.abc import Collection
from pathlib import Path

from agls_jax.auditing.verdict import Finding, Result
from agls_jax.report import glossary, run_findings, shifted, studies
from agls_jax.report.cells import table_of
from agls_jax.report.page import Page, Section, Table
from agls_jax.report.runs import leading_findings
from agls_jax.report.text import format_page
from agls_jax.wording import count

_METRICS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "member_accuracy": "member",
    "ece": "ECE",
    "ecce": "ECCE",
}
_MOST_CLASSES = 5


def describe(summary: Result, workdir: Path, warned: Collection[str] = ()) -> str:
    """`warned` are the warnings that the user has been shown already."""
    if "table" in summary:
        sections = [each for each in studies.result_sections(summary) if each.tables]
        page = Page(studies.question(summary), "", sections=sections)
    else:
        sections = [Section("Results", tables=_tables(summary))]
        page = Page(_headline(summary), "", _findings(summary), sections=sections)
    notes = [f"warning: {text}" for text in summary["warnings"] if text not in warned]
    if shown := len(summary["warnings"]) - len(notes):
        notes.append(f"Mind the {count(shown, 'warning')} in the log above, and in the report.")
    if summary.get("shard", (0, 1))[1] > 1:
        notes.append("This is one shard: merge them all with 'agls report'.")
    caveat = summary.get("published", {}).get("caveat")
    if caveat and not any(caveat in text for text in summary["warnings"]):
        notes.append(caveat)
    sections.append(Section("Notes", notes))
    return f"{format_page(page)}\n\nThe report is {workdir / 'report.html'}"


def _headline(summary: Result) -> str:
    if not (models := run_findings.scored_models(summary)):
        if summary.get("cross_validated"):
            return "The ensemble is trained and cross-validated."
        return "The ensemble is trained. With no test set, its accuracy was not measured."
    figures, examples = summary[models[-1]], summary["data"]["test"]["examples"]
    scaled = " after the temperature" if models[-1] == "calibrated" else ""
    return (
        f"Test accuracy {figures['accuracy']:.3f} and calibration error (ECE) "
        f"{figures['ece']:.3f}{scaled}, on {count(examples, run_findings.noun(summary))}."
    )


def _findings(summary: Result) -> list[Finding]:
    found = [*leading_findings(summary), *run_findings.estimate(summary)]
    returned = summary.get("selected") or summary.get("baseline") or {}
    found += run_findings.temperature(summary, returned.get("ece"))
    return [*found, *run_findings.abstention(summary)]


def _tables(summary: Result) -> list[Table]:
    rows = []
    for name in run_findings.scored_models(summary):
        figures = summary[name]
        label = f"{name} (round {figures['round']})" if name == "selected" else name
        rows.append([label, *(figures[metric] for metric in _METRICS)])
        if cells := summary.get("published", {}).get(name):
            rows.append(["  published", *(cells.get(f"published_{each}") for each in _METRICS)])
    note = f"member is a single member's accuracy. {glossary.ECE_AND_ECCE}"
    tables = [table_of(("test set", *_METRICS.values()), rows, note=note)] if rows else []
    tables += shifted.tables(summary)
    examples = f"{run_findings.noun(summary)}s"
    if summary.get("imbalanced"):
        seen = [row for row in summary["classes"] if row["examples"]]
        weakest = sorted(seen, key=lambda row: row["recall"])[:_MOST_CLASSES]
        recalls = [(row["class"], row["examples"], row["recall"]) for row in weakest]
        note = f"The weakest {len(weakest)} of {len(seen):,} classes." * (len(weakest) < len(seen))
        scored = "test" if rows else "cross-validated"
        tables.append(table_of(("class", f"{scored} {examples}", "recall"), recalls, note=note))
    parts = [(name, part["examples"], part["origin"]) for name, part in summary["data"].items()]
    return [*tables, table_of(("split", examples, "from"), parts)]
