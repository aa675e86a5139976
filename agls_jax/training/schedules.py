"""The factor on a member's learning rate at each step of a stage."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Schedule:
    """The factor falls to a tenth after each of `drop_epochs`."""

    drop_epochs: tuple[int, ...] = ()

    def factors(self, epoch: int, steps: int) -> np.ndarray:
        """For the `steps` of one `epoch`, which counts from 1."""
        return np.full(steps, 0.1 ** sum(epoch > drop for drop in self.drop_epochs))
