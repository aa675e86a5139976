"""How like its labelled examples a model finds an input. docs/labelling.md states the method."""

import functools

import numpy as np

from agls_jax.datasets.dataset import Split
from agls_jax.inference.predictor import Predictor, join
from agls_jax.networks.architecture import InputSpec
from agls_jax.networks.network import Outputs, Variables
from agls_jax.posthoc import foreign
from agls_jax.runs.model_files import ForeignRule

_CHUNK = 16_384  # Examples whose features are held at once.


def features_of(spec: InputSpec, inputs: Split, outputs: Outputs | None) -> np.ndarray:
    """`[members, examples, features]`: the last hidden layer, or a user's module's logits.

    Vectors need no `outputs`. They are their own features, standardised, as if of one member.
    """
    if spec.kind == "vectors":
        mean, std = np.array([spec.mean, spec.std], np.float32)
        return ((inputs.inputs() - mean) / std)[None]
    assert outputs is not None
    return outputs.logits if outputs.features is None else outputs.features


class Familiarity:
    """Compares inputs with the `known` features, `[members, labelled, features]`."""

    def __init__(self, spec: InputSpec, known: np.ndarray):
        self._spec, self._known = spec, known.astype(np.float32)

    @functools.cached_property
    def _distances(self) -> list:
        return [foreign.mahalanobis(known) for known in self._known]

    def signals(self, inputs: Split, outputs: Outputs, leave_one_out: bool = False) -> np.ndarray:
        """`[members, examples, signals]`: the similarity to the nearest known ones, and more.

        Vectors add the largest logit and their shortness. A network trained from scratch gives its
        largest logits to noise, so images add nearness by the Mahalanobis distance instead.
        """
        features = features_of(self._spec, inputs, outputs)
        nearest = [
            foreign.similarity(own, known, leave_one_out=leave_one_out)
            for own, known in zip(features, self._known, strict=True)
        ]
        if self._spec.kind == "vectors":
            largest = outputs.logits.max(axis=-1) - outputs.logits.mean(axis=-1)
            more = [largest, -np.linalg.norm(features, axis=-1)]
        else:
            more = [-np.array([f(own) for f, own in zip(self._distances, features, strict=True)])]
        return np.stack(np.broadcast_arrays(np.array(nearest), *more), axis=-1)

    def combine(self, signals: np.ndarray, rule: ForeignRule) -> np.ndarray:
        """From `[examples, signals]` to scores, in deviations of the held-out examples'."""
        standard = (signals - np.array(rule.means)) / np.array(rule.deviations)
        if self._spec.kind == "images":
            return standard.min(axis=-1)
        nearest, largest, shortness = standard.T
        return np.minimum((nearest + largest) / 2, shortness / 2)  # Only a great length counts.

    def predict(
        self, predictor: Predictor, variables: Variables, inputs: Split, rule: ForeignRule
    ) -> tuple[Outputs, np.ndarray]:
        """Returns the members' outputs, and from the same pass the scores `[examples]`."""
        parts, scores = [], []
        for start in range(0, len(inputs), _CHUNK):
            chunk = inputs.take(slice(start, start + _CHUNK))
            span = start / len(inputs), (start + len(chunk)) / len(inputs)
            outputs = predictor(variables, chunk, features=True, span=span)
            scores.append(self.combine(self.signals(chunk, outputs).mean(axis=0), rule))
            parts.append(outputs._replace(features=None))
        return join(parts, axis=1), np.concatenate(scores)
