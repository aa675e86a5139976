"""The whole audit of one model or ensemble, as data that is ready for JSON."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np

from agls_jax import metrics
from agls_jax.auditing import breakdown, estimates, label_findings, pile_accuracy, slices, verdict
from agls_jax.auditing import posthoc_trials as trials
from agls_jax.auditing.curves import curves
from agls_jax.auditing.intervals import intervals
from agls_jax.auditing.sample import Sample, Unavailable, check_reference, same_examples
from agls_jax.auditing.verdict import Result
from agls_jax.errors import InputError
from agls_jax.files.writing import to_plain
from agls_jax.metrics.calibration import BINS
from agls_jax.metrics.checks import check_fraction
from agls_jax.metrics.outputs import Scores
from agls_jax.metrics.summary import NO_LABELS, summarise

FORMAT_VERSION = 1
MAX_BINS = 200

_MANY_MISSING = 0.02


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of `agls audit` that change its figures."""

    risk: float = 0.05
    coverage: float = 0.95
    bins: int = BINS
    agreement_temperature: bool = False

    def __post_init__(self) -> None:
        check_fraction(self.risk, "--risk")
        check_fraction(self.coverage, "--coverage")
        if not 1 <= self.bins <= MAX_BINS:
            raise InputError(f"--bins must be from 1 to {MAX_BINS}, not {self.bins}")


class InputFacts(TypedDict):
    """What was read; `labelled` counts examples."""

    kind: str
    members: int
    examples: int
    labelled: int
    classes: int | None
    notes: list[str]
    unused_columns: list[str]


def _count_classes(sample: Sample) -> int | None:
    """The number of classes: of the scores or the names, or else of those that occur."""
    if not sample.has_classes:
        return None
    if isinstance(sample.outputs, Scores) or sample.class_names:
        return sample.outputs.num_classes
    return len(np.union1d(sample.outputs.member_predicted, sample.labels[sample.is_labelled]))


def _describe(sample: Sample) -> InputFacts:
    return {
        "kind": sample.kind,
        "members": sample.outputs.members,
        "examples": len(sample.labels),
        "labelled": int(sample.is_labelled.sum()),
        "classes": _count_classes(sample),
        "notes": list(sample.notes),
        "unused_columns": list(sample.unused_columns),
    }


def input_warnings(*samples: Sample | None) -> list[str]:
    return list(dict.fromkeys(text for sample in samples if sample for text in sample.warnings))


def missing_labels(sample: Sample) -> str | None:
    """A warning if the examples without a label could change the labelled figures materially."""
    examples, labelled, hits = len(sample.labels), sample.is_labelled.sum(), sample.correct.sum()
    missing, errors = examples - labelled, labelled - hits
    if not labelled or (
        missing < _MANY_MISSING * examples and missing <= max(errors, slices.FEW_MISSING)
    ):
        return None
    text = (
        f"{missing:,} of {examples:,} labels are missing ({missing / examples:.1%}), and accuracy, "
        "its interval and every other labelled figure describe only the rest. Unless the labelled "
        f"examples were drawn at random, accuracy may be anywhere from {hits / examples:.1%} to "
        f"{(hits + missing) / examples:.1%}"
    )
    if (confidence := sample.outputs.confidence) is not None:
        text += (
            f". Mean confidence is {confidence[~sample.is_labelled].mean():.1%} without a label, "
            f"and {confidence[sample.is_labelled].mean():.1%} with one"
        )
    return text


def slice_warnings(result: Result) -> list[str]:
    """Warns of slices that lack many labels, unless the whole sample has that warning."""
    clauses = [] if result["missing_labels"] else verdict.partly_labelled(result["slices"])
    return [f"{clause}, so the figures there may mislead" for clause in clauses]


def calibration_facts(sample: Sample, bins: int) -> Result | None:
    if not sample.has_labels or sample.outputs.confidence is None:
        return None
    known = sample.labelled
    floor = metrics.ece_noise_floor(known.confidence, bins=bins)
    inflation = sample.copies**0.5  # Copies of a row are no new evidence.
    return {
        "bins": bins,
        "confidence_gap": known.confidence.mean() - known.correct.mean(),
        "noise_floor": floor.mean * inflation,
        "noise_limit": floor.high * inflation,
    }


