"""Scores how similar inputs are to the labelled examples. docs/labelling.md has the method."""

import functools

import numpy as np

from agls_jax.datasets.dataset import Split
from agls_jax.inference.predictor import Predictor
from agls_jax.networks.architecture import InputSpec
from agls_jax.networks.network import Outputs, Variables
from agls_jax.posthoc import foreign
from agls_jax.runs.model_files import ForeignRule
from agls_jax.runtime import mesh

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


def extract_features(
    spec: InputSpec, predictor: Predictor, variables: Variables, inputs: Split
) -> np.ndarray:
    """Like `features_of`, but runs the members itself, if the inputs are images."""
    outputs = predictor(variables, inputs, features=True) if spec.kind == "images" else None
    return features_of(spec, inputs, outputs)


class Familiarity:
    """Compares inputs with the `known` features, `[members, examples, features]`.

    The last `set_aside` of those are of no class, and the others are labelled.
    """

    def __init__(self, spec: InputSpec, known: np.ndarray, set_aside: int):
        self._spec = spec
        self._known, self._aside = np.split(
            known.astype(np.float32), [known.shape[1] - set_aside], 1
        )

    @functools.cached_property
    def _distances(self) -> list:
        return [foreign.mahalanobis(known) for known in self._known]

    def signals(self, inputs: Split, outputs: Outputs, among: int = 0) -> np.ndarray:
        """Signals that are higher for more familiar inputs, `[members, examples, signals]`.

        The first is the similarity to the nearest known examples. Vectors add the largest logit and
        their negated norm. Images add the negated Mahalanobis distance instead, since a network
        trained from scratch gives its largest logits to noise. If any examples are set aside, the
        last is how much nearer an input is to the labelled ones than to those.

        Args:
          among: if the inputs are known vectors, how many were standardised together. They are
            then scored as if they were neither known nor among those.
        """
        features, alone = features_of(self._spec, inputs, outputs), among > 0
        members = list(zip(features, self._known, self._aside, strict=True))
        found: list = [
            [foreign.similarity(own, known, leave_one_out=alone) for own, known, _ in members]
        ]
        if self._spec.kind == "vectors":
            growth = among / np.maximum(among - 1 - features**2, among / 4) if among else 1
            found.append(outputs.logits.max(axis=-1) - outputs.logits.mean(axis=-1))
            found.append(-np.sqrt((features**2 * growth).sum(axis=-1)))
        else:
            found.append([-f(own) for f, own in zip(self._distances, features, strict=True)])
        if self._aside.size:
            found.append([foreign.lead(*each, leave_one_out=alone) for each in members])
        return np.stack(np.broadcast_arrays(*map(np.array, found)), axis=-1)

    def combine(self, signals: np.ndarray, rule: ForeignRule) -> np.ndarray:
        """Each example's least signal, as a z-score among held-out examples: `[examples]`."""
        standard = list(((signals - np.array(rule.means)) / np.array(rule.deviations)).T)
        if self._spec.kind == "vectors":
            nearest, largest, shortness = standard[:3]
            standard[:3] = (nearest + largest) / 2, shortness / 2  # Only a very large norm counts.
        return np.min(standard, axis=0)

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
        return mesh.concatenate(parts, axis=1), np.concatenate(scores)
