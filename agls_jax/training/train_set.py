"""A stack's inputs, targets and weights. The step takes them as arguments, so none recompile."""

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np

from agls_jax.datasets.dataset import Split
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.runtime.mesh import EVERYWHERE, Layout
from agls_jax.training import randomness
from agls_jax.training.members import Member

_CPU_DATA_BYTES = 2**30
LABELLED_TO_PSEUDO_LABELLED = 0.5  # So labelled examples make a third of a batch or more.


@dataclasses.dataclass(eq=False)
class TrainSet:
    """Labelled examples with their targets and weights, and after them the rows of any pile.

    Attributes:
      targets: class indices `[labelled]`, or float32 distributions `[labelled, classes]`.
      weights: in the loss, `[examples]` or `[members, examples]`. A member never sees an example
        whose weight is 0.
      stream: whether batches come from the host; by default, if the devices lack the room.
      folds: the fold of each labelled example, `[labelled]`, for members that leave one out.
      pseudo_labels: classes for the `pile`, `[members, pile]`. A member never sees an example
        that it has as `UNLABELLED`. With these, `targets` must be indices.
    """

    split: Split
    targets: Any
    weights: Any = 1.0
    stream: bool | None = None
    folds: np.ndarray | None = None
    pile: Split | None = None
    pseudo_labels: np.ndarray | None = None
    _placed: dict[Layout, Any] = dataclasses.field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.split) + len(self.pile or ())

    def rows_of(self, index: int, member: Member) -> np.ndarray:
        """The rows of an epoch of the stack's `index`-th member, in no random order yet."""
        rows = randomness.share(member, len(self.split))
        if member.fold is not None and self.folds is not None:
            rows = rows[self.folds[rows] != member.fold]
        if self.pseudo_labels is not None:
            taken = len(self.split) + np.flatnonzero(self.pseudo_labels[index] != UNLABELLED)
            repeats = math.ceil(LABELLED_TO_PSEUDO_LABELLED * len(taken) / len(rows))
            rows = np.concatenate([np.tile(rows, max(repeats, 1)), taken])
        return rows[self.weights_of(index)[rows] > 0]

    def weights_of(self, index: int) -> np.ndarray:
        own = self.weights[index] if np.ndim(self.weights) == 2 else self.weights
        return np.broadcast_to(own, len(self))

    def labels_of(self, index: int) -> np.ndarray:
        """Each example's class, as the `index`-th member is taught it, `[examples]`."""
        if self.pseudo_labels is not None:
            return np.concatenate([self.targets, self.pseudo_labels[index]], dtype=np.int32)
        return self.targets.argmax(axis=-1) if self.targets.ndim == 2 else self.targets

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        """Copies these rows' examples, flat: `[*rows.shape, features]`.

        To gather images that are not flat, a TPU would lay the whole set out anew in every step.
        """
        inputs = self.split.inputs(np.minimum(rows, len(self.split) - 1))
        if self.pile is not None:
            in_pile = rows >= len(self.split)
            inputs[in_pile] = self.pile.inputs(rows[in_pile] - len(self.split))
        return inputs.reshape(*rows.shape, -1)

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
        """The inputs, unless they stream, and the targets. Only the last layout's are kept."""
        if layout not in self._placed:
            self._placed.clear()
            inputs = None if self.streams else self.inputs(np.arange(len(self)))
            self._placed[layout] = layout.place((inputs, self.targets), EVERYWHERE)
        return self._placed[layout]
