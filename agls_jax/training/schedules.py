"""The values of `train.schedule`: the factor on the learning rate at each step of a stage."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from agls_jax.config import TrainConfig
from agls_jax.config.user_code import UserCode
from agls_jax.errors import InputError, choose

# Each maps the progress through a stage, from 0 to 1, to a factor.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "steps": lambda progress: 1.0,  # It falls by `drop_epochs` alone.
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
}


@dataclasses.dataclass(frozen=True)
class Schedule:
    """A linear warm-up, and then the named schedule over the rest of `epochs`.

    Attributes:
      drop_epochs: under `steps`, the factor falls to a tenth after each.
    """

    name: str = "steps"
    epochs: int = 1
    warmup_epochs: float = 0.0
    drop_epochs: tuple[int, ...] = ()

    @classmethod
    def of(cls, config: TrainConfig) -> Self:
        """The schedule of a first stage."""
        return cls(config.schedule, config.epochs, config.warmup_epochs, config.lr_drop_epochs)

    def restarted(self, epochs: int, drop_epochs: tuple[int, ...] | None) -> Self:
        """The schedule of a later stage of `epochs`. Its warm-up takes at most half of them."""
        drop_epochs = self.drop_epochs if drop_epochs is None else drop_epochs
        return type(self)(self.name, epochs, min(self.warmup_epochs, epochs / 2), drop_epochs)

    def factors(self, epoch: int, steps: int) -> np.ndarray:
        """The factor on the learning rate at each of an epoch's steps. Epochs count from 1."""
        step, warmup = (epoch - 1) * steps + np.arange(steps), self.warmup_epochs * steps
        progress = np.clip((step - warmup) / max(self.epochs * steps - warmup, 1), 0, 1)
        ramp = np.minimum((step + 1) / max(warmup, 1), 1)
        drops = sum(epoch > drop for drop in self.drop_epochs) if self.name == "steps" else 0
        return 0.1**drops * ramp * np.array([_factor(self.name, each) for each in progress])


def check(config: TrainConfig) -> None:
    """Refuses a warm-up that is too long, and a schedule that is unknown or gives no factor."""
    if config.warmup_epochs > config.epochs:
        raise InputError(
            f"train.warmup_epochs={config.warmup_epochs:g} is longer than the "
            f"train.epochs={config.epochs} that it is part of"
        )
    if isinstance(config.schedule, UserCode):
        config.schedule.check_call("factor(progress)", 0.0)
        _refuse_step_counts(config.schedule)
    for progress in np.arange(4) / 4:
        _factor(config.schedule, progress)


def _factor(name: str, progress: Any) -> float:
    if not isinstance(name, UserCode):
        return choose("train.schedule", name, SCHEDULES)(progress)
    factor = name.scalar(progress)
    if not 0 <= factor < math.inf:
        raise name.error(
            f"must return a finite factor of 0 or more: at progress {progress:g} it is {factor}"
        )
    return factor


def _refuse_step_counts(code: UserCode) -> None:
    """An optax schedule that was made for hundreds of steps would never leave its first."""
    if getattr(code.target, "__module__", "").startswith("optax."):
        changes = [abs(code.scalar(10.0**power) - code.scalar(0.0)) for power in range(7)]
        if changes[0] < max(changes) / 20:
            raise code.error(
                "counts steps, but is given progress from 0 to 1 and returns a factor on the rate: "
                "make it one step long, as in optax.cosine_decay_schedule(1.0, 1)"
            )
