"""A stack's outputs on any number of images."""

import math
from collections.abc import Callable

import jax
import numpy as np

from agls_jax.datasets.dataset import Split
from agls_jax.networks import tidy_heap
from agls_jax.networks.classifier import Network, Outputs, Variables, count_members
from agls_jax.runtime import mesh
from agls_jax.runtime.mesh import EXAMPLES, MEMBERS, MEMBERS_EXAMPLES, Layout

_CPU_PIXELS = 64 * 32 * 32
_ACCELERATOR_PIXELS = 512 * 32 * 32


def batch_size(image_shape: tuple[int, ...]) -> int:
    """How many images a device evaluates at once."""
    pixels = _CPU_PIXELS if jax.default_backend() == "cpu" else _ACCELERATOR_PIXELS
    return int(np.clip(pixels // math.prod(image_shape[:2]), 16, 512))


class Predictor:
    """A network's evaluation, compiled once for a stack of any height."""

    def __init__(self, network: Network, layout: Layout):
        self._layout = layout
        self._size = batch_size(network.architecture.image_shape) * layout.batch_devices
        self._forward = layout.lift(
            lambda variables, pixels: network.forward(variables, pixels)[0],
            inputs=(MEMBERS, EXAMPLES),
            outputs=MEMBERS_EXAMPLES,
        )

    def __call__(
        self, variables: Variables, data: Split, on_batch: Callable[[float], None] | None = None
    ) -> Outputs:
        """Returns logits `[members, examples, classes]`. `on_batch` gets the share that is done."""
        members = np.arange(count_members(variables))
        slices, starts = self._layout.slices(members), range(0, len(data), self._size)
        results = []
        for done, part in enumerate(slices):
            placed = self._layout.place_members(variables, part)
            batches: list[Outputs] = []
            for start in starts:
                batches.append(self._forward(placed, self._read_batch(data, start)))
                jax.block_until_ready(batches[-2:-1])
                tidy_heap()
                if on_batch:
                    on_batch((done + len(batches) / len(starts)) / len(slices))
            results.append(_join(mesh.fetch(batches), axis=1))
        return mesh.take(_join(results, axis=0), np.s_[: len(members), : len(data)])

    def _read_batch(self, data: Split, start: int) -> jax.Array:
        """The last batch repeats the last image; those outputs are cut off."""
        rows = np.minimum(np.arange(start, start + self._size), len(data) - 1)
        return self._layout.place(data.inputs(rows), EXAMPLES)


def _join(parts: list[Outputs], axis: int) -> Outputs:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis), *parts)
