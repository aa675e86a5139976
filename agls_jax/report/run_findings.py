"""What a run did, in plain words."""

from collections.abc import Iterator

from agls_jax.auditing.verdict import Finding, Result, Tone, finding, sentence, threshold_text
from agls_jax.wording import count, some

_TONES: dict[str, Tone] = {"helped": "good", "hurt": "bad"}
_FEW_ERRORS = 10
_HARM = 0.03  # In ECE.


def noun(summary: Result) -> str:
    """What one of the run's examples is called."""
    return "vector" if summary.get("inputs") == "vectors" else "image"


def _labels(summary: Result) -> str:
    return "the cross-validated predictions" if "cross_validated" in summary else "held-out labels"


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
    tone = _TONES.get(change["verdict"], "plain") if change else "plain"
    if summary["task"] == "self_train":
        if change:
            details.append(
                f"Of the {change['accuracy']} {noun(summary)}s, it fixed {change['fixed']:,} and "
                f"broke {change['broken']:,}."
            )
        if summary.get("more_training") and tone == "good":
            tone = "plain"
            details.append("task=train with more train.epochs shows what training alone gains.")
    elif change and (selected := summary["selected"]["round"]):
        scope = f"Of the test {noun(summary)}s that are no train {noun(summary)}s,"
        if "without_train_images" not in summary:
            scope = (
                f"Accuracy went from {summary['baseline']['accuracy']:.1%} to "
                f"{summary['selected']['accuracy']:.1%}. Of the test {noun(summary)}s,"
            )
        details.append(f"{scope} it fixed {change['fixed']:,} and broke {change['broken']:,}.")
        if summary.get("cut_short"):
            tone = "plain" if tone == "good" else tone
            details.append("To see what AGLS adds, pre-train for longer (train.epochs).")
        elif tone == "good" and summary.get("other_train_set"):
            tone = "plain"
        elif tone == "good":
            epochs = sum(row["epochs"] for row in summary["rounds"][1 : selected + 1])
            details.append(
                f"That includes the effect of {count(epochs, 'more epoch')}; task=smoothing has "
                "controls that tell it apart."
            )
    if tied := summary.get("tied_rounds"):
        rounds = f"round{'s' * (len(tied) > 1)} {some(list(map(str, tied)), 8)}"
        details.append(f"Agreement cannot tell the selected round from {rounds}.")
    yield finding(summary["task"], tone, summary["verdict"], " ".join(details))


def train_images(summary: Result) -> Iterator[Finding]:
    """The result without the test images that are train images too, if there are any."""
    if (rest := summary.get("without_train_images")) is None:
        return
    copies, kind = summary["data"]["test"]["examples"] - rest["examples"], noun(summary)
    headline = f"Every test {kind} is also a train {kind}."
    detail = f"The test figures therefore say nothing about new {kind}s."
    if rest["examples"]:
        low, high = rest["accuracy_interval"]
        headline = (
            f"Without the {count(copies, f'test {kind}')} that the members also trained on, "
            f"accuracy is {rest['accuracy']:.3f} (95% interval {low:.3f} to {high:.3f})."
        )
        detail = (
            f"On the other {rest['examples']:,}, a member scores {rest['member_accuracy']:.3f} and "
            f"the saved model's ECE is {rest['ece']:.3f}. The remaining figures include the copies."
        )
    yield finding("overlap", "bad", headline, detail)


def estimate(summary: Result) -> Iterator[Finding]:
    if reason := summary.get("no_estimate"):
        if summary.get("cross_validated"):  # That is the estimate.
            return
        headline = "Agreement on the unlabelled set gives no estimate of accuracy."
        yield finding("estimate", "plain", headline, sentence(reason))
    elif (value := summary.get("estimated_member_accuracy")) is not None:
        headline = f"Agreement on the unlabelled set predicts a member accuracy of {value:.3f}."
        detail = "No test label checks it, and it can be several points too high."
        if models := scored_models(summary):
            seen = summary.get("without_train_images") or summary[models[-1]]
            if "member_accuracy" in seen:
                detail = f"On the test set a member scores {seen['member_accuracy']:.3f}."
        yield finding("estimate", "plain", headline, detail)


def temperature(summary: Result, before: float | None) -> Iterator[Finding]:
    """`before` is the test ECE with no temperature."""
    chosen, tried = summary["temperature"], summary.get("agreement_temperature")
    details = []
    tone: Tone = "plain"
    headline = "The saved model applies no temperature."
    if chosen["method"]:
        source = f"fitted on {_labels(summary)}"
        if chosen["method"] == "agreement":
            source = "from agreement, with no labels"
        headline = f"The saved model applies a temperature of {chosen['value']:.2f}, {source}."
        if before is not None:
            after = summary["calibrated"]["ece"]
            tone = "good" if after < before else "bad" if after > before + _HARM else "plain"
            effect = "lowers" if after < before else "raises"
            change = f"{effect} test ECE, from {before:.3f} to"
            if round(before, 3) == round(after, 3):
                tone, change = "plain", "leaves test ECE at"
            details.append(f"It {change} {after:.3f}.")
        if chosen["fitted_on"] == "cross_validated":
            folds = summary["cross_validated"]
            if (errors := round((1 - folds["accuracy"]) * folds["examples"])) < _FEW_ERRORS:
                details.append(
                    f"It rests on {count(errors, 'error')}, so confidence may be some points off."
                )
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
        detail = f"{sentence(rule['declined'])} {_without_threshold(rule)}"
    else:
        headline = (
            f"For at most {risk} errors, the saved model abstains under a confidence of "
            f"{threshold_text(rule['threshold'])}."
        )
        detail = f"The threshold was fitted on {_labels(summary)}, after the temperature."
        if summary.get("cross_validated"):
            detail += " Those are single members', so the ensemble's risk is an estimate."
    if seen is not None:
        detail += (
            f" It answers {rule['test_coverage']:.1%} of the test {noun(summary)}s, and {seen:.1%} "
            "of those answers are wrong."
        )
    elif rule.get("test_coverage") == 0:
        detail += f" It answers none of the test {noun(summary)}s."
    kept = rule["threshold"] is not None and seen is not None and seen <= rule["risk"]
    yield finding("abstention", "good" if kept else "plain", headline, detail)


def _without_threshold(rule: Result) -> str:
    if (cutoff := rule.get("cutoff")) is not None:
        return (
            f"It abstains under a confidence of {threshold_text(cutoff)}, and nothing is "
            "guaranteed about the rest."
        )
    if rule.get("members") == 1:
        return "With one member, it never abstains."
    return "It abstains only where members disagree."
