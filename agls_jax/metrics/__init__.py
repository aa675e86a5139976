"""Accuracy, agreement, calibration and refinement, as pure functions of arrays.

`evaluate` gives every figure at once. The single metrics take `(probs, labels)` where they need a
probability for every class, and `(confidence, correct)` where the prediction's own is enough.
An undefined metric is None.
"""

from agls_jax.metrics.agreement import (
    ecce,
    hard_agreement,
    self_agreement,
    smoothing_epsilon,
    soft_agreement,
)
from agls_jax.metrics.bounds import agreement_bounds
from agls_jax.metrics.calibration import (
    adaptive_ece,
    ece,
    ece_noise_floor,
    mce,
    overconfidence_error,
    reliability,
)
from agls_jax.metrics.ranking import (
    augrc,
    aupr_error,
    aupr_success,
    aurc,
    auroc,
    eaurc,
    fpr95,
    refinement_gap,
    risk_coverage,
)
from agls_jax.metrics.scoring import (
    accuracy,
    adaptive_classwise_ece,
    balanced_accuracy,
    brier,
    class_aggregated_ece,
    classwise_ece,
    gcac_distance,
    member_accuracy,
    nll,
    soft_accuracy,
)
from agls_jax.metrics.summary import evaluate

__all__ = [
    "accuracy",
    "adaptive_classwise_ece",
    "adaptive_ece",
    "agreement_bounds",
    "augrc",
    "aupr_error",
    "aupr_success",
    "aurc",
    "auroc",
    "balanced_accuracy",
    "brier",
    "class_aggregated_ece",
    "classwise_ece",
    "eaurc",
    "ecce",
    "ece",
    "ece_noise_floor",
    "evaluate",
    "fpr95",
    "gcac_distance",
    "hard_agreement",
    "mce",
    "member_accuracy",
    "nll",
    "overconfidence_error",
    "refinement_gap",
    "reliability",
    "risk_coverage",
    "self_agreement",
    "smoothing_epsilon",
    "soft_accuracy",
    "soft_agreement",
]
