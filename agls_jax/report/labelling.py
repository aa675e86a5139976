"""A run's findings on the previous pass, on suspect labels, and on foreign inputs."""

from collections.abc import Iterator

from scipy import stats

from agls_jax.auditing.verdict import Finding, Result, Tone, finding
from agls_jax.posthoc.foreign import rate_as_beta
from agls_jax.report.run_findings import noun
from agls_jax.wording import count

_VERDICTS: dict[str, tuple[Tone, str]] = {
    "helped": ("good", "Better than"),
    "hurt": ("bad", "Worse than"),
    "cannot tell": ("plain", "Not clearly different from"),
}


def findings(summary: Result) -> list[Finding]:
    return [*_previous_pass(summary), *_suspects(summary), *_foreign(summary)]


def false_alarms(rate: float, held_out: int, inputs: int) -> str:
    """A sentence on the false alarms among `inputs`. With few `held_out`, `rate` is uncertain."""
    most = stats.beta.ppf(0.95, *rate_as_beta(rate, held_out))
    return (
        f"False alarms are about {rate:.1%} of inputs like the labelled ones (probably under "
        f"{most:.1%}), which would be {round(rate * inputs):,} here."
    )


def chance_of_marks(marked: int, inputs: int, rate: float, held_out: int) -> float:
    """That of so many false alarms or more, where `rate` was itself estimated on `held_out`."""
    return float(stats.betabinom.sf(marked - 1, inputs, *rate_as_beta(rate, held_out)))


def more_foreign_than_chance(summary: Result) -> bool:
    """Whether the pile has more marks than false alarms give 95% of the time."""
    rule, size = summary["foreign"], summary["data"]["unlabeled"]["examples"]
    return chance_of_marks(rule["marked"], size, rule["rate"], rule["held_out"]) < 0.05


def _previous_pass(summary: Result) -> Iterator[Finding]:
    if not (change := summary.get("previous_pass")):
        return
    tone, opening = _VERDICTS[change["verdict"]]
    examples = count(change["examples"], f"{change['data'].replace('_', '-')} {noun(summary)}")
    headline = (
        f"{opening} the pass before, {change['run']}: accuracy went from "
        f"{change['accuracy_before']:.3f} to {change['accuracy']:.3f} on the same {examples}."
    )
    difference, low, high = (100 * change[key] for key in ("difference", "low", "high"))
    detail = (
        f"That is {difference:+z.1f} points (95% interval {low:+z.1f} to {high:+z.1f}): "
        f"{change['fixed']:,} fixed and {change['broken']:,} broken. It had "
        f"{count(change['labels_before'], 'label')}, and this pass has {change['labels']:,}."
    )
    if change["relabelled"]:
        detail += (
            f" Both are judged by today's labels, {change['relabelled']:,} of which have been "
            "corrected. Correcting only the labels that a model disputes flatters both."
        )
    if (summary.get("cross_validated") or {}).get("classes_left_out"):
        detail += " What was gained on classes that those examples lack shows only in a check."
    yield finding("pass", tone, headline, detail)


def _suspects(summary: Result) -> Iterator[Finding]:
    if not (suspects := summary.get("suspects")):
        return
    flagged, labels = suspects["flagged"], count(suspects["examples"], "label")
    headline = f"{flagged:,} of the {labels} look{'s' * (flagged == 1)} wrong."
    detail = (
        "Members that never learnt from them find another class twice as likely, though some are "
        "the model's own mistakes. They are flagged in the run's suspects.csv: correct its column "
        "'label', and give the file to data.labels."
    )
    if not flagged:
        headline, detail = f"None of the {labels} looks wrong.", "suspects.csv ranks them all."
    yield finding("suspects", "plain", headline, detail)


def _foreign(summary: Result) -> Iterator[Finding]:
    if not (rule := summary.get("foreign")) or "marked" not in rule:
        return
    marked, size = rule["marked"], summary["data"]["unlabeled"]["examples"]
    headline = (
        f"{marked:,} of the {count(size, f'unlabelled {noun(summary)}')} "
        f"look{'s' * (marked == 1)} foreign."
    )
    alarms = false_alarms(rule["rate"], rule["held_out"], size)
    yield finding("foreign", "plain", headline, f"The saved model abstains on them. {alarms}")
