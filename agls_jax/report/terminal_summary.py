"""What a finished run prints, from its summary alone."""

from pathlib import Path

from agls_jax.auditing.verdict import Finding, Result, finding
from agls_jax.report import run_findings, studies
from agls_jax.report.cells import table_of
from agls_jax.report.page import Page, Section, Table
from agls_jax.report.text import format_page

_METRICS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "member_accuracy": "member",
    "ece": "ECE",
    "ecce": "ECCE",
}


def describe(summary: Result, workdir: Path) -> str:
    findings = run_findings.warnings(summary)
    if "table" in summary:
        sections = studies.result_sections(summary)
        if summary["shard"][1] > 1:
            findings.append(finding("shard", "plain", "Merge the shards with 'agls report'.", ""))
    else:
        sections = [Section("Results", tables=_tables(summary))]
        findings = [*_findings(summary), *findings]
    if "published" in summary:
        findings.append(finding("published", "plain", summary["published"]["caveat"], ""))
    page = Page(f"Task {summary['task']} is done.", "", findings, (), sections)
    return f"{format_page(page)}\n\nThe report is {workdir / 'report.html'}"


def _findings(summary: Result) -> list[Finding]:
    found = list(run_findings.selection(summary))
    if (estimate := summary.get("estimated_member_accuracy")) is not None:
        headline = f"With no labels, agreement on V predicts a member accuracy of {estimate:.3f}."
        found.append(finding("estimate", "plain", headline, ""))
    returned = summary.get("selected") or summary["baseline"] or {}
    found += run_findings.temperature(summary, returned.get("ece"))
    if "calibration" in summary["data"]:
        found += run_findings.abstention(summary)
    return found


def _tables(summary: Result) -> list[Table]:
    parts = [(name, part["examples"], part["origin"]) for name, part in summary["data"].items()]
    tables = [table_of(("split", "images", "from"), parts)]
    if summary.get("imbalanced"):
        recalls = [(row["class"], row["examples"], row["recall"]) for row in summary["classes"]]
        tables.append(table_of(("class", "test images", "recall"), recalls))
    rows = []
    for name in run_findings.stages(summary):
        figures = summary[name]
        label = f"{name} (round {figures['round']})" if name == "selected" else name
        rows.append([label, *(figures[metric] for metric in _METRICS)])
        if cells := summary.get("published", {}).get(name):
            rows.append(["  published", *(cells.get(f"published_{each}") for each in _METRICS)])
    return [*tables, table_of(("test set", *_METRICS.values()), rows)] if rows else tables
