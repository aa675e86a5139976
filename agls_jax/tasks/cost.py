"""Estimates what a run will cost on this machine, from a few steps of a throw-away stack."""

import dataclasses
import itertools
import math
import resource
import sys
import time
from collections.abc import Iterator

import jax
import numpy as np

from agls_jax.tasks import studies
from agls_jax.tasks.setup import Inputs
from agls_jax.tasks.studies.study import STACK_BYTES
from agls_jax.training.members import ensemble
from agls_jax.training.stack import Stack, Trainer
from agls_jax.training.trainer import choose_layout, make_recipe

_WARM_UP_STEPS = 3
_TIMED_SECONDS = 2.0
_EVALUATIONS_IN_A_STEP = 3  # A backward pass costs about two forward ones.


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


def estimate(inputs: Inputs) -> Cost:
    """Times one slice of the run's tallest stack."""
    config, data = inputs.config, inputs.data
    shapes = jax.eval_shape(inputs.classifier.init, jax.random.key(0))
    parameters = sum(leaf.size for leaf in jax.tree.leaves(shapes["params"]))
    weights, height = 4 * parameters, config.ensemble.size
    if config.is_study:
        tallest = studies.STUDIES[config.task].tallest_stack(config, studies.shard_items(config))
        height = min(tallest, max(STACK_BYTES // weights, height))
    endless = dataclasses.replace(
        ensemble(config)[0], min_epochs=sys.maxsize, max_epochs=sys.maxsize, shares=1
    )
    batch_size = max(config.study.batch_sizes) if config.task == "ggde" else None
    recipe = make_recipe(inputs, [endless], inputs.classifier, batch_size)
    layout = choose_layout(inputs, height, recipe.batch_size)
    trainer = Trainer(recipe, data.train, layout, config.data.stream)
    timed = min(height, layout.height)
    zeros = jax.tree.map(lambda leaf: np.zeros((timed, *leaf.shape), leaf.dtype), shapes)
    step_seconds = _time_step(Stack(trainer, zeros, [endless] * timed, round_index=0))

    steps = math.ceil(len(data.train) / recipe.batch_size)
    per_epoch = step_seconds * steps * math.ceil(height / timed) / height
    epochs = _member_epochs(inputs)
    read = sum(len(split) for split in {data.unlabeled, data.test} if split is not None)
    readings = height + config.ensemble.size * config.agls.rounds * config.runs_agls
    reading_epochs = readings * read / len(data.train) / _EVALUATIONS_IN_A_STEP
    # Each member that was not timed has weights and momentum, on the host and on a device.
    others = 2 * weights * (height - timed)
    kept = 2 * weights * config.ensemble.size * config.runs_agls
    device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return Cost(
        placement=trainer.describe(),
        parameters=parameters,
        member_epochs=epochs,
        seconds_per_member_epoch=per_epoch,
        seconds=per_epoch * (epochs + reading_epochs),
        host_bytes=_peak_host_bytes() + kept + others * (1 if device else 2),
        device_bytes=device and device + others // layout.member_devices,
    )


def _member_epochs(inputs: Inputs) -> float:
    config, train = inputs.config, inputs.config.train
    if config.is_study:
        return studies.STUDIES[config.task].member_epochs(config, studies.shard_items(config))
    epochs = 0 if inputs.earlier else train.epochs
    if config.task == "agls":
        epochs += config.agls.rounds * config.agls.max_epochs
    elif train.method == "confidnet":
        epochs += train.confidnet_epochs + train.confidnet_tune_epochs
    return sum(epochs / member.shares for member in ensemble(config))


def _time_step(stack: Stack) -> float:
    def steps() -> Iterator[float]:
        while True:
            yield from stack.train_epoch()

    running = itertools.islice(steps(), _WARM_UP_STEPS - 1, None)
    next(running)
    start, count = time.monotonic(), 0
    while count < 2 or time.monotonic() - start < _TIMED_SECONDS:
        next(running)
        count += 1
    return (time.monotonic() - start) / count


def _peak_host_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
