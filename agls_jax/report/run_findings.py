"""What a run did, in plain words."""

from collections.abc import Iterator

from agls_jax.auditing.verdict import Finding, Result, Tone, finding, sentence, threshold_text
from agls_jax.wording import some

_TONES: dict[str, Tone] = {"helped": "good", "hurt": "bad"}
_SOURCES = {"agreement": "from agreement, with no labels", "labels": "fitted on held-out labels"}


def warnings(summary: Result) -> list[Finding]:
    return [finding("warning", "bad", "Warning.", text) for text in summary.get("warnings", [])]


def scored_models(summary: Result) -> list[str]:
    """The summary's sets of test metrics. With no temperature, `calibrated` is a repeat."""
    names = ["baseline", "selected"]
    if summary.get("temperature", {}).get("method"):
        names.append("calibrated")
    return [name for name in names if "accuracy" in (summary.get(name) or {})]


def selection(summary: Result) -> Iterator[Finding]:
    if "verdict" not in summary:
        return
    change, details = summary.get("comparison"), []
    if change and summary["selected"]["round"]:
        details.append(
            f"Accuracy went from {summary['baseline']['accuracy']:.1%} to "
            f"{summary['selected']['accuracy']:.1%}: {change['fixed']:,} test images were fixed "
            f"and {change['broken']:,} broken."
        )
    if tied := summary.get("tied_rounds"):
        rounds = f"round{'s' * (len(tied) > 1)} {some(list(map(str, tied)), 8)}"
        details.append(f"Agreement cannot tell the selected round from {rounds}.")
    tone = _TONES.get(change["verdict"], "plain") if change else "plain"
    yield finding("agls", tone, summary["verdict"], " ".join(details))


def temperature(summary: Result, before: float | None) -> Iterator[Finding]:
    """`before` is the test ECE with no temperature."""
    chosen, tried = summary["temperature"], summary.get("agreement_temperature")
    details = []
    tone: Tone = "plain"
    headline = "The saved model applies no temperature."
    if chosen["method"]:
        headline = (
            f"The saved model applies a temperature of {chosen['value']:.2f}, "
            f"{_SOURCES[chosen['method']]}."
        )
        if before is not None:
            after = summary["calibrated"]["ece"]
            tone = "good" if after < before else "plain"
            effect = "lowers" if after < before else "raises"
            change = f"{effect} test ECE, from {before:.3f} to"
            if round(before, 3) == round(after, 3):
                tone, change = "plain", "leaves test ECE at"
            details.append(f"It {change} {after:.3f}.")
    if tried and tried["declined"]:
        details.append(f"The agreement temperature declined: {tried['declined']}.")
    elif tried and chosen["method"] != "agreement":
        effect = f" and an ECE of {tried['ece_with']:.3f}" if "ece_with" in tried else ""
        details.append(f"Without labels, agreement gave {tried['value']:.2f}{effect}.")
    yield finding("temperature", tone, headline, " ".join(details))


def abstention(summary: Result) -> Iterator[Finding]:
    rule = summary["abstention"]
    risk, seen = f"{100 * rule['risk']:g}%", rule.get("test_risk")
    if rule["threshold"] is None:
        headline = f"The saved model has no threshold for at most {risk} errors."
        detail = sentence(rule["declined"]) + (
            " With one member, it never abstains."
            if rule.get("members") == 1
            else " It abstains only where members disagree."
        )
    else:
        headline = (
            f"For at most {risk} errors, the saved model abstains under a confidence of "
            f"{threshold_text(rule['threshold'])}."
        )
        detail = "The threshold was fitted on held-out labels, after the temperature."
    if seen is not None:
        detail += (
            f" It answers {rule['test_coverage']:.1%} of the test images, and {seen:.1%} of those "
            "answers are wrong."
        )
    kept = rule["threshold"] is not None and seen is not None and seen <= rule["risk"]
    yield finding("abstention", "good" if kept else "plain", headline, detail)
