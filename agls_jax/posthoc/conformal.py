"""Split conformal prediction: sets of classes that hold the true one at a chosen rate."""

import dataclasses
import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.errors import InputError, suggest
from agls_jax.metrics.checks import check_fraction
from agls_jax.metrics.outputs import as_scores, labelled, pick
from agls_jax.metrics.scoring import Probs
from agls_jax.posthoc.fitted import FittedOnScores


def _mass_above(probs: np.ndarray) -> np.ndarray:
    """For each of `[examples, classes]`, the probability of the strictly likelier classes."""
    order = np.argsort(-probs, axis=-1)
    ordered = np.take_along_axis(probs, order, -1)
    above = np.zeros_like(ordered)
    above[:, 1:] = np.cumsum(ordered[:, :-1], -1) * (np.diff(ordered) < 0)
    np.put_along_axis(ordered, order, np.maximum.accumulate(above, -1), -1)
    return ordered


# How unlikely each class looks. LAC is from Sadinle et al. (2019), APS from Romano et al. (2020).
_NONCONFORMITY = {"lac": lambda probs: -probs, "aps": _mass_above}
METHODS = tuple(_NONCONFORMITY)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConformalSets(FittedOnScores):
    """Keeps the classes whose nonconformity is at most `threshold`; all, if that is None."""

    kind: ClassVar[str] = "conformal"
    method: str
    coverage: float
    threshold: float | None

    def apply(self, *, logits: ArrayLike | None = None, probs: Probs | None = None) -> np.ndarray:
        """Returns `[examples, classes]` booleans: which classes are in each example's set."""
        nonconformity = _NONCONFORMITY[self.method](self._scores(logits, probs).probs)
        return nonconformity <= (np.inf if self.threshold is None else self.threshold)

    def _usable(self) -> bool:
        return self.method in METHODS and 0 < self.coverage < 1 and abs(self.threshold or 0) < 2


def fit_conformal(
    labels: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probs: Probs | None = None,
    coverage: float = 0.95,
    method: str = "lac",
) -> ConformalSets:
    """Fits sets that hold the label of a `coverage` share of new examples like these, on average.

    "lac" gives the smallest sets, which may be empty. "aps" always includes the prediction.
    """
    check_fraction(coverage, "coverage")
    if method not in METHODS:
        raise InputError(f"there is no conformal method '{method}': {suggest(method, METHODS)}")
    scores, labels = labelled(as_scores(logits, probs), labels)
    ordered = np.sort(pick(_NONCONFORMITY[method](scores.probs), labels))
    place = math.ceil(round((len(ordered) + 1) * coverage, 9))
    enough = place <= len(ordered)
    needed = math.ceil(round(coverage / (1 - coverage), 6))
    too_few = f"a coverage of {coverage:g} takes {needed:,} labels, so every set holds every class"
    return ConformalSets(
        method=method,
        coverage=float(coverage),
        threshold=float(ordered[place - 1]) if enough else None,
        num_classes=scores.num_classes,
        examples=len(labels),
        warnings=() if enough else (too_few,),
    )
