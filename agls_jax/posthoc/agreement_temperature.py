"""A temperature fitted without labels, from how often an ensemble's members agree.

For independently trained members, hard agreement is close to a member's accuracy (Jiang et al.,
2022). A calibrated ensemble gives a member's prediction that much probability on average.
"""

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.metrics.agreement import pair_matches
from agls_jax.metrics.calibration import ece
from agls_jax.metrics.outputs import Scores, as_scores, log_softmax
from agls_jax.metrics.scoring import Probs
from agls_jax.posthoc import scaling
from agls_jax.posthoc.calibrators import Calibrator
from agls_jax.posthoc.estimators import why_no_estimate
from agls_jax.posthoc.fitted import finite_logs

MIN_EXAMPLES = 500
MAX_MEMBER_GAP = 0.15
MIN_CHANGE = 0.03
SHARED_ERRORS = 0.4  # Agreement overstates accuracy by up to this share of the disagreement.
FITTED = 0.95  # The members' accuracy on their train set.


def _unsuitable(scores: Scores) -> str | None:
    if scores.members < 2:
        return "it needs two or more members"
    if len(scores) < MIN_EXAMPLES:
        return f"it needs {MIN_EXAMPLES} examples, and there are {len(scores)}"
    loyalty = (scores.member_predicted == scores.predicted).mean(-1)
    if np.ptp(loyalty) >= MAX_MEMBER_GAP:
        return (
            f"the members are unequal: one agrees with the ensemble on {loyalty.min():.0%} of "
            f"the examples, another on {loyalty.max():.0%}"
        )
    return None


def _class_shares(predicted: np.ndarray, classes: int) -> np.ndarray:
    """`[members, examples]` classes to each class's share of the votes, `[examples, classes]`."""
    shares = np.zeros((predicted.shape[1], classes))
    for member in predicted:
        shares[np.arange(len(member)), member] += 1 / len(predicted)
    return shares


def _solve(scores: Scores) -> tuple[float, str | None]:
    """The temperature that matches hard agreement, and any reason not to use it."""
    matches = pair_matches(scores.member_predicted)
    if matches.min() == 1:
        return 1.0, "the members never disagree, so their agreement says nothing"
    logs = finite_logs(scores, scaling.RULED_OUT)
    votes = _class_shares(scores.member_predicted, scores.num_classes)
    temperature = scaling.solve_temperature(
        lambda t: scaling.tempered_mean(logs, t, votes) - matches.mean()
    )
    if temperature in (scaling.COLDEST, scaling.HOTTEST):
        return temperature, f"no temperature matches the agreement of {matches.mean():.3f}"
    top = _class_shares(scores.predicted[None], scores.num_classes)
    change = abs(scaling.tempered_mean(logs, temperature, top) - scores.confidence.mean())
    least = max(MIN_CHANGE, 2 * matches.std(ddof=1) / np.sqrt(len(matches)))
    if change < least:
        return temperature, (
            f"mean confidence would move by only {change:.3f}, "
            f"and a change under {least:.3f} is within the method's error"
        )
    if temperature < 1 and change < (bias := SHARED_ERRORS * (1 - matches.mean())):
        return temperature, (
            f"mean confidence would rise by {change:.3f}, and members that agree on only "
            f"{matches.mean():.1%} can share enough errors to overstate it by {bias:.3f}"
        )
    return temperature, None


def fit_agreement_temperature(
    *, logits: ArrayLike | None = None, probs: Probs | None = None
) -> Calibrator:
    """Calibrates an ensemble on unlabelled examples, `[members, examples, classes]`.

    The members must have been trained independently, and be about equally good. Prefer
    `fit_calibrator` when there are labels. Where a guard trips, the result has `declined`, a
    `reason` and a `temperature` of 1; `parameters["unguarded"]` is what it would have been.
    """
    scores = as_scores(logits, probs)
    unguarded, objection = _solve(scores) if scores.members > 1 else (1.0, None)
    reason = _unsuitable(scores) or objection or why_no_estimate(scores.member_predicted)
    return Calibrator(
        method="agreement",
        parameters={
            "temperature": 1.0 if reason else unguarded,
            "unguarded": unguarded,
            "floor": scaling.RULED_OUT,
        },
        reason=reason,
        num_classes=scores.num_classes,
        examples=len(scores),
    )


def refuted_by_train_set(
    temperature: float, train_logits: np.ndarray, train_labels: np.ndarray
) -> str | None:
    """A reason not to use an agreement `temperature`, or None.

    Agreement tracks the accuracy of members that fit their train set. For others it can be far
    out either way, but their train images then still tell something about calibration.
    """
    train = as_scores(train_logits, None)
    accuracy = (train.member_predicted == train_labels).mean()
    correct = train.predicted == train_labels
    before, after = (ece(_confidence(train, each), correct) for each in (1.0, temperature))
    if accuracy >= FITTED or after <= before:
        return None
    return (
        f"a member gets only {accuracy:.1%} of the train images right, and it would raise ECE on "
        f"them from {before:.3f} to {after:.3f}"
    )


def _confidence(scores: Scores, temperature: float) -> np.ndarray:
    return np.exp(log_softmax(scores.log_probs / temperature).max(axis=-1))
