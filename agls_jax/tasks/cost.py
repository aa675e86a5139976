"""Estimates what a run will cost on this machine, from a few steps of a throw-away stack."""

import dataclasses
import itertools
import math
import sys
import time
from collections.abc import Iterator

import jax
import numpy as np

from agls_jax.runtime.machine import peak_resident_bytes
from agls_jax.tasks.setup import Setup
from agls_jax.tasks.studies.base import STACK_BYTES
from agls_jax.training.stack import PASSES_IN_A_STEP, Stack
from agls_jax.training.step import CompiledStep

_WARM_UP_DISPATCHES = 3
_TIMED_SECONDS = 2.0
_COPIES_OF_LOGITS = 5  # While they are computed and scored.


@dataclasses.dataclass(frozen=True)
class Cost:
    """`member_epochs` and `seconds` are upper bounds: a member may stop once it fits its data."""

    placement: str
    parameters: int
    member_epochs: float
    seconds_per_member_epoch: float
    seconds: float
    host_bytes: int
    device_bytes: int | None


def estimate(setup: Setup) -> Cost:
    """Times one slice of the run's tallest stack."""
    task, config, data = setup.task, setup.task.config, setup.data
    parameters, (height, batch_size) = setup.classifier.count_values("params"), task.largest_stack()
    weights = 4 * parameters
    height = min(height, max(STACK_BYTES // weights, config.ensemble.size))
    endless = dataclasses.replace(task.members[0].for_exactly(sys.maxsize), shares=1)
    recipe = dataclasses.replace(setup.recipe, batch_size=batch_size)
    recipe = recipe.for_members([endless], len(data.train))
    layout = setup.placement.layout(height, recipe.batch_size)
    timed, shapes = min(height, layout.height), setup.classifier.abstract_variables
    zeros = jax.tree.map(lambda leaf: np.zeros((timed, *leaf.shape), leaf.dtype), shapes)
    stack = Stack(CompiledStep(recipe, layout), setup.train_set, zeros, [endless] * timed, 0)
    per_epoch = _time_epoch(stack) * math.ceil(height / timed) / height
    epochs = task.member_epochs()
    read = sum(len(split) for split in {data.unlabeled, data.test} if split is not None)
    read += sum(map(len, data.shifted.values()))
    readings = height + config.ensemble.size * config.agls.rounds * task.needs_unlabeled
    reading_epochs = readings * read / len(data.train) / PASSES_IN_A_STEP
    # Each member that was not timed has weights and momentum, on the host and on a device.
    others = 2 * weights * (height - timed)
    kept = 2 * weights * config.ensemble.size * task.needs_unlabeled
    logits = _COPIES_OF_LOGITS * 4 * config.ensemble.size * read * len(data.class_names)
    device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return Cost(
        placement=stack.describe(),
        parameters=parameters,
        member_epochs=epochs,
        seconds_per_member_epoch=per_epoch,
        seconds=per_epoch * (epochs + reading_epochs),
        host_bytes=peak_resident_bytes() + kept + logits + others * (1 if device else 2),
        device_bytes=device and device + others // layout.member_devices,
    )


def _time_epoch(stack: Stack) -> float:
    def epochs_done() -> Iterator[float]:
        for epoch in itertools.count():
            yield from (epoch + share for share in stack.train_epoch())
            stack.standing.stopped[:] = False  # A member that diverged takes as long a step.

    running = itertools.islice(epochs_done(), _WARM_UP_DISPATCHES - 1, None)
    first = next(running)
    start, count, last = time.monotonic(), 0, first
    while count < 2 or time.monotonic() - start < _TIMED_SECONDS:
        count, last = count + 1, next(running)
    return (time.monotonic() - start) / (last - first)
