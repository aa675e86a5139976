"""A run's lowering and device layouts: each is chosen by a fixed rule, once, and then reused."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax

from agls_jax.runtime.mesh import Layout


@dataclasses.dataclass
class Placement:
    """Remembers its choices, so that a resumed run rounds as it did before.

    Attributes:
      splits_batch: whether the network can share one batch among devices.
      choices: the lowerings and layouts chosen so far, as JSON values.
      on_change: called with this object after a new choice, or a new count of `devices`.
      devices: the most that have trained at once.
    """

    splits_batch: bool
    members_per_device: int | None = None
    choices: dict[str, Any] = dataclasses.field(default_factory=dict)
    on_change: Callable[["Placement"], None] = lambda _: None
    devices: int = 0

    def lowering(self, preferred: str) -> str:
        return self._first_choice(f"{jax.default_backend()} lowering", preferred)

    def layout(self, members: int, batch_size: int | None = None) -> Layout:
        """The layout for training at this batch size, or else for evaluation."""
        divisible = (batch_size or jax.device_count()) if self.splits_batch else 1
        preferred = Layout.choose(members, divisible, self.members_per_device)
        devices = f"{jax.device_count()} {jax.default_backend()} in {jax.process_count()} processes"
        work = f"batch {batch_size}" if batch_size else "evaluation"
        name = f"{devices}, {members} members, {work}"
        if self.members_per_device:
            name += f", at most {self.members_per_device} a device"
        layout = Layout(**self._first_choice(name, dataclasses.asdict(preferred)))
        if batch_size and layout.devices > self.devices:
            self.devices = layout.devices
            self.on_change(self)
        return layout

    def _first_choice(self, name: str, preferred: Any) -> Any:
        if name not in self.choices:
            self.choices[name] = preferred
            self.on_change(self)
        return self.choices[name]
