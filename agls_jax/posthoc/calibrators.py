"""One way to fit, apply and store every calibrator."""

import dataclasses
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.errors import InputError, suggest
from agls_jax.metrics.outputs import as_scores, labelled
from agls_jax.metrics.scoring import Probs
from agls_jax.posthoc import binning, scaling
from agls_jax.posthoc.fitted import FittedOnScores

_FITS = {
    "temperature": scaling.fit_temperature,
    "platt": scaling.fit_platt,
    "vector": scaling.fit_vector,
    "matrix": scaling.fit_matrix,
    "histogram": binning.fit_histogram,
    "isotonic": binning.fit_isotonic,
}
_APPLIES = {
    **dict.fromkeys(("temperature", "agreement"), scaling.apply_temperature),
    **dict.fromkeys(("platt", "vector", "matrix"), scaling.apply_affine),
    "histogram": binning.apply_histogram,
    "isotonic": binning.apply_isotonic,
}
METHODS = tuple(_FITS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Calibrator(FittedOnScores):
    """A fitted map from a model's scores, or an ensemble's mean, to better probabilities.

    Attributes:
        reason: why the fit declined to change anything, if it did.
    """

    kind: ClassVar[str] = "calibrator"
    method: str
    parameters: scaling.Parameters
    reason: str | None = None

    @property
    def declined(self) -> bool:
        return self.reason is not None

    @property
    def temperature(self) -> float | None:
        """T, for the methods that have one: the new logits are log(mean probability) / T."""
        return self.parameters.get("temperature")

    def apply_log(
        self, *, logits: ArrayLike | None = None, probs: Probs | None = None
    ) -> np.ndarray:
        """Returns calibrated log probabilities, `[examples, classes]`, which do not saturate."""
        return _APPLIES[self.method](self.parameters, self._scores(logits, probs))

    def apply(self, *, logits: ArrayLike | None = None, probs: Probs | None = None) -> np.ndarray:
        """Returns calibrated probabilities, `[examples, classes]`."""
        return np.exp(self.apply_log(logits=logits, probs=probs))

    def _usable(self) -> bool:
        probe = self.apply(probs=np.eye(1, self.num_classes))
        positive = self.temperature is None or 0 < self.temperature < np.inf
        return positive and probe.shape == (1, self.num_classes) and bool(np.isfinite(probe).all())


def fit_calibrator(
    labels: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probs: Probs | None = None,
    method: str = "temperature",
) -> Calibrator:
    """Fits a calibrator on labelled examples that it will not be scored on.

    Args:
        labels: `[examples]`; -1 leaves an example out.
        logits: `[members, examples, classes]` or `[examples, classes]`.
        probs: the same shapes, instead of `logits`.
        method: temperature, platt (two classes), vector, matrix, histogram or isotonic. Only the
            temperature is sure to keep every prediction.
    """
    if method not in _FITS:
        raise InputError(f"there is no calibrator '{method}': {suggest(method, _FITS)}")
    scores, labels = labelled(as_scores(logits, probs), labels)
    parameters, warnings = _FITS[method](scores, labels)
    absent = scores.num_classes - len(np.unique(labels))
    if absent and method != "temperature":
        warnings.append(
            f"{absent:,} of {scores.num_classes:,} classes have no labelled example, "
            f"and '{method}' learns that they never occur: prefer 'temperature'"
        )
    return Calibrator(
        method=method,
        parameters=parameters,
        num_classes=scores.num_classes,
        examples=len(labels),
        warnings=tuple(warnings),
    )
