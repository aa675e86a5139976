"""After training: calibrators, prediction sets, abstention, and accuracy without labels.

Each `fit_` function returns plain data, whose `to_dict()` is ready for JSON and is read back by
`from_dict`. Fit on examples apart from those that the result is scored on.
"""

from collections.abc import Mapping
from typing import Any

from agls_jax.errors import InputError
from agls_jax.posthoc.abstention import Abstention, fit_abstention
from agls_jax.posthoc.agreement_temperature import fit_agreement_temperature
from agls_jax.posthoc.calibrators import Calibrator, fit_calibrator
from agls_jax.posthoc.check_samples import checked_accuracy, draw_checks
from agls_jax.posthoc.conformal import ConformalSets, fit_conformal
from agls_jax.posthoc.estimators import agreement_on_the_line, atc, shift_warning
from agls_jax.posthoc.fitted import Fitted, check_format
from agls_jax.posthoc.foreign import foreign_inputs
from agls_jax.posthoc.paired import accuracy_difference
from agls_jax.posthoc.pnorm import PNormScore, fit_pnorm
from agls_jax.posthoc.suggestions import suggest_labels
from agls_jax.posthoc.suspects import suspect_labels

__all__ = [
    "Abstention",
    "Calibrator",
    "ConformalSets",
    "PNormScore",
    "accuracy_difference",
    "agreement_on_the_line",
    "atc",
    "checked_accuracy",
    "draw_checks",
    "fit_abstention",
    "fit_agreement_temperature",
    "fit_calibrator",
    "fit_conformal",
    "fit_pnorm",
    "foreign_inputs",
    "from_dict",
    "shift_warning",
    "suggest_labels",
    "suspect_labels",
]


def from_dict(data: Mapping[str, Any]) -> Fitted:
    """Rebuilds a calibrator, a p-norm score, conformal sets or a threshold from its `to_dict()`."""
    check_format(data)
    for cls in (Calibrator, PNormScore, ConformalSets, Abstention):
        if data["kind"] == cls.kind:
            return cls.from_dict(data)
    raise InputError(f"this holds a '{data['kind']}', which this agls_jax does not know")
