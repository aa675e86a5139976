"""Where members live: the (member, batch) mesh, and the one place that lifts a function onto it."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from agls_jax.runtime import compiler_options

MEMBERS = PartitionSpec("member")
EXAMPLES = PartitionSpec("batch")
MEMBERS_EXAMPLES = PartitionSpec("member", "batch")
EVERYWHERE = PartitionSpec()

# A CPU core is fastest with one member's weights in its cache. The cap on an accelerator bounds
# the memory of a tall stack; it has not been tuned.
_MOST_PER_ACCELERATOR = 8


@dataclasses.dataclass(frozen=True)
class Layout:
    """How a slice of a stack is spread over the devices."""

    member_devices: int
    batch_devices: int
    members_per_device: int

    @classmethod
    def choose(cls, members: int, batch_size: int, per_device: int | None = None) -> "Layout":
        """Spreads the members over the devices, and the batch over any that are left.

        A `batch_size` of 1 keeps the batch whole.
        """
        devices = jax.device_count()
        across = min(members, devices)
        split = max(n for n in range(1, devices // across + 1) if batch_size % n == 0)
        if jax.process_count() > 1:  # Every process must take part, if only with padding.
            split = math.gcd(split, devices)
            across = devices // split
        most = per_device or (1 if jax.default_backend() == "cpu" else _MOST_PER_ACCELERATOR)
        slices = math.ceil(members / (across * most))
        return cls(across, split, math.ceil(members / (across * slices)))

    @property
    def height(self) -> int:
        """The number of members in one slice."""
        return self.member_devices * self.members_per_device

    @property
    def devices(self) -> int:
        return self.member_devices * self.batch_devices

    @property
    def batch_axis(self) -> str | None:
        return "batch" if self.batch_devices > 1 else None

    @functools.cached_property
    def mesh(self) -> Mesh:
        devices = np.array(jax.devices()[: self.devices])
        return Mesh(devices.reshape(self.member_devices, self.batch_devices), ("member", "batch"))

    @property
    def platform(self) -> str:
        return self.mesh.devices.flat[0].platform

    def fill(self, members: np.ndarray) -> np.ndarray:
        """Repeats a short slice's member indices up to the height."""
        return np.resize(members, self.height)

    def slices(self, members: np.ndarray) -> list[np.ndarray]:
        """Cuts member indices into slices. The last may be short."""
        return [members[at : at + self.height] for at in range(0, len(members), self.height)]

    def lift(
        self,
        function: Callable[..., Any],
        inputs: Sequence[PartitionSpec],
        outputs: PartitionSpec,
        donate_first: bool = False,
    ) -> Any:
        """Turns one member's `function` into a slice's: `jit(shard_map(vmap(function)))`.

        Without `shard_map`, the compiler repeats every convolution on every device.
        """
        axes = tuple(0 if spec == MEMBERS else None for spec in inputs)
        sharded = jax.shard_map(
            jax.vmap(function, in_axes=axes),
            mesh=self.mesh,
            in_specs=tuple(inputs),
            out_specs=outputs,
            check_vma=False,
        )
        options = compiler_options.for_devices(len(self.mesh.local_devices))
        return jax.jit(
            sharded,
            out_shardings=NamedSharding(self.mesh, outputs),
            donate_argnums=(0,) if donate_first else (),
            compiler_options=options if self.platform == "cpu" else {},
        )

    def place(self, tree: Any, spec: PartitionSpec) -> Any:
        """Puts host arrays, which every process holds whole, on the devices."""
        sharding = NamedSharding(self.mesh, spec)
        return jax.tree.map(
            lambda array: jax.make_array_from_callback(array.shape, sharding, array.__getitem__),
            tree,
        )

    def place_members(self, tree: Any, members: np.ndarray) -> Any:
        """Puts copies of these members on the devices, repeating them to fill a slice."""
        return self.place(take(tree, self.fill(members)), MEMBERS)


def take(tree: Any, members: Any) -> Any:
    """Indexes the member axis of every leaf."""
    return jax.tree.map(lambda array: array[members], tree)


def stack(trees: Sequence[Any]) -> Any:
    """Joins single members' trees on the host, along a new member axis."""
    return jax.tree.map(lambda *arrays: np.stack(arrays), *trees)


def concatenate(trees: Sequence[Any], axis: int = 0) -> Any:
    """Joins trees on the host, leaf by leaf: by default along their member axis."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis), *trees)


def fetch(tree: Any) -> Any:
    """Brings device arrays, whole, to the host of every process."""
    if jax.process_count() > 1:
        return multihost_utils.process_allgather(tree, tiled=True)
    return jax.device_get(tree)
