"""A stack's outputs on any number of examples."""

import functools
import math
from collections.abc import Callable

import jax
import numpy as np

from agls_jax.datasets.dataset import Split
from agls_jax.networks.confidence_head import network_of
from agls_jax.networks.network import Network, Outputs, Variables, count_members
from agls_jax.runtime import mesh
from agls_jax.runtime.allocator import tidy_heap
from agls_jax.runtime.mesh import EXAMPLES, MEMBERS, MEMBERS_EXAMPLES, Layout
from agls_jax.runtime.placement import Placement

_CPU_PIXELS = 64 * 32 * 32
_ACCELERATOR_PIXELS = 512 * 32 * 32


class Predictor:
    """A classifier's evaluation, with any confidence head, compiled once for each layout.

    `on_batch` is called after each batch with the share of the work that is done.
    """

    def __init__(
        self,
        classifier: Network,
        placement: Placement,
        on_batch: Callable[[float], None] = lambda share: None,
    ):
        self._classifier, self._placement, self._on_batch = classifier, placement, on_batch
        self._compiled = functools.cache(_compile)

    def __call__(self, variables: Variables, data: Split) -> Outputs:
        """Returns logits `[members, examples, classes]`, and any learnt confidence."""
        members = np.arange(count_members(variables))
        layout = self._placement.layout(len(members))
        forward = self._compiled(network_of(self._classifier, variables), layout)
        size = _batch_size(data.shape) * layout.batch_devices
        slices, starts, results = layout.slices(members), range(0, len(data), size), []
        for done, part in enumerate(slices):
            placed = layout.place_members(variables, part)
            batches: list[Outputs] = []
            for start in starts:
                # The last batch repeats the last example; those outputs are cut off.
                rows = np.minimum(np.arange(start, start + size), len(data) - 1)
                batches.append(forward(placed, layout.place(data.inputs(rows), EXAMPLES)))
                jax.block_until_ready(batches[-2:-1])
                tidy_heap()
                self._on_batch((done + len(batches) / len(starts)) / len(slices))
            results.append(_join(mesh.fetch(batches), axis=1))
        return mesh.take(_join(results, axis=0), np.s_[: len(members), : len(data)])


def _compile(network: Network, layout: Layout) -> Callable[..., Outputs]:
    return layout.lift(
        lambda variables, inputs: network.forward(variables, inputs)[0],
        inputs=(MEMBERS, EXAMPLES),
        outputs=MEMBERS_EXAMPLES,
    )


def _batch_size(shape: tuple[int, ...]) -> int:
    """How many examples a device evaluates at once."""
    pixels = _CPU_PIXELS if jax.default_backend() == "cpu" else _ACCELERATOR_PIXELS
    return int(np.clip(pixels // math.prod(shape[:-1]), 16, 512))


def _join(parts: list[Outputs], axis: int) -> Outputs:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis), *parts)
