"""A paired comparison of runs that were scored on the same test set."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from agls_jax.auditing.comparison import compare
from agls_jax.auditing.verdict import Finding, Result, finding
from agls_jax.errors import Damaged
from agls_jax.metrics.calibration import BINS
from agls_jax.report import comparison
from agls_jax.report.page import Section
from agls_jax.report.saved_run import SavedRun
from agls_jax.report.sweep_figures import metric_of
from agls_jax.wording import some

Runs = Mapping[str, SavedRun]

_MOST_DRAWN = 6
_NOT_SHARED = "They have no results on one shared test set, so differences have no interval."


@dataclasses.dataclass(frozen=True)
class Pairing:
    """A comparison of runs. If they cannot be paired, `result` is None and a finding says why."""

    result: Result | None
    findings: Sequence[Finding]

    def sections(self) -> list[Section]:
        if self.result is None:
            return []
        lead, *rest = comparison.sections(self.result["models"])
        return [dataclasses.replace(lead, text=["Confidence is before any temperature."]), *rest]

    def in_brief(self, order: Sequence[str], said: Sequence[Finding]) -> list[Section]:
        """One section with folded tables, less the findings already `said`.

        Curves are in the given `order`.
        """
        if self.result is None:
            return []
        models, sections = self.result["models"], self.sections()
        tables = [
            dataclasses.replace(table, title=table.title or section.title, folded=True)
            for section in sections
            for table in section.tables
        ]
        findings = [each for each in self.findings if each not in said]
        ordered = sorted(models, key=lambda model: order.index(model["name"]))
        plots = comparison.plots(ordered) if len(models) <= _MOST_DRAWN else []
        text = [f"Each run against {models[0]['name']}.", *sections[0].text]
        return [Section("Paired comparison", [" ".join(text)], plots, tables, findings=findings)]


def _unpaired(reason: str) -> Pairing:
    return Pairing(None, [finding("data", "plain", "The runs cannot be paired.", reason)])


def _with_saved_ece(found: Sequence[Finding], runs: Runs) -> list[Finding]:
    """Marks the findings on calibration as before any temperature, and adds the ECE after it."""
    saved = {name: metric_of(run, "ece_with_temperature") for name, run in runs.items()}
    places = [place for place, each in enumerate(found) if each["topic"] == "calibration"]
    if not (places and any(run.has_temperature for run in runs.values())):
        return list(found)
    found = list(found)
    for place in places:
        headline = f"{found[place]['headline'].removesuffix('.')}, before any temperature."
        found[place] = finding("calibration", "plain", headline, found[place]["detail"])
    known = sorted((ece, name) for name, ece in saved.items() if ece is not None)
    detail = f"Lowest first, it is {some([f'{ece:.3f} for {name}' for ece, name in known], 3)}."
    headline = "The saved models apply their temperatures, which changes ECE."
    found.insert(places[-1] + 1, finding("calibration", "plain", headline, detail))
    return found


def pair(runs: Runs) -> Pairing:
    """Sets each finished run against the first."""
    runs = {name: run for name, run in runs.items() if run.summary and not run.is_study}
    if len(runs) < 2 or len({run.record.fingerprint.get("test") for run in runs.values()}) > 1:
        return _unpaired(_NOT_SHARED)
    try:
        samples = [sample for run in runs.values() if (sample := run.sample("test"))]
    except Damaged as error:
        return _unpaired(f"{error}.")
    if len(samples) < len(runs) or not all(
        np.array_equal(each.labels, samples[0].labels)
        and each.class_names == samples[0].class_names
        for each in samples
    ):
        return _unpaired(_NOT_SHARED)
    result = compare(list(runs), samples, BINS)
    detail = "Another seed alone can move accuracy by as much: compare settings over several."
    caveat = finding("seeds", "plain", "Intervals cover the test examples, not training.", detail)
    return Pairing(result, [*_with_saved_ece(comparison.findings(result), runs), caveat])
