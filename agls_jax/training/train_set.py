"""What a stack learns from. The step takes it as arguments, so new values compile nothing."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from agls_jax.datasets.dataset import Split
from agls_jax.runtime.mesh import EVERYWHERE, Layout

_CPU_DATA_BYTES = 2**30


@dataclasses.dataclass(eq=False)
class TrainSet:
    """Examples with their targets and weights.

    Attributes:
      targets: class indices `[examples]`, or float32 distributions `[examples, classes]`.
      weights: in the loss, `[examples]` or `[members, examples]`. A member never sees an example
        whose weight is 0.
      stream: whether batches come from the host; by default, if the devices lack the room.
    """

    split: Split
    targets: Any
    weights: Any = 1.0
    stream: bool | None = None
    _placed: dict[Layout, Any] = dataclasses.field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.split)

    def balanced(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Rescales these rows' `weights` so that each class has an equal part of the same sum."""
        labels = self.targets[rows]
        labels = labels.argmax(axis=-1) if labels.ndim == 2 else labels
        totals = np.bincount(labels, weights)
        return weights * totals[totals > 0].mean() / totals[labels]

    @functools.cached_property
    def streams(self) -> bool:
        if self.stream is not None:
            return self.stream
        size = len(self) * self.split.array[:1].nbytes
        memory = jax.local_devices()[0].memory_stats() or {}
        if "bytes_limit" in memory:
            return size > memory["bytes_limit"] // 4
        return size * jax.local_device_count() > _CPU_DATA_BYTES

    def on_devices(self, layout: Layout) -> tuple[jax.Array | None, jax.Array]:
        """The inputs, unless they stream, and the targets. Only the last layout's are kept.

        The inputs are flat, `[examples, features]`: to gather images, a TPU would lay the whole
        set out anew in every step.
        """
        if layout not in self._placed:
            self._placed.clear()
            inputs = None if self.streams else self.split.inputs().reshape(len(self), -1)
            self._placed[layout] = layout.place((inputs, self.targets), EVERYWHERE)
        return self._placed[layout]
