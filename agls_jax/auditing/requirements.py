"""Conditions such as 'ece<0.03' that gate a pipeline. One that cannot be checked has failed."""

import operator
import re
from typing import NamedTuple, TypedDict

from agls_jax.auditing.intervals import LIMITS
from agls_jax.auditing.pile_accuracy import WEIGHTED
from agls_jax.auditing.slices import FEWEST_LABELS
from agls_jax.auditing.verdict import Result, slice_name, unseen_slices
from agls_jax.errors import InputError, suggest
from agls_jax.metrics.summary import NAMES, NO_LABELS

_OPERATORS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_FORM = re.compile(
    r"(?:recall\.(.+?)|([\w.]+))\s*(<=|>=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(%?)",
    re.IGNORECASE,
)
_RECALL = "recall."
_WITH_INTERVALS = ("accuracy", "ece", "auroc", "aurc", "brier", "nll")
_ENDS = ("low", "high")
_ABOVE_ONE = ("nll", "brier", "class_aggregated_ece", "fixed", "broken", "changed")
_WITHOUT_LABELS = (
    *("mean_confidence", "hard_agreement", "soft_agreement", "self_agreement"),
    *("changed", "labelled_share", "estimated_accuracy"),
)


def _names(comparing: bool) -> list[str]:
    names = [*NAMES, "worst_class_recall", "worst_slice_accuracy", "labelled_share", "recall.CLASS"]
    bounded = [*_WITH_INTERVALS, "hard_agreement"]
    if comparing:
        names += [*(f"{name}_change" for name in NAMES), "fixed", "broken", "changed"]
        names += ["worst_slice_accuracy_change"]
        bounded += [f"{name}_change" for name in _WITH_INTERVALS]
    else:
        names += ["estimated_accuracy", "abstention_coverage"]
    return names + [f"{name}.{end}" for name in bounded for end in _ENDS]


class Requirement(NamedTuple):
    """`text` is as the user wrote it: the figure's `name`, a `relation` and a `limit`."""

    text: str
    name: str
    relation: str
    limit: float


class Check(TypedDict):
    """A requirement's outcome for one model.

    Attributes:
        reason: why there is no `value`.
        note: which slice failed, and which examples the value leaves out.
    """

    requirement: str
    model: str | None
    value: float | None
    passed: bool
    reason: str | None
    note: str | None


def parse(text: str, comparing: bool) -> Requirement:
    match = _FORM.fullmatch(text.strip())
    if not match:
        raise InputError(
            f"--require takes a figure, one of < <= > >=, and a number, not '{text}'. "
            "Quote it, or the shell reads < and >: --require='ece<0.03'"
        )
    of_class, figure, relation, number, percent = match.groups()
    name = _RECALL + of_class if of_class else figure.lower()
    if not of_class and name not in _names(comparing):
        if name in _names(not comparing):
            raise InputError(f"'{name}' exists only {'without' if comparing else 'with'} --compare")
        raise InputError(f"--require knows no '{name}': {suggest(name, _names(comparing))}")
    limit = float(number) / (100 if percent else 1)
    if abs(limit) > 1 and not name.startswith(_ABOVE_ONE):
        raise InputError(f"{name} is a fraction: write {limit / 100:g} or {number}%, not {number}")
    return Requirement(text.strip(), name, relation, limit)


def _interval_ends(intervals: dict[str, list[float]], suffix: str) -> dict[str, float]:
    return {
        f"{name}{suffix}.{end}": value
        for name, interval in intervals.items()
        for end, value in zip(_ENDS, interval, strict=True)
    }


def _worst_slice(model: Result, name: str) -> Result:
    """The row of the slice with the lowest figure `name`, or an empty one if none counts."""
    key = name.removeprefix("worst_slice_")
    rows = (row | {name: row[key]} for row in model["slices"] if row["labelled"] >= FEWEST_LABELS)
    return min(rows, key=operator.itemgetter(name), default={})


