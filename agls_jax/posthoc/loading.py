"""Loads a saved fit of any kind."""

from collections.abc import Mapping
from typing import Any

from agls_jax.errors import InputError
from agls_jax.posthoc.abstention import Abstention
from agls_jax.posthoc.calibrators import Calibrator
from agls_jax.posthoc.conformal import ConformalSets
from agls_jax.posthoc.fitted import Fitted, check_format
from agls_jax.posthoc.pnorm import PNormScore


def from_dict(data: Mapping[str, Any]) -> Fitted:
    """Rebuilds a calibrator, a p-norm score, conformal sets or a threshold from its `to_dict()`."""
    check_format(data)
    for cls in (Calibrator, PNormScore, ConformalSets, Abstention):
        if data["kind"] == cls.kind:
            return cls.from_dict(data)
    raise InputError(f"this holds a '{data['kind']}', which this agls_jax does not know")
