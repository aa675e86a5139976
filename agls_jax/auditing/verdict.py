"""An audit's result in plain words."""

import math
import shlex
from typing import Any, Literal, TypedDict

from agls_jax.wording import count, some

Result = dict[str, Any]  # An audit, or a part of one, as in its JSON.
Tone = Literal["good", "bad", "plain"]

SLIGHT_ECE = 0.01  # Below this, miscalibration is reported but not called bad.
_MOST_NOISE = 0.05  # With more noise in ECE than this, a low ECE proves little.
_MEASURE = "To measure it, label the sample that 'agls suggest --purpose=check' draws."
ESTIMATORS = {
    "agreement_on_the_line": "agreement-on-the-line",
    "atc": "thresholded confidence (ATC)",
    "mean_confidence": "the mean confidence",
    "hard_agreement": "the members' agreement",
}


class Finding(TypedDict):
    """One conclusion of a verdict. `topic` is for programs, and `tone` colours it."""

    topic: str
    tone: Tone
    headline: str
    detail: str


def finding(topic: str, tone: Tone, headline: str, detail: str = "") -> Finding:
    return {"topic": topic, "tone": tone, "headline": headline, "detail": detail}


def points(fraction: float, sign: str = "") -> str:
    return f"{100 * fraction:{sign}.1f} points"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + "."


def has_fair_labels(result: Result) -> bool:
    """Whether there are labels that count equally, as those of a weighted sample do not."""
    return bool(result["input"]["labelled"]) and not result.get("checks")


def calibration(result: Result) -> Finding:
    """Whether the confidence can be taken at its word, allowing for the noise in ECE."""
    facts, figures = result["calibration"], result["metrics"]
    if facts is None:
        detail = sentence(result["reasons"]["ece"])
        return finding("calibration", "plain", "Calibration cannot be measured.", detail)
    ece, gap, limit = figures["ece"], facts["confidence_gap"], facts["noise_limit"]
    detail = (
        f"It claims {figures['accuracy'] + gap:.1%} on average, and is right "
        f"{figures['accuracy']:.1%} of the time. ECE is {ece:.3f}; by chance alone, a perfectly "
        f"calibrated model would show about {facts['noise_floor']:.3f} here, and up to {limit:.3f}."
    )
    tone: Tone = "bad" if ece >= SLIGHT_ECE else "plain"
    if ece <= limit and limit > _MOST_NOISE:
        tone, headline = "plain", "No sign of miscalibration, but too few labels to be sure."
    elif ece <= limit:
        tone, headline = "good", "Well calibrated."
    elif abs(gap) >= ece / 2:
        headline = f"{'Over' if gap > 0 else 'Under'}-confident by {points(abs(gap))}."
    else:
        headline = f"Off by {points(ece)}: too sure of some predictions, too modest about others."
    return finding("calibration", tone, headline, detail)


def _calibrator(result: Result) -> Finding:
    trial = result["calibrators"]
    rows = {row["method"]: row for row in trial["methods"]}
    best = trial["recommended"]
    if best == "none":
        detail = "None lowers ECE beyond noise on held-out examples without a worse Brier score."
        return finding("calibrator", "plain", "No calibrator clearly helps.", detail)
    name = f"The {best} calibrator"
    if best == "temperature":
        name = f"A temperature of {trial['temperature']:.2f}"
    before, after = rows["none"]["ece"], rows[best]["ece"]
    where = "examples" if has_fair_labels(result) else "reference examples"
    detail = f"On held-out {where}, ECE goes from {before:.3f} to {after:.3f}. "
    detail += "".join(f"{sentence(warning)} " for warning in rows[best]["warnings"])
    if trial["replaces_confidence"]:
        detail += (
            "It calibrates the class probabilities, which then replace the model's own confidence. "
        )
    detail += f"Fit it with: agls calibrate --method={best}"
    tone: Tone = "bad" if rows[best]["warnings"] else "good"
    return finding("calibrator", tone, f"{name} helps.", detail)


def _agreement_temperature(result: Result) -> Finding:
    fit, figures = result["agreement_temperature"], result["metrics"]
    if fit["reason"]:
        headline, detail = "The agreement temperature declined.", sentence(fit["reason"])
    else:
        headline = f"Without labels, agreement suggests a temperature of {fit['temperature']:.2f}."
        detail = (
            f"Mean confidence goes from {figures['mean_confidence']:.1%} to "
            f"{fit['mean_confidence']:.1%}"
        )
        if fit["ece"] is not None:
            detail += f", and ECE from {figures['ece']:.3f} to {fit['ece']:.3f}"
        detail += ". It holds only for independently trained members; prefer labels."
    return finding("agreement_temperature", "plain", headline, detail)


def _abstention(result: Result) -> Finding:
    rule = result["abstention"]
    risk, seen = f"{100 * rule['risk']:g}%", rule["observed_risk"]
    if rule["threshold"] is None:
        headline = f"No threshold can promise at most {risk} errors."
        return finding("abstention", "plain", headline, sentence(rule["reason"]))
    headline = (
        f"For at most {risk} errors, answer at a confidence of "
        f"{threshold_text(rule['threshold'])} or more."
    )
    detail = f"That covers {rule['coverage']:.1%} of the examples"
    detail += ". " if seen is None else f", and {seen:.1%} of those answers are wrong. "
    like = "the reference" if rule["fitted_on"] == "reference" else "these"
    detail += f"The limit holds with 95% confidence, on examples like {like}."
    return finding("abstention", "bad" if (seen or 0) > rule["risk"] else "good", headline, detail)