def measure(sample: Sample, bins: int, parts: slices.Slices | None = None) -> Result:
    """The metrics, intervals, tables and curves of an audit: all that needs no fit."""
    figures = summarise(sample.outputs, sample.labels, bins=bins)
    if not sample.has_classes:
        figures["balanced_accuracy"] = None
        figures.reasons["balanced_accuracy"] = "the input names no classes"
    return to_plain(
        {
            "input": _describe(sample),
            "metrics": figures,
            "reasons": figures.reasons,
            "intervals": intervals(sample, bins),
            "calibration": calibration_facts(sample, bins),
            "members": breakdown.by_member(sample),
            "classes": breakdown.by_class(sample),
            "slices": slices.by_slice(sample, parts) if parts else [],
            "missing_labels": missing_labels(sample),
            "curves": curves(sample, bins),
        }
    )


def _fitted_parts(target: Sample, reference: Sample | None, options: Options) -> Result:
    """The parts of an audit that need a fit. One that cannot be had is None, and in `left_out`."""
    trial = functools.cache(lambda: trials.plan(target, reference))
    parts: dict[str, Callable[[], Any]] = {
        "calibrators": lambda: trials.calibrators(trial(), options.bins),
        "abstention": lambda: trials.abstention(target, reference, options.risk),
        "conformal": lambda: trials.conformal(trial(), options.coverage),
        "pnorm": lambda: trials.pnorm(trial()),
        "estimates": lambda: estimates.estimates(target, reference),
    }
    if options.agreement_temperature:
        parts["agreement_temperature"] = lambda: trials.agreement_temperature(target, options.bins)
    found: Result = {"agreement_temperature": None, "left_out": {}}
    for name, part in parts.items():
        try:
            found[name] = part()
        except Unavailable as reason:
            found[name], found["left_out"][name] = None, str(reason)
    return found


def audit(target: Sample, reference: Sample | None, options: Options) -> Result:
    """Audits `target`. A labelled `reference` is what everything is fitted on, where given."""
    parts, warnings = slices.cut(target.columns), input_warnings(target, reference)
    of_reference = []
    if reference:
        check_reference(target, reference)
        if target.has_labels and same_examples(target, reference):
            of_reference.append("the reference is the audited data itself, so it was not used")
            reference = None
        elif missing_labels(reference):
            known, examples = reference.is_labelled.sum(), len(reference.labels)
            of_reference.append(
                f"only {known:,} of the reference's {examples:,} examples have a label: what is "
                "fitted on them holds only if they were drawn at random"
            )
    measured = measure(target, options.bins, parts)
    warnings += [*filter(None, [measured["missing_labels"]]), *of_reference]
    result = {
        "format_version": FORMAT_VERSION,
        **measured,
        "checks": None,
        "reference": _describe(reference) if reference else None,
        **_fitted_parts(target, reference, options),
        "warnings": warnings + estimates.warnings(target, reference) + slice_warnings(measured),
    }
    if target.checks:
        return to_plain(_with_checks(result, *pile_accuracy.measure(target, target.checks)))
    return to_plain(result | {"verdict": verdict.findings(result)})


def _with_checks(result: Result, checks: Result, warnings: list[str]) -> Result:
    """Adds a check list's accuracy to an audit without labels. Other figures would be biased."""
    for reasons in (result["reasons"], result["left_out"]):
        reasons |= {name: pile_accuracy.WEIGHTED for name in reasons if reasons[name] == NO_LABELS}
    del result["reasons"]["accuracy"]
    result["metrics"]["accuracy"] = checks.pop("accuracy")
    result["intervals"]["accuracy"] = checks.pop("interval")
    result["input"]["labelled"] = checks["answered"]
    result["left_out"]["estimates"] = "the checks measure the accuracy"
    result |= {"checks": checks, "estimates": None, "warnings": warnings + result["warnings"]}
    rest = [each for each in verdict.findings(result) if each["topic"] != "calibration"]
    return result | {"verdict": [label_findings.checks(result), *rest]}
