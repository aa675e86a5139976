"""Which labels look wrong."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.metrics.checks import UNLABELLED, as_labels
from agls_jax.metrics.outputs import as_scores, pick

_TIMES_AS_LIKELY = 2


class Suspects(NamedTuple):
    """Arrays `[examples]`.

    Attributes:
      suggested: the likeliest class.
      score: the probability of all other classes than the label. Higher is more suspect.
      flagged: whether another class is at least twice as likely as the label.
    """

    suggested: np.ndarray
    score: np.ndarray
    flagged: np.ndarray


def suspect_labels(labels: ArrayLike, probs: ArrayLike) -> Suspects:
    """Judges each label by a model that has not learnt from it.

    Args:
      labels: class indices `[examples]`, or -1 where there is none; those score NaN.
      probs: calibrated out-of-fold or held-out probabilities `[examples, classes]`.
    """
    scores = as_scores(None, probs)
    given = as_labels(labels, len(scores), scores.num_classes)
    own = np.where(given == UNLABELLED, np.nan, pick(scores.probs, given))
    return Suspects(scores.predicted, 1 - own, scores.confidence >= _TIMES_AS_LIKELY * own)
