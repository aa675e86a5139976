"""What the members' agreement on unlabelled inputs says about their accuracy there."""

from typing import NamedTuple

import numpy as np

from agls_jax import posthoc
from agls_jax.auditing.intervals import Interval, wilson
from agls_jax.runs.model_files import Reference

CORRELATED = (
    "These members did not start from independent weights. They may share mistakes, and then "
    "agreement overstates their accuracy: trust it only as far as it matched on labelled images."
)


class AccuracyEstimate(NamedTuple):
    """A member's accuracy as hard agreement predicts it, with Wilson's 95% `interval`.

    `ensemble` is the ensemble's accuracy if agreement has the bias that it had in the run.
    """

    member: float
    interval: Interval
    ensemble: float | None
    warnings: list[str]


def estimate_accuracy(agreement: np.ndarray, reference: Reference) -> AccuracyEstimate:
    """`agreement` is the share of member pairs that name one class, `[examples]`."""
    member, examples, ensemble = float(agreement.mean()), len(agreement), None
    interval = wilson(round(member * examples), examples)
    warnings: list[str | None] = [None if reference.independent else CORRELATED]
    if (seen := reference.hard_agreement) is not None:
        warnings.append(posthoc.shift_warning(seen, reference.examples, member, examples))
        if reference.accuracy is not None:
            ensemble = float(np.clip(member + reference.accuracy - seen, 0, 1))
    return AccuracyEstimate(member, interval, ensemble, list(filter(None, warnings)))
