"""What a task asks the trainer for, and what it gets back."""

import dataclasses

from agls_jax.networks.network import Variables


@dataclasses.dataclass(frozen=True)
class Stage:
    """One stack's training from start to stop. Its name and round are unique within a run.

    Attributes:
      name: what the history and the progress call it.
      round: 0 unless it carries on from trained weights; each round has its own random draws.
      of_rounds: how many rounds there are, if it is one of AGLS's.
      grid: a member that diverges keeps its non-finite weights, and does not end the run.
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
