"""The p-norm score (Cattelan and Silva, 2024): it ranks predictions, and is no probability."""

import dataclasses
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.metrics.outputs import Scores, as_scores, labelled
from agls_jax.metrics.ranking import aurc
from agls_jax.metrics.scoring import Probs
from agls_jax.posthoc.fitted import FittedOnScores, finite_logs, log_floor

_ORDERS = (None, *range(1, 10))


def _score(scores: Scores, p: int | None, floor: float) -> np.ndarray:
    if p is None:
        return scores.confidence
    logs = finite_logs(scores, floor)
    centred = logs - logs.mean(-1, keepdims=True)
    norm = np.linalg.norm(centred, p, axis=-1)
    # Rounding keeps scores tied that are equal on paper: with two classes, all of them.
    return np.divide(centred.max(-1), norm, out=np.zeros(len(norm)), where=norm > 1e-9).round(10)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PNormScore(FittedOnScores):
    """The largest centred logit over their `p`-norm; where `p` is None, the confidence."""

    kind: ClassVar[str] = "pnorm"
    p: int | None
    floor: float

    def apply(self, *, logits: ArrayLike | None = None, probs: Probs | None = None) -> np.ndarray:
        """Returns `[examples]` scores; higher means more likely correct."""
        return _score(self._scores(logits, probs), self.p, self.floor)

    def _usable(self) -> bool:
        return self.p in _ORDERS and self.floor < 0


def fit_pnorm(
    labels: ArrayLike, *, logits: ArrayLike | None = None, probs: Probs | None = None
) -> PNormScore:
    """Chooses p from 1 to 9 by AURC on held-out examples, unless the confidence is as good."""
    scores, labels = labelled(as_scores(logits, probs), labels)
    correct, floor = scores.predicted == labels, log_floor(scores)
    best = min(_ORDERS, key=lambda p: round(aurc(_score(scores, p, floor), correct), 12))
    return PNormScore(p=best, floor=floor, num_classes=scores.num_classes, examples=len(labels))
