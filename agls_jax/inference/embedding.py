"""A frozen backbone's features of a stream of images."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from agls_jax.errors import InputError
from agls_jax.networks.backbones import Backbone
from agls_jax.networks.bicubic import resize_bicubic
from agls_jax.networks.network import Variables
from agls_jax.networks.pretrained import MEAN, STD
from agls_jax.runtime import compiler_options, machine
from agls_jax.runtime.allocator import tidy_heap
from agls_jax.runtime.mesh import EVERYWHERE, EXAMPLES

_CPU_PIXELS, _MOST_CPU_IMAGES = 2 * 224 * 224, 8
_ACCELERATOR_PIXELS, _MOST_ACCELERATOR_IMAGES = 64 * 224 * 224, 256
_MOST_CPU_THREADS = 32  # XLA runs no more programs at once on a device.
_ACCELERATOR_THREADS = 4  # They prepare batches while another one runs.


def embed(backbone: Backbone, images: Iterable[np.ndarray], side: int) -> Iterator[np.ndarray]:
    """Yields the images' features in order, as float32 `[batch, width]`.

    Args:
      images: uint8 `[height, width, 3]`, no larger than `side`. Smaller ones are enlarged to
        `side` x `side`. At most two batches for each thread are read ahead.
    """
    stream = iter(images)
    if (first := next(stream, None)) is None:
        return
    stream, program = itertools.chain([first], stream), _program(backbone, side)
    running: collections.deque[Future[np.ndarray]] = collections.deque()
    with ThreadPoolExecutor(program.threads) as pool:
        while batch := list(itertools.islice(stream, program.batch_size)):
            running.append(pool.submit(program, batch))
            if len(running) == 2 * program.threads:
                yield running.popleft().result()
                tidy_heap()
        yield from (future.result() for future in running)


class _Program:
    """A compiled backbone, which several threads call at once.

    A CPU device runs different threads' calls side by side. So one device, with one copy of the
    weights, keeps every core busy on a batch of its own, however many devices JAX has. On
    accelerators, each batch is split among the local devices.
    """

    def __init__(self, backbone: Backbone, side: int):
        backbone.check_side(side)
        devices, options = jax.local_devices(), {}
        if jax.default_backend() == "cpu":
            devices, self.threads = devices[:1], min(machine.cores(), _MOST_CPU_THREADS)
            size = min(_CPU_PIXELS // side**2, _MOST_CPU_IMAGES)
            options = compiler_options.for_backbone(self.threads)
        else:
            self.threads = _ACCELERATOR_THREADS
            size = min(_ACCELERATOR_PIXELS // side**2, _MOST_ACCELERATOR_IMAGES)
        self.batch_size = max(size, 1) * len(devices)
        self._name, self._shape = backbone.name, (self.batch_size, side, side, 3)

        def features(variables: Variables, pixels: jax.Array) -> jax.Array:
            images = (pixels.clip(0, 255) / 255 - np.array(MEAN)) / np.array(STD)
            return backbone.features(variables, images)

        mesh = Mesh(np.array(devices), ("batch",))
        self._sharding = NamedSharding(mesh, EXAMPLES)
        self._variables = jax.device_put(backbone.variables(side), NamedSharding(mesh, EVERYWHERE))
        sharded = jax.shard_map(
            features,
            mesh=mesh,
            in_specs=(EVERYWHERE, EXAMPLES),
            out_specs=EXAMPLES,
            check_vma=False,
        )
        pixels = jax.ShapeDtypeStruct(self._shape, np.float32, sharding=self._sharding)
        self._compiled = jax.jit(sharded).lower(self._variables, pixels).compile(options)

    def __call__(self, images: list[np.ndarray]) -> np.ndarray:
        pixels = np.zeros(self._shape, np.float32)
        for row, image in enumerate(images):
            pixels[row] = resize_bicubic(image, self._shape[1])
        placed = jax.device_put(pixels, self._sharding)
        features = np.asarray(self._compiled(self._variables, placed))[: len(images)].copy()
        if not np.isfinite(features).all():
            raise InputError(
                f"model.backbone: {self._name} gives features that are not finite; "
                "use other weights"
            )
        return features


_program = functools.lru_cache(maxsize=1)(_Program)
