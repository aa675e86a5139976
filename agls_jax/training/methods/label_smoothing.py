"""Label smoothing (Szegedy et al., 2016) at the fixed epsilon `train.smoothing`."""

from agls_jax.training.methods.base import Method


class LabelSmoothing(Method):
    why_not_under_agls = "AGLS smooths by agls.epsilon, which can be a fixed number"

    @property
    def epsilon(self) -> float:
        return self.config.smoothing
