"""A `Stage` of training, as a task gives it to the trainer, and the `Fit` that results."""

import dataclasses

from agls_jax.networks.network import Variables


@dataclasses.dataclass(frozen=True)
class Stage:
    """One stack's training from start to stop. Its name and round are unique within a run.

    Attributes:
      name: shown in the history and the progress bar.
      round: 0 unless it carries on from trained weights; each round has its own random draws.
      of_rounds: the number of rounds, for a round of AGLS or self-training; else 0.
      grid: whether the members are a study's grid, in which one may diverge without ending the run.
    """

    name: str
    round: int = 0
    of_rounds: int = 0
    grid: bool = False


@dataclasses.dataclass(frozen=True)
class Fit:
    """Trained members' variables, and how many epochs each one took."""

    variables: Variables
    epochs: list[int]
