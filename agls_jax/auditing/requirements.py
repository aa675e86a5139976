"""Conditions such as 'ece<0.03' that gate a pipeline. One that cannot be checked has failed."""

import operator
import re
from typing import NamedTuple, TypedDict

from agls_jax.auditing.verdict import Result
from agls_jax.errors import InputError, suggest
from agls_jax.metrics.summary import NAMES

_OPERATORS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_FORM = re.compile(
    r"\s*([\w.]+)\s*(<=|>=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(%?)\s*"
)
_WITH_INTERVALS = ("accuracy", "ece", "auroc", "aurc", "brier", "nll")
_ENDS = ("low", "high")
_ABOVE_ONE = ("nll", "brier", "class_aggregated_ece", "fixed", "broken", "changed")


def _names(comparing: bool) -> list[str]:
    names = [*NAMES, "worst_class_recall"]
    bounded = [*_WITH_INTERVALS, "hard_agreement"]
    if comparing:
        names += [*(f"{name}_change" for name in NAMES), "fixed", "broken", "changed"]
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
    """A requirement's outcome for one model. `reason` says why there is no `value`."""

    requirement: str
    model: str | None
    value: float | None
    passed: bool
    reason: str | None


def parse(text: str, comparing: bool) -> Requirement:
    match = _FORM.fullmatch(text.lower())
    if not match:
        raise InputError(
            f"--require takes a figure, one of < <= > >=, and a number, not '{text}'. "
            "Quote it, or the shell reads < and >: --require='ece<0.03'"
        )
    name, relation, number, percent = match.groups()
    if name not in _names(comparing):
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


def _figures(model: Result) -> dict[str, float | None]:
    figures = model["metrics"] | _interval_ends(model["intervals"], "")
    recalls = (row["recall"] for row in model["classes"] if row["examples"])
    figures["worst_class_recall"] = min(recalls, default=None)
    if model.get("estimates"):
        figures["estimated_accuracy"] = model["estimates"][0]["value"]
    if model.get("abstention"):
        figures["abstention_coverage"] = model["abstention"]["coverage"]
    if versus := model.get("versus_first"):
        figures |= {f"{name}_change": value for name, value in versus["changes"].items()}
        figures |= _interval_ends(versus["intervals"], "_change") | {"changed": versus["changed"]}
        figures |= {key: len(versus[key]) for key in ("fixed", "broken") if versus[key] is not None}
    return figures


def _check(requirement: Requirement, model: Result) -> Check:
    value = _figures(model).get(requirement.name)
    holds = _OPERATORS[requirement.relation]
    metric = requirement.name.partition(".")[0].removesuffix("_change")
    reason = model["reasons"].get(metric, "the input does not give this figure")
    return {
        "requirement": requirement.text,
        "model": model.get("name"),
        "value": value,
        # Rounding keeps a change of exactly the limit from failing by its last bit.
        "passed": value is not None and holds(round(value, 12), round(requirement.limit, 12)),
        "reason": reason if value is None else None,
    }


def check(requirements: list[Requirement], result: Result) -> list[Check]:
    """Checks an audit, or every model of a comparison but the first, which is the yardstick."""
    models = result["models"][1:] if "models" in result else [result]
    return [_check(requirement, model) for model in models for requirement in requirements]
