"""The ensemble that a run returns, and what it says about new images."""

import dataclasses
from collections.abc import Callable

import flax.linen as nn
import jax
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from agls_jax import networks, posthoc
from agls_jax.datasets import pixels
from agls_jax.datasets.dataset import Split
from agls_jax.errors import InputError
from agls_jax.inference.predictor import Predictor
from agls_jax.metrics.agreement import pair_matches
from agls_jax.metrics.outputs import as_scores
from agls_jax.networks import confidence_head
from agls_jax.networks.classifier import Classifier, Network, Outputs, count_members, member_shapes
from agls_jax.networks.exported import Exported
from agls_jax.runs.model_files import OWN_MODULE, StoredModel
from agls_jax.runtime.mesh import Layout

CORRELATED = (
    "These members did not start from independent weights. They may share mistakes, and then "
    "agreement overstates their accuracy: trust it only as far as it matched on labelled images."
)


@dataclasses.dataclass(frozen=True)
class Prediction:
    """An ensemble's answers for a batch of images.

    Attributes:
      labels: `[images]`, indices into the model's `class_names`.
      probabilities: `[images, classes]`, the members' mean after the run's temperature.
      confidence: `[images]`, the largest of those, or what ConfidNet's head estimates.
      agreement: `[images]`, the share of member pairs that name one class; NaN for one member.
        Its mean estimates a member's accuracy.
      abstain: `[images]`, whether a person should check: the confidence is below the run's
        threshold or, if the run could not fit one, the members disagree.
      logits: `[members, images, classes]`, raw.
    """

    labels: np.ndarray
    probabilities: np.ndarray
    confidence: np.ndarray
    agreement: np.ndarray
    abstain: np.ndarray
    logits: np.ndarray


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
    """The mean of the members' ConfidNet heads, `[images]`, if they have any."""
    return None if outputs.confidence is None else outputs.confidence.mean(0, dtype=np.float64)


class Model:
    """A trained ensemble. `agls_jax.load` makes one.

    Attributes:
      class_names: what a prediction's `labels` stand for.
    """

    def __init__(self, stored: StoredModel, module: nn.Module | None = None):
        self._stored = stored
        self.class_names = stored.architecture.class_names
        own = stored.architecture.name == OWN_MODULE
        layout = Layout.choose(count_members(stored.variables), 1 if own else jax.device_count())
        self._predictor = Predictor(_network(stored, module), layout)

    def predict(self, images: ArrayLike) -> Prediction:
        """Labels `[images, height, width, channels]`, prepared as the train images were."""
        architecture = self._stored.architecture
        images = pixels.conform(images, architecture.image_shape, architecture.resize)
        return predict_split(self, Split.from_arrays(images))


def predict_split(
    model: Model, split: Split, on_batch: Callable[[float], None] | None = None
) -> Prediction:
    """`Model.predict`, for images that are prepared already and may lie on disk."""
    stored = model._stored
    outputs = model._predictor(stored.variables, split, on_batch)
    return interpret(outputs, stored.temperature, stored.threshold)


def batch_warnings(stored: StoredModel, prediction: Prediction) -> list[str]:
    """Reasons to distrust the accuracy that agreement predicts for this batch."""
    reference = stored.reference
    warnings = [] if reference["independent"] else [CORRELATED]
    if reference.get("hard_agreement") is not None:
        shift = posthoc.shift_warning(
            reference["hard_agreement"],
            reference["examples"],
            float(prediction.agreement.mean()),
            len(prediction.agreement),
        )
        warnings += [shift] if shift else []
    return warnings


def _network(stored: StoredModel, module: nn.Module | None) -> Network:
    architecture = stored.architecture
    if architecture.name != OWN_MODULE and module is not None:
        raise InputError(f"this model is the built-in {architecture.name}: load it with no module")
    if architecture.name == OWN_MODULE and module is None:
        return Exported.deserialise(architecture, stored.program)
    lowering = networks.default_lowering(jax.default_backend(), architecture.dtype)
    classifier = Classifier(architecture, lowering, module)
    if module is not None and classifier.shapes() != member_shapes(stored.variables):
        raise InputError(
            "the module's parameters differ from those that this model was trained with"
        )
    return confidence_head.network_of(classifier, stored.variables)
