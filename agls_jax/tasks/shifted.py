"""Scores members on the sets of `data.shifted`. Every figure here is for the report alone."""

from collections.abc import Callable

from agls_jax.inference.prediction import score
from agls_jax.networks.network import Variables
from agls_jax.tasks.base import Run, Summary
from agls_jax.tasks.calibration import Scored

_IN_A_ROW = ("accuracy", "member_accuracy", "ece", "ecce", "nll", "auroc")


def predict(run: Run, variables: Variables) -> dict[str, Scored]:
    return {
        name: Scored(run.predict(variables, split), split.labels)
        for name, split in run.data.shifted.items()
    }


def figures(
    sets: dict[str, Scored], measure: Callable[[Scored], Summary], members: slice = slice(None)
) -> Summary:
    """The `shifted` of a summary or a row. A run with no such set has no such key."""
    found = {name: measure(each.of_members(members)) for name, each in sets.items()}
    return {"shifted": found} if found else {}


def headlines(scored: Scored) -> Summary:
    found = score(*scored)
    return {name: found[name] for name in _IN_A_ROW}


def of_round(run: Run, variables: Variables) -> Summary:
    return figures(predict(run, variables), headlines)