def threshold_text(threshold: float) -> str:
    """Keeps three digits of the distance from 1, and rounds down so that ties stay answered."""
    decimals = next((d for d in range(3, 12) if 1 - threshold >= 10.0 ** (2 - d)), 12)
    lower = math.floor(round(threshold * 10**decimals, 3)) / 10**decimals
    return f"{lower:.{decimals}f}" if threshold < 1 else "1"


def _estimate(result: Result) -> Finding:
    row = result["estimates"][0]
    whose = "a member's accuracy" if row["estimates"] == "member_accuracy" else "accuracy"
    if row["refuted"]:
        headline = f"Without labels, {whose} cannot be estimated here."
        return finding("estimate", "plain", headline, sentence(row["refuted"]))
    headline = f"Without labels, {whose} is estimated at {row['value']:.1%}."
    if row["error"] is not None:
        headline = f"Had there been no labels, {whose} would be estimated at {row['value']:.1%}."
    detail = f"This comes from {ESTIMATORS[row['method']]}"
    detail += "; the ensemble is usually better. " if whose != "accuracy" else ". "
    if row["foreign"]:
        detail += f"It leaves out {count(row['foreign'], 'example')} marked foreign. "
    if row["error"] is not None:
        side = "high" if row["error"] > 0 else "low"
        detail += f"The labels show it to be {points(abs(row['error']))} too {side}."
    else:
        if row["reference_bias"] is not None:
            detail += f"On the reference it is off by {points(row['reference_bias'], '+')}. "
        detail += (
            "No label here checks it: it can be several points too high, and more if the data "
            f"has shifted. {_MEASURE}"
        )
    return finding("estimate", "plain", headline, detail)


def _weak_class(result: Result) -> list[Finding]:
    rows = (row for row in result["classes"] if row["lags"])
    if worst := min(rows, key=lambda row: row["recall_interval"][1], default=None):
        detail = (
            f"Only {worst['recall']:.1%} of its {worst['examples']:,} examples are found. "
            f"It is most often taken for '{worst['mistaken_for']}'."
        )
        return [finding("class", "bad", f"Class '{worst['class']}' lags behind.", detail)]
    return []


def slice_name(row: Result) -> str:
    return f"{row['column']} is {'missing' if row['value'] is None else row['value']}"


def partly_labelled(rows: list[Result]) -> list[str]:
    parts = [
        f"{slice_name(row)} ({row['examples'] - row['labelled']:,} of {row['examples']:,})"
        for row in sorted(rows, key=lambda row: row["labelled"] / row["examples"])
        if row["lacks_labels"]
    ]
    return (
        [f"many labels are missing where {some(parts, 3)}"]
        if parts and any(row["labelled"] for row in rows)
        else []
    )


def unseen_slices(rows: list[Result], fewest: int = 1) -> list[str]:
    """Clauses on what could hide a failing group from a look at these slices."""
    found = partly_labelled([row for row in rows if row["labelled"] >= fewest])
    if small := [slice_name(row) for row in rows if row["labelled"] < fewest]:
        lack = f"under {fewest} labels" if fewest > 1 else "no label"
        found.append(f"{count(len(small), 'slice')} with {lack} went unchecked ({some(small, 3)})")
    merged = dict.fromkeys(row["column"] for row in rows if row["merges_integers"])
    return found + [
        f"'{name}' was cut into ranges, so if its numbers are codes, give them a prefix"
        for name in merged
    ]


def slice_caveats(rows: list[Result]) -> str:
    looked_at = count(sum(row["labelled"] > 0 for row in rows), "slice")
    return " ".join(
        map(sentence, [f"this allows for having looked at {looked_at}", *unseen_slices(rows)])
    )


def _weak_slice(result: Result) -> list[Finding]:
    rows = [row for row in result["slices"] if row["labelled"]]
    allowing = slice_caveats(result["slices"])
    lagging = sorted((r for r in rows if r["lags"]), key=lambda r: r["accuracy_interval"][1])
    if not lagging:
        return (
            [finding("slice", "plain", "No slice clearly lags behind.", allowing)] if rows else []
        )
    worst, *others = lagging
    low, high = worst["accuracy_interval"]
    detail = (
        f"It is {worst['accuracy']:.1%} on {worst['labelled']:,} examples (95% interval {low:.1%} "
        f"to {high:.1%}), against {result['metrics']['accuracy']:.1%} overall. "
    )
    if worst["calibration_gap"] is not None:
        detail += f"The model claims {worst['accuracy'] + worst['calibration_gap']:.1%} there. "
    if others:
        detail += f"It also lags where {some(list(map(slice_name, others)))}. "
    return [finding("slice", "bad", f"Accuracy lags where {slice_name(worst)}.", detail + allowing)]


def unused_columns(result: Result) -> list[Finding]:
    if result["slices"] or not (names := result["input"]["unused_columns"]):
        return []
    flags = some([shlex.quote(f"--by={name}") for name in names])
    detail = f"An average can hide a group on which the model fails. To look, add {flags}."
    return [finding("columns", "plain", "The input has columns to slice by.", detail)]


def warnings(texts: list[str]) -> list[Finding]:
    return [finding("warning", "bad", "Warning.", sentence(text)) for text in texts]


def findings(result: Result) -> list[Finding]:
    """The warnings, then a finding for each part that the audit has."""
    parts = {
        "calibrators": _calibrator,
        "agreement_temperature": _agreement_temperature,
        "abstention": _abstention,
        "estimates": _estimate,
    }
    found = [judge(result) for name, judge in parts.items() if result[name] is not None]
    if result["estimates"] is None and not result["input"]["labelled"]:
        detail = f"{sentence(result['left_out']['estimates'])} {_MEASURE}"
        found.append(finding("estimate", "plain", "Accuracy cannot be estimated.", detail))
    first = [*warnings(result["warnings"]), *_weak_slice(result), calibration(result)]
    return first + found + _weak_class(result) + unused_columns(result)
