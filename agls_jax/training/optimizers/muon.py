"""Muon (Jordan et al., 2024): orthogonalised momentum for filters and matrices; else AdamW."""

from typing import Any

import jax
import optax
from optax.contrib import MuonDimensionNumbers

from agls_jax.training.optimizers.base import Optimizer

_ADAMW_UPDATE_RMS = 0.2  # Scaled to this, one learning rate suits both parts (Liu et al., 2025).


class Muon(Optimizer):
    def transformation(self, learning_rate: Any, weight_decay: Any) -> optax.GradientTransformation:
        return optax.contrib.muon(
            learning_rate,
            beta=self.config.momentum,
            weight_decay=weight_decay,
            adam_weight_decay=weight_decay,
            muon_weight_dimension_numbers=lambda params: jax.tree.map(_as_matrix, params),
            consistent_rms=_ADAMW_UPDATE_RMS,
        )


def _as_matrix(weight: jax.Array) -> MuonDimensionNumbers | None:
    """A filter `[height, width, inputs, outputs]` is a matrix with a column for each output."""
    last = weight.ndim - 1
    return MuonDimensionNumbers(tuple(range(last)), last) if last > 0 else None
