"""The ensemble that a run returns, ready to predict."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from agls_jax.datasets import pixels, vectors
from agls_jax.datasets.dataset import Split
from agls_jax.datasets.embedder import Embedder
from agls_jax.datasets.pixel_scale import PixelScale, is_black_and_white
from agls_jax.errors import InputError
from agls_jax.inference.familiarity import Familiarity, extract_features
from agls_jax.inference.prediction import Prediction, interpret
from agls_jax.inference.predictor import Predictor
from agls_jax.networks import user_module
from agls_jax.networks.architecture import USER_MODULE, InputSpec
from agls_jax.networks.classifier import Classifier
from agls_jax.networks.exported import Exported
from agls_jax.networks.lowerings import default_lowering
from agls_jax.networks.network import Network, member_shapes
from agls_jax.progress import Progress, silent
from agls_jax.runs.model_files import StoredModel
from agls_jax.runtime.placement import Placement


class Model:
    """A trained ensemble. `agls_jax.load` makes one.

    Attributes:
      class_names: what a prediction's `labels` stand for.
    """

    def __init__(
        self,
        stored: StoredModel,
        module: Any = None,
        on_batch: Callable[[float], None] = lambda share: None,
        progress: Progress = silent,
        embedder: Embedder | None = None,
    ):
        self._progress, self._embedder = progress, embedder
        self._stored, self.class_names = stored, stored.architecture.class_names
        placement = Placement(splits_batch=stored.architecture.name != USER_MODULE)
        self._predictor = Predictor(_network(stored, module), placement, on_batch)
        self._answer = answerer(stored, self._predictor)

    def predict(self, images: ArrayLike | Split, *, pixel_scale: float | None = None) -> Prediction:
        """Labels `[images, height, width, channels]`, prepared as the train images were.

        A model of feature vectors takes `[examples, features]`, or one vector. A model with a
        backbone takes images or vectors, and reads a 2-D array of floats as vectors.

        Args:
          pixel_scale: the value of white. By default it is that of the train images, or else a
            guess, which is logged.
        """
        inputs = images if isinstance(images, Split) else self._prepare(images, pixel_scale)
        return self._answer(inputs)

    def _prepare(self, given: ArrayLike, pixel_scale: float | None) -> Split:
        spec, embedder = self._stored.architecture.inputs, self._embedder
        scale = scale_for(spec, pixel_scale, "pixel_scale")
        if spec.kind == "images":
            images = pixels.conform(given, spec.shape, spec.resize, scale, self._progress)
            return Split.from_arrays(images)
        if embedder is None or vectors.are_vectors(given, single=True):
            return Split.from_arrays(vectors.as_vectors(given, "the input", spec.shape[0]))
        images = pixels.read_batch(given, embedder.extractor.spec.shape, scale, self._progress)
        return embedder.embed({"input": Split.from_arrays(images)})[0].split


def features_of(model: Model, inputs: Split) -> np.ndarray:
    """The first member's features, `[examples, features]`."""
    spec, variables = model._stored.architecture.inputs, model._stored.variables
    return extract_features(spec, model._predictor, variables, inputs)[0]


def answerer(stored: StoredModel, predictor: Predictor) -> Callable[[Split], Prediction]:
    """The model as a function from prepared inputs to their `Prediction`."""
    rule, known, spec = stored.foreign, stored.known_features, stored.architecture.inputs
    scorer = Familiarity(spec, known, rule.set_aside) if rule and known is not None else None

    def answer(inputs: Split) -> Prediction:
        if rule and scorer:
            outputs, familiarity = scorer.predict(predictor, stored.variables, inputs, rule)
            foreign = familiarity < rule.threshold
        else:
            outputs, familiarity, foreign = predictor(stored.variables, inputs), None, None
        answers = interpret(outputs, stored.temperature, stored.least_confidence)
        return dataclasses.replace(
            answers,
            abstain=answers.abstain if foreign is None else answers.abstain | foreign,
            agreement_flaw=stored.reference.agreement_flaw or "",
            foreign=foreign,
            familiarity=familiarity,
        )

    return answer


def scale_for(spec: InputSpec, stated: float | None, setting: str) -> PixelScale:
    """How to read arrays for a model. `setting` is the flag or argument that gave `stated`."""
    return PixelScale(
        stated,
        setting,
        spec.array_type,
        spec.array_white,
        predicting=True,
        black_and_white=spec.kind == "images" and is_black_and_white(spec.mean, spec.std),
    )


def _network(stored: StoredModel, module: Any) -> Network:
    architecture = stored.architecture
    if architecture.name != USER_MODULE and module is not None:
        raise InputError(f"this model is the built-in {architecture.name}: load it with no module")
    if architecture.name == USER_MODULE and module is None:
        return Exported.deserialise(architecture, stored.program)
    if module is not None:
        module = user_module.build(module, len(architecture.class_names))
    classifier = Classifier(architecture, default_lowering(jax.default_backend()), module)
    if module is not None and classifier.shapes() != member_shapes(stored.variables):
        raise InputError(
            "the module's parameters differ from those that this model was trained with"
        )
    return classifier
