"""A stack's outputs on any number of examples."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from agls_jax.datasets.dataset import Split
from agls_jax.networks.confidence_head import network_of
from agls_jax.networks.network import Network, Outputs, Variables, count_members
from agls_jax.networks.with_features import with_features
from agls_jax.runtime import dispatch, mesh
from agls_jax.runtime.mesh import EXAMPLES, MEMBERS, MEMBERS_EXAMPLES, Layout
from agls_jax.runtime.placement import Placement

_CPU_PIXELS = 64 * 32 * 32
_ACCELERATOR_PIXELS = 512 * 32 * 32
_MOST_BATCHES_A_DISPATCH = 8


class Predictor:
    """A classifier's evaluation, with any confidence head, on sets of any size.

    Each layout compiles at most two programs: for a full group of batches, and for one batch.
    `on_batch` is called after each dispatch with the share of the work that is done.
    """

    def __init__(
        self,
        classifier: Network,
        placement: Placement,
        on_batch: Callable[[float], None] = lambda share: None,
    ):
        self._classifier, self._placement, self._on_batch = classifier, placement, on_batch
        self._compiled = functools.cache(compile_evaluation)
        self._groups: dict[tuple[Network, Layout], int] = {}

    def __call__(
        self,
        variables: Variables,
        data: Split,
        *,
        features: bool = False,
        span: tuple[float, float] = (0, 1),
    ) -> Outputs:
        """Returns logits `[members, examples, classes]`, and any learnt confidence.

        Args:
          features: also return the last hidden layer, if the network has one.
          span: the shares of the caller's work that are done before and after this call.
        """
        members = np.arange(count_members(variables))
        layout = self._placement.layout(len(members))
        # One program serves with and without features, which spares a compilation.
        network = with_features(network_of(self._classifier, variables))
        if (network, layout) not in self._groups:
            self._groups[network, layout] = batches_per_dispatch(network, layout, variables)
        forward, group = self._compiled(network, layout), self._groups[network, layout]
        size, queue = batch_size(network, layout), dispatch.Queue()
        full, rest = divmod(math.ceil(len(data) / size), group)
        bounds = size * np.cumsum([0, *[group] * full, *[1] * rest])
        slices, results = layout.slices(members), []
        for done, part in enumerate(slices):
            placed, outputs = layout.place_members(variables, part), []
            for start, end in itertools.pairwise(bounds):
                # The last batch repeats the last example; those outputs are cut off.
                rows = np.minimum(np.arange(start, end), len(data) - 1)
                inputs = layout.place(data.inputs(rows).reshape(len(rows), -1), EXAMPLES)
                result = forward(placed, inputs)
                outputs.append(result if features else result._replace(features=None))
                queue.add(outputs[-1])
                share = (done + end / bounds[-1]) / len(slices)
                self._on_batch(span[0] + share * (span[1] - span[0]))
            results.append(mesh.concatenate(mesh.fetch(outputs), axis=1))
        return mesh.take(mesh.concatenate(results), np.s_[: len(members), : len(data)])


def compile_evaluation(network: Network, layout: Layout) -> Any:
    """Maps a slice's variables, and flat inputs `[batches * batch, features]`, to its outputs."""
    size = batch_size(network, layout) // layout.batch_devices

    def evaluate(variables: Variables, inputs: jax.Array) -> Outputs:
        def one(_: None, batch: jax.Array) -> tuple[None, Outputs]:
            batch = batch.reshape(size, *network.architecture.inputs.shape)
            return None, network.forward(variables, batch)[0]

        _, outputs = dispatch.scan(one, None, inputs.reshape(-1, size, inputs.shape[1]))
        return jax.tree.map(lambda array: jax.lax.collapse(array, 0, 2), outputs)

    return layout.lift(evaluate, inputs=(MEMBERS, EXAMPLES), outputs=MEMBERS_EXAMPLES)


def batch_size(network: Network, layout: Layout) -> int:
    """How many examples a member's devices evaluate at once."""
    pixels = _CPU_PIXELS if layout.platform == "cpu" else _ACCELERATOR_PIXELS
    size = pixels // math.prod(network.architecture.inputs.shape[:-1])
    return int(np.clip(size, 16, 512)) * layout.batch_devices


def batches_per_dispatch(network: Network, layout: Layout, variables: Variables) -> int:
    spec, size = network.architecture.inputs, batch_size(network, layout)
    passes = layout.members_per_device * size // layout.batch_devices
    return dispatch.group_size(
        layout.platform,
        _MOST_BATCHES_A_DISPATCH,
        lambda: passes * forward_flops(network, variables),
        size * math.prod(spec.shape) * np.dtype(spec.dtype).itemsize,
    )


def forward_flops(network: Network, variables: Variables) -> float:
    """The FLOPs of one member's forward pass on one example."""
    spec = network.architecture.inputs
    member = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), variables)
    pair = jax.ShapeDtypeStruct((2, *spec.shape), spec.dtype)
    return dispatch.count_flops(network.forward, member, pair) / 2
