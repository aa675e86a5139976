"""A threshold under which to abstain, so that the answers given stay within a chosen risk."""

import dataclasses
import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from agls_jax.metrics.checks import as_vector, check_fraction
from agls_jax.metrics.ranking import tie_groups
from agls_jax.posthoc.fitted import Fitted

_MAX_STARTS = 5
_MAX_CANDIDATES = 5000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Abstention(Fitted):
    """Answers when the confidence is at least `threshold`.

    Attributes:
        threshold: None if none could be shown to keep the risk; `reason` then says why.
        risk: the share of the answers that may be wrong.
        level: the chance, over samples of labelled examples, that the threshold keeps the risk.
        coverage: the share of the labelled examples that it answers.
        observed_risk: the share of those answers that were wrong.
        labels_needed: the fewest labels that can show this risk, if all of them are correct.
    """

    kind: ClassVar[str] = "abstention"
    threshold: float | None
    risk: float
    level: float
    coverage: float
    observed_risk: float | None
    labels_needed: int
    reason: str | None

    def abstains(self, confidence: ArrayLike) -> np.ndarray:
        """Returns `[examples]` booleans. Without a threshold, it abstains on everything."""
        confidence = as_vector(confidence, "confidence")
        if self.threshold is None:
            return np.ones(len(confidence), bool)
        return confidence < self.threshold

    def _usable(self) -> bool:
        return 0 < self.risk < 1 and (self.threshold is None or math.isfinite(self.threshold))


def _labels_needed(risk: float, chance: float) -> int:
    return math.ceil(math.log(chance) / math.log1p(-risk))


def _starts(examples: int, risk: float, chance: float) -> np.ndarray:
    """The numbers of answers from which tests start; they depend on no label."""
    count = min(_MAX_STARTS, 1 + math.ceil(math.log2(examples / _labels_needed(risk, chance))))
    while _labels_needed(risk, chance / count) > examples:
        count -= 1
    return np.geomspace(examples, _labels_needed(risk, chance / count), count).round()


def _widest_safe(answers: np.ndarray, errors: np.ndarray, risk: float, chance: float) -> int | None:
    """Fixed-sequence binomial tests from a few starts (Angelopoulos et al., Learn then Test).

    From each start the threshold falls until a test first fails, which costs no correction for
    multiple testing. The starts share the allowed chance of a false pass.
    """
    starts = _starts(int(answers[-1]), risk, chance)
    firsts = np.searchsorted(answers, starts)
    spaced = np.linspace(0, len(answers) - 1, _MAX_CANDIDATES).astype(int)
    candidates = np.union1d(firsts, spaced)
    passes = special.bdtr(errors[candidates], answers[candidates], risk) <= chance / len(starts)
    for first in np.searchsorted(candidates, firsts):
        run = np.logical_and.accumulate(passes[first:]).sum()
        if run:
            return int(candidates[first + run - 1])
    return None


def fit_abstention(
    confidence: ArrayLike, correct: ArrayLike, *, risk: float = 0.05, level: float = 0.95
) -> Abstention:
    """Finds a low threshold whose answers are wrong at most `risk` of the time, on like data.

    `confidence` is `[examples]`, and may be any score for which higher means surer.
    """
    check_fraction(risk, "risk")
    check_fraction(level, "level")
    groups = tie_groups(confidence, correct)
    answers, errors = np.cumsum(groups.correct + groups.wrong), np.cumsum(groups.wrong)
    examples, needed = int(answers[-1]), _labels_needed(risk, 1 - level)
    if examples < needed:
        best = None
        reason = f"a risk of {risk:g} takes at least {needed:,} labels, and there are {examples:,}"
    else:
        best = _widest_safe(answers, errors, risk, 1 - level)
        reason = (
            f"these {examples:,} labels show no risk as low as {risk:g}: that takes {needed:,} or "
            "more sure predictions without an error, so more labels or a better model"
        )
    return Abstention(
        threshold=None if best is None else float(groups.score[best]),
        risk=float(risk),
        level=float(level),
        coverage=0.0 if best is None else float(answers[best] / examples),
        observed_risk=None if best is None else float(errors[best] / answers[best]),
        labels_needed=needed,
        reason=reason if best is None else None,
        examples=examples,
    )
