"""The page of an audit. A run's page borrows its tiles and sections."""

import functools

from agls_jax.auditing.verdict import Finding, Result, finding, sentence
from agls_jax.report import audit_tables as tables
from agls_jax.report import slices
from agls_jax.report.audit_plots import plots
from agls_jax.report.glossary import KINDS
from agls_jax.report.page import Page, Section, Tile, number, percent, span
from agls_jax.wording import count


def describe_examples(facts: Result) -> str:
    labelled = {0: "no labels", facts["examples"]: "all labelled"}.get(
        facts["labelled"], f"{facts['labelled']:,} labelled"
    )
    classes = f", {count(facts['classes'], 'class')}" if facts["classes"] else ""
    return f"{count(facts['examples'], 'example')} ({labelled}){classes}"


def tiles(result: Result) -> list[Tile]:
    figures, intervals, found = result["metrics"], result["intervals"], []
    for name, label in (("accuracy", "Accuracy"), ("hard_agreement", "Members agree")):
        if figures[name] is not None:
            ends = " to ".join(map(percent, intervals.get(name, ())))
            if name == "accuracy" and result["missing_labels"]:
                ends += f", of {tables.labelled_part(result)}"
            if name == "accuracy" and result.get("checks"):
                ends += f", from {count(result['checks']['answered'], 'check')}"
            found.append(Tile(label, percent(figures[name]), ends))
    if figures["mean_confidence"] is not None:
        found.append(Tile("Mean confidence", percent(figures["mean_confidence"])))
    for name, label in (("ece", "ECE"), ("auroc", "AUROC"), ("brier", "Brier score")):
        if figures[name] is not None:
            detail = [span(intervals.get(name), 3)]
            if name == "ece":
                detail.append(f"noise floor {result['calibration']['noise_floor']:.3f}")
            found.append(Tile(label, number(figures[name], 3), "; ".join(filter(None, detail))))
    return found


def gate(result: Result) -> list[Finding]:
    """The outcome of the requirements, if there were any."""
    checks = result.get("requirements", [])
    failed = [check["requirement"] for check in checks if not check["passed"]]
    if failed:
        headline = f"{len(failed)} of {count(len(checks), 'requirement')} failed."
        return [finding("requirements", "bad", headline, ", ".join(dict.fromkeys(failed)))]
    notes = " ".join(dict.fromkeys(sentence(check["note"]) for check in checks if check["note"]))
    met = finding("requirements", "plain" if notes else "good", "Every requirement is met.", notes)
    return [met] if checks else []


def _pnorm(result: Result) -> list[str]:
    trial = result["pnorm"]
    if trial is None:
        return []
    if not any(trial["p"]):
        return ["The p-norm score ranks these predictions no better than their confidence."]
    orders = " or ".join(map(str, sorted(set(filter(None, trial["p"])))))
    return [
        f"Ranking by the p-norm score (p = {orders}) gives a held-out AURC of "
        f"{trial['aurc']:.4f}, against {trial['aurc_confidence']:.4f} for the confidence."
    ]


def sections(result: Result) -> list[Section]:
    drawn = functools.partial(plots, result["curves"])
    return [
        slices.section(result),
        Section("Calibration", (), drawn("reliability", "confidence"), tables.calibrators(result)),
        Section(
            "When to abstain",
            _pnorm(result),
            drawn("hard_risk", "soft_risk"),
            tables.conformal(result),
        ),
        Section("Accuracy without labels", (), drawn("agreement"), tables.estimates(result)),
        Section("Members", tables=tables.members(result)),
        Section(
            "Classes",
            (),
            drawn("confusion"),
            tables.confused_pairs(result) + tables.classes(result),
        ),
        Section("All metrics", tables=tables.metrics(result)),
    ]


def _how_read(result: Result) -> list[str]:
    facts = result["input"]
    lines = list(facts["notes"])
    if facts["members"] > 1 and facts["kind"] in ("top1", "classes"):
        lines.append("Without class scores, the ensemble predicts by its members' vote.")
    if reference := result["reference"]:
        lines += [f"The reference has {describe_examples(reference)}.", *reference["notes"]]
    return lines + tables.left_out(result)


def audit_page(result: Result, name: str) -> Page:
    facts = result["input"]
    model = "One model" if facts["members"] == 1 else f"One ensemble of {facts['members']} members"
    return Page(
        f"Audit of {name}",
        f"{model}, read as {KINDS[facts['kind']]}: {describe_examples(facts)}.",
        result["verdict"],
        tiles(result),
        [
            Section("Requirements", tables=tables.requirements(result)),
            *sections(result),
            Section("How the input was read", _how_read(result)),
        ],
        alerts=gate(result),
    )