def _figures(model: Result) -> dict[str, float | None]:
    figures = model["metrics"] | _interval_ends(model["intervals"], "")
    recalls = {_RECALL + row["class"]: row["recall"] for row in model["classes"] if row["examples"]}
    figures |= recalls | {
        "worst_class_recall": min(recalls.values(), default=None),
        "labelled_share": model["input"]["labelled"] / model["input"]["examples"],
    }
    if model.get("estimates") and not model["estimates"][0]["refuted"]:
        figures["estimated_accuracy"] = model["estimates"][0]["value"]
    if model.get("abstention"):
        figures["abstention_coverage"] = model["abstention"]["coverage"]
    if versus := model.get("versus_first"):
        figures |= {f"{name}_change": value for name, value in versus["changes"].items()}
        figures |= _interval_ends(versus["intervals"], "_change") | {"changed": versus["changed"]}
        figures |= {key: len(versus[key]) for key in ("fixed", "broken") if versus[key] is not None}
    return figures


def _why_undefined(name: str, model: Result) -> str:
    metric, left_out = name.partition(".")[0].removesuffix("_change"), model.get("left_out", {})
    if metric in model["reasons"]:
        return model["reasons"][metric]
    if name == "estimated_accuracy":
        return left_out.get("estimates") or model["estimates"][0]["refuted"]
    if name == "abstention_coverage":
        return left_out["abstention"]
    if name.startswith("worst_slice") and not model["slices"]:
        return "there are no slices: name a column with --by"
    if metric == "accuracy" and _of_another_model(model):
        return "another model drew the checks, and this one may have learnt from them: draw anew"
    if _needs_labels(name) and model.get("checks"):
        return WEIGHTED
    if _needs_labels(name) and not model["input"]["labelled"]:
        return NO_LABELS
    if name.startswith("worst_slice"):
        return f"no slice has {FEWEST_LABELS} labelled examples"
    if name.startswith(_RECALL) and model["classes"]:
        classes = [row["class"] for row in model["classes"] if row["examples"]]
        wanted = name.removeprefix(_RECALL)
        return f"no example is labelled '{wanted}': {suggest(wanted, classes)}"
    if name.endswith(_ENDS):
        return LIMITS
    return "the input does not give this figure"


def _of_another_model(model: Result) -> bool:
    return bool(model.get("checks") and model["checks"]["other_model"])


def _needs_labels(name: str) -> bool:
    return not name.startswith(_WITHOUT_LABELS)


def _note(name: str, model: Result, passed: bool) -> str | None:
    notes, facts = [], model["input"]
    if model["missing_labels"] and _needs_labels(name):
        notes.append(f"only {facts['labelled']:,} of {facts['examples']:,} examples have a label")
    if (checks := model.get("checks")) and name == "accuracy" and passed:
        low, high = model["intervals"]["accuracy"]
        notes.append(
            f"accuracy is estimated from {checks['answered']:,} of {checks['listed']:,} checks, "
            f"and may be from {low:.1%} to {high:.1%}: to be sure, require accuracy.low"
        )
    if name.startswith("worst_slice"):
        if not passed:
            notes.insert(0, f"the worst is where {slice_name(_worst_slice(model, name))}")
        notes += unseen_slices(model["slices"], FEWEST_LABELS)
    return "; ".join(notes) or None


def _check(requirement: Requirement, model: Result) -> Check:
    name, holds = requirement.name, _OPERATORS[requirement.relation]
    figures = _worst_slice(model, name) if name.startswith("worst_slice") else _figures(model)
    is_void = name.partition(".")[0] == "accuracy" and _of_another_model(model)
    value = None if is_void else figures.get(name)
    # Rounding keeps a change of exactly the limit from failing by its last bit.
    passed = value is not None and holds(round(value, 12), round(requirement.limit, 12))
    return {
        "requirement": requirement.text,
        "model": model.get("name"),
        "value": value,
        "passed": passed,
        "reason": _why_undefined(name, model) if value is None else None,
        "note": None if value is None else _note(name, model, passed),
    }


def check(requirements: list[Requirement], result: Result) -> list[Check]:
    """Checks an audit, or every model of a comparison but the first, which is the yardstick."""
    models = result["models"][1:] if "models" in result else [result]
    return [_check(requirement, model) for model in models for requirement in requirements]
