"""From the members' outputs to the ensemble's answers, and to its metrics."""

import dataclasses

import numpy as np
from scipy import special

from agls_jax import metrics
from agls_jax.metrics.agreement import pair_matches
from agls_jax.metrics.outputs import as_scores
from agls_jax.metrics.summary import Metrics
from agls_jax.networks.network import Outputs


@dataclasses.dataclass(frozen=True)
class Prediction:
    """An ensemble's answers for a batch of images.

    Attributes:
      labels: `[images]`, indices into the model's `class_names`.
      probabilities: `[images, classes]`, the members' mean after the run's temperature.
      confidence: `[images]`, the largest of those, or what a confidence head estimates.
      agreement: `[images]`, the share of member pairs that name one class; NaN for one member.
        Its mean estimates a member's accuracy, unless there is an `agreement_flaw`.
      abstain: `[images]`, whether a person should check: the confidence is below the run's
        threshold or, if the run could not fit one, a cutoff that guarantees nothing. An older
        model that has neither abstains where the members disagree. Foreign images abstain too.
      logits: `[members, images, classes]`, raw.
      agreement_flaw: as a clause, why agreement says nothing of accuracy; else empty.
      foreign: `[images]`, whether each is unlike the labelled ones; None if the model cannot tell.
      familiarity: `[images]`, the score behind that, which is lower for more foreign ones.
    """

    labels: np.ndarray
    probabilities: np.ndarray
    confidence: np.ndarray
    agreement: np.ndarray
    abstain: np.ndarray
    logits: np.ndarray
    agreement_flaw: str = ""
    foreign: np.ndarray | None = None
    familiarity: np.ndarray | None = None


def interpret(outputs: Outputs, temperature: float, threshold: float | None) -> Prediction:
    """Turns the members' outputs into answers."""
    scores = as_scores(outputs.logits, None)
    probabilities = special.softmax(scores.log_probs / temperature, axis=-1)
    confidence = learnt_confidence(outputs)
    if confidence is None:
        confidence = probabilities.max(axis=-1)
    agreement = np.full(len(scores), np.nan)
    if scores.members > 1:
        agreement = pair_matches(scores.member_predicted)
    abstain = agreement < 1 if threshold is None else confidence < threshold
    return Prediction(
        scores.predicted, probabilities, confidence, agreement, abstain, outputs.logits
    )


def learnt_confidence(outputs: Outputs) -> np.ndarray | None:
    """The mean of the members' confidence heads, `[images]`, if they have any."""
    return None if outputs.confidence is None else outputs.confidence.mean(0, dtype=np.float64)


def score(outputs: Outputs, labels: np.ndarray | None, temperature: float | None = None) -> Metrics:
    """Every metric of the ensemble. After a `temperature`, it counts as one model."""
    logits = outputs.logits
    if temperature is not None:
        logits = as_scores(logits, None).log_probs / temperature
    return metrics.evaluate(labels, logits=logits, confidence=learnt_confidence(outputs))


def correct(outputs: Outputs, labels: np.ndarray | None) -> np.ndarray:
    """Whether the ensemble predicts each example's label, `[examples]`."""
    return as_scores(outputs.logits, None).predicted == labels
