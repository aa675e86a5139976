"""The tables of an audit. Each function returns none where the audit lacks its part."""

from collections.abc import Sequence

from agls_jax.auditing.intervals import LIMITS
from agls_jax.auditing.verdict import Result, has_fair_labels, sentence
from agls_jax.report.glossary import MEANINGS
from agls_jax.report.page import MISSING, Table, number, percent, span

MAX_CLASS_ROWS = 1000


def _with_warnings(text: str, methods: Sequence[Result]) -> str:
    warnings = dict.fromkeys(warning for row in methods for warning in row["warnings"])
    return " ".join([text, *map(sentence, warnings)])


def labelled_part(result: Result) -> str:
    return f"the {result['input']['labelled'] / result['input']['examples']:.1%} that have a label"


def requirements(result: Result) -> list[Table]:
    checks = result.get("requirements", [])
    rows = [
        [
            check["requirement"] + (f" for {check['model']}" if check["model"] else ""),
            MISSING if check["value"] is None else f"{check['value']:.6g}",
            ("passed" if check["passed"] else "FAILED")
            + "".join(f": {text}" for text in (check["reason"], check["note"]) if text),
        ]
        for check in checks
    ]
    failed = [index for index, check in enumerate(checks) if not check["passed"]]
    return [Table(["requirement", "value", "result"], rows, marked=failed)] if rows else []


def metrics(result: Result) -> list[Table]:
    rows = [
        [name, number(value), span(result["intervals"].get(name)), MEANINGS[name]]
        for name, value in result["metrics"].items()
        if value is not None
    ]
    note = "Intervals cover the sampling of examples only."
    if any(
        result["metrics"][n] is not None and n not in result["intervals"] for n in ("ece", "nll")
    ):
        note += f" {sentence(LIMITS)}"
    if result["missing_labels"]:
        note += f" Labelled figures rest on {labelled_part(result)}."
    if result.get("checks"):
        note += " Accuracy is estimated from the weighted checks. The rest are of all examples."
    if facts := result["calibration"]:
        note += f" ECE has {facts['bins']} bins, and a noise floor of {facts['noise_floor']:.4f}."
    return [Table(["metric", "value", "95% interval", "meaning"], rows, note=note)] if rows else []


def calibrators(result: Result) -> list[Table]:
    trial = result["calibrators"]
    if trial is None:
        return []
    names, methods = ["ece", "nll", "brier", "accuracy", "auroc"], trial["methods"]
    rows = [[row["method"], *(number(row[name]) for name in names)] for row in methods]
    note = (
        f"The marked row is recommended. Each is {trial['protocol']}. "
        f"The temperature is {number(trial['temperature'])}."
    )
    if any(row["nll"] is None and row["ece"] is not None for row in methods):
        note += " NLL is missing where a true class gets probability 0."
    best = [row["method"] for row in methods].index(trial["recommended"])
    return [Table(["method", *names], rows, "Calibrators", _with_warnings(note, methods), [best])]


def conformal(result: Result) -> list[Table]:
    sets = result["conformal"]
    if sets is None:
        return []
    rows = [
        [
            row["method"],
            percent(row["coverage"]),
            number(row["mean_size"], 2),
            percent(row["single"]),
            percent(row["empty"]),
        ]
        for row in sets["methods"]
    ]
    return [
        Table(
            ["method", "holds the label", "mean size", "one class", "empty"],
            rows,
            f"Prediction sets that hold the true class {100 * sets['coverage']:g}% of the time",
            _with_warnings(f"Each is {sets['protocol']}.", sets["methods"]),
        )
    ]


def estimates(result: Result) -> list[Table]:
    found = result["estimates"] or []
    rows = [
        [
            row["method"],
            row["estimates"],
            number(row["value"]),
            number(row["reference_bias"], sign="+"),
            number(row["error"], sign="+"),
        ]
        for row in found
    ]
    note = (
        "The last two columns are the estimate minus the truth, where labels tell it. No interval "
        "is given, because nothing but labels can bound an estimate's bias."
    )
    if found and found[0].get("mean_member_error") is not None:
        note += (
            f" The line misses a single member by {found[0]['mean_member_error']:.4f} on average."
        )
    header = ["method", "estimates", "value", "error on reference", "error here"]
    return [Table(header, rows, note=note)] if rows else []


def members(result: Result) -> list[Table]:
    rows = [
        [row["name"], number(row["accuracy"]), number(row["agrees_with_ensemble"])]
        for row in result["members"]
    ]
    return [Table(["member", "accuracy", "agrees with the ensemble"], rows)] if rows[1:] else []


def classes(result: Result) -> list[Table]:
    if not (found := result["classes"]):
        return []
    if not has_fair_labels(result):
        found = sorted(found, key=lambda row: -row["predicted"])[:MAX_CLASS_ROWS]
        rows = [[r["class"], f"{r['predicted']:,}", number(r["confidence"], 3)] for r in found]
        return [Table(["class", "predicted", "confidence"], rows)]
    found = sorted(found, key=lambda row: row["recall"] if row["examples"] else 2)
    rows = [
        [
            row["class"],
            f"{row['examples']:,}",
            number(row["recall"], 3),
            span(row["recall_interval"], 3),
            number(row["precision"], 3),
            number(row["confidence"], 3),
            row["mistaken_for"] or "",
        ]
        for row in found[:MAX_CLASS_ROWS]
    ]
    note = (
        f"The {len(rows):,} weakest classes. " if found[MAX_CLASS_ROWS:] else "Weakest first. "
    ) + "Confidence is the mean where the class is predicted: above precision, it claims too much."
    header = ["class", "examples", "recall", "95% interval", "precision", "confidence", "taken for"]
    return [Table(header, rows, note=note)]


def confused_pairs(result: Result) -> list[Table]:
    rows = [
        [row["label"], row["predicted"], f"{row['examples']:,}", percent(row["share"])]
        for row in result["curves"].get("confused_pairs", ())
    ]
    header = ["true class", "taken for", "examples", "share of the class"]
    note = "The largest errors of the confusion matrix, which has too many classes to draw."
    return [Table(header, rows, "The most confused pairs", note)] if rows else []


def left_out(result: Result) -> list[str]:
    """A sentence for each reason, naming what it kept out."""
    by_reason: dict[str, list[str]] = {}
    for name, reason in (result["reasons"] | result.get("left_out", {})).items():
        by_reason.setdefault(reason, []).append(name)
    return [
        f"Left out because {reason}: {', '.join(names)}." for reason, names in by_reason.items()
    ]
