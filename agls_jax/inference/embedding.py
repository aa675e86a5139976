"""A frozen backbone's features of a stream of images."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from agls_jax.networks.backbones import Backbone
from agls_jax.networks.pretrained import MEAN, STD
from agls_jax.networks.vit import resize_bicubic
from agls_jax.runtime import compiler_options, dispatch
from agls_jax.runtime.mesh import EVERYWHERE, EXAMPLES


def embed(backbone: Backbone, images: Iterable[np.ndarray], side: int) -> Iterator[np.ndarray]:
    """Yields float32 `[batch, width]`, in order, for uint8 images `[height, width, 3]`."""
    stream, queue = iter(images), dispatch.Queue()
    size = jax.local_device_count() * (2 if jax.default_backend() == "cpu" else 64)
    running: collections.deque[tuple[jax.Array, int]] = collections.deque()
    while batch := list(itertools.islice(stream, size)):
        pixels = np.zeros((size, side, side, 3), np.float32)
        for row, image in enumerate(batch):
            pixels[row] = resize_bicubic(image, side).clip(0, 255)
        running.append((_program(backbone, side)(pixels), len(batch)))
        queue.add(running[-1])
        if len(running) > 1:
            features, count = running.popleft()
            yield np.asarray(features)[:count]
    for features, count in running:
        yield np.asarray(features)[:count]


@functools.lru_cache(maxsize=1)
def _program(backbone: Backbone, side: int) -> Any:
    backbone.check_side(side)
    mesh = Mesh(np.array(jax.local_devices()), ("batch",))

    def features(variables: Any, pixels: jax.Array) -> jax.Array:
        return backbone.features(variables, (pixels / 255 - np.array(MEAN)) / np.array(STD))

    sharded = jax.shard_map(
        features, mesh=mesh, in_specs=(EVERYWHERE, EXAMPLES), out_specs=EXAMPLES, check_vma=False
    )
    compiled = jax.jit(sharded, compiler_options=compiler_options.for_devices(mesh.size))
    variables = jax.device_put(backbone.variables(side), NamedSharding(mesh, EVERYWHERE))
    return functools.partial(compiled, variables)
