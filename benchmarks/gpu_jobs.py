"""What `gpu_check` has a worker do in JAX: compare numbers, kill and resume a run, time a step."""

import contextlib
import dataclasses
import math
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from agls_jax import settings
from agls_jax.datasets.dataset import Split
from agls_jax.networks.classifier import Classifier
from agls_jax.networks.lowerings import LOWERINGS, default_lowering
from agls_jax.networks.network import Variables
from agls_jax.progress import Advance, Event, Message, silent
from agls_jax.runs import checkpoint_files, model_files
from agls_jax.runtime.machine import cores
from agls_jax.runtime.mesh import Layout
from agls_jax.tasks import runner
from agls_jax.training.stack import Stack
from agls_jax.training.step import CompiledStep
from agls_jax.training.train_set import TrainSet
from benchmarks import jax_side, programs
from benchmarks.workload import CLASSES, Workload

_RUN_BATCH = 16
_compiled: dict[tuple[Workload, str], Any] = {}


def describe() -> tuple[str, str, list[str]]:
    """The platform, the device, and the lowerings with this platform's default first."""
    platform = jax.default_backend()
    lowerings = sorted(
        LOWERINGS, key=lambda name: (name != default_lowering(platform), name == "cpu")
    )
    return platform, f"{jax.devices()[0].device_kind}, jax {jax.__version__}", lowerings


def errors(work: Workload, cases: list[tuple[str, str]]) -> list[tuple[float, float] | str]:
    """How far each (lowering, dtype) is from the CPU's float32, in the logits and the gradients.

    A case that raises gives its message.
    """

    def attempt(case: tuple[str, str]) -> Any:
        try:
            return _gradients(dataclasses.replace(work, dtype=case[1]), case[0], jax.devices()[0])
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    with ThreadPoolExecutor(cores()) as pool:
        exact = dataclasses.replace(work, dtype="float32")
        reference = pool.submit(_gradients, exact, default_lowering("cpu"), jax.devices("cpu")[0])
        return [
            found if isinstance(found, str) else tuple(map(worst_error, found, reference.result()))
            for found in pool.map(attempt, cases)
        ]


def worst_error(found: Any, expected: Any) -> float:
    """The largest error of any array, relative to its norm. One that is all but 0 has a floor."""
    pairs = zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True)
    floor = 1e-3 * _norm(expected)
    return float(np.max([_norm(a - b) / max(_norm(b), floor) for a, b in pairs]))


def _gradients(work: Workload, lowering: str, device: jax.Device) -> tuple[Any, Any]:
    """Every member's logits and gradients on one batch, in training mode."""
    network = jax_side.classifier(work, lowering)

    def one(variables: Variables, images: jax.Array, labels: jax.Array) -> tuple[Any, Any]:
        def loss(params: Any) -> tuple[jax.Array, jax.Array]:
            outputs, _ = network.forward(variables | {"params": params}, images, jax.random.key(0))
            losses = optax.softmax_cross_entropy_with_integer_labels(outputs.logits, labels)
            return losses.mean(), outputs.logits

        gradients, logits = jax.grad(loss, has_aux=True)(variables["params"])
        return logits, gradients

    data = dataclasses.replace(work, steps=work.members).data()
    batches = [array.reshape(work.members, work.batch, *array.shape[1:]) for array in data]
    arguments = jax.device_put((_random_variables(network, work.members), *batches), device)
    # By default an accelerator rounds float32 products to TF32 or bfloat16.
    with jax.default_matmul_precision("highest" if work.dtype == "float32" else "default"):
        return jax.device_get(jax.jit(jax.vmap(one))(*arguments))


def run_until_killed(work: Workload, folder: Path) -> None:
    """Starts a run, and kills this process between its first checkpoint and its second."""
    dispatches = []

    def progress(event: Event) -> None:
        if isinstance(event, Advance):
            dispatches.append(event)
        if len(dispatches) == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    random = np.random.default_rng(0)
    labels = np.arange(work.steps * _RUN_BATCH) % CLASSES
    shape = (work.size, work.size, 3)
    images = random.integers(128, size=(CLASSES, *shape))[labels]
    images = np.uint8(images + random.integers(128, size=images.shape))
    test = {"test_images": 255 - images[:_RUN_BATCH], "test_labels": labels[:_RUN_BATCH]}
    np.savez(folder / "data.npz", train_images=images, train_labels=labels, **test)
    _run(work, folder, "killed", progress, {"checkpoint.every_seconds": 1e-9})


def resume(work: Workload, folder: Path) -> float:
    """How far the killed run ends from an unbroken one, over how far it moves after resuming."""
    saved = checkpoint_files.load(folder / "killed" / "checkpoints").stack["state"]["variables"]
    events: list[Event] = []
    resumed = _run(work, folder, "killed", events.append)
    if not any(isinstance(event, Message) and "resumed" in event.text for event in events):
        raise RuntimeError("the killed run started afresh")
    unbroken = _run(work, folder, "unbroken", silent)
    error, moved = (jax.tree.map(np.subtract, resumed, other) for other in (unbroken, saved))
    return _norm(error["params"]) / _norm(moved["params"])


def _run(work: Workload, folder: Path, name: str, progress: Any, changes: Any = None) -> Variables:
    values = {
        "task": "train",
        "model.name": work.network,
        "data.source": str(folder / "data.npz"),
        "data.augment": True,
        "train.epochs": 2,
        "train.stop_when_fit": False,
        "train.batch_size": _RUN_BATCH,
        "train.learning_rate": 0.002,
    }
    runner.run(settings.resolve(values, changes), folder / name, progress)
    return model_files.load(folder / name).variables


def compile_together(cells: list[tuple[Workload, str]]) -> None:
    """Compiling takes far longer than timing, and unlike timing it can be shared among cores."""

    def one(cell: tuple[Workload, str]) -> None:
        with contextlib.suppress(Exception):  # `step_seconds` will meet it again, and report it.
            _compiled[cell] = _compile(*cell)

    with ThreadPoolExecutor(len(cells)) as pool:
        list(pool.map(one, cells))


def step_seconds(work: Workload, lowering: str) -> float:
    """Times the product's loop with all members on one device."""
    recipe, members = jax_side.training(work, lowering)
    step = CompiledStep(recipe, Layout(1, 1, work.members))
    step.run = _compiled.pop((work, lowering), None) or _compile(work, lowering)
    data, variables = (
        Split.from_arrays(*work.data()),
        _random_variables(recipe.network, work.members),
    )
    stack = Stack(step, TrainSet(data, data.labels, stream=False), variables, members, 0)
    return jax_side.time_epochs(work, stack)[0]


def _compile(work: Workload, lowering: str) -> jax.stages.Compiled:
    return programs.step(work, lowering, Layout(1, 1, work.members))[0].compile()


def _random_variables(network: Classifier, members: int) -> Variables:
    """Drawn on the host, since the network's own initialiser would take seconds to compile."""
    random = np.random.default_rng(0)

    def draw(path: Any, leaf: Any) -> np.ndarray:
        values = random.standard_normal(leaf.shape, np.float32)
        if leaf.ndim > 1:
            values /= math.sqrt(math.prod(leaf.shape[:-1]))
        else:
            values = values / 10 + (path[-1].key in ("scale", "var"))
        return np.stack([np.roll(values, member) for member in range(members)])

    return jax.tree.map_with_path(draw, network.abstract_variables)


def _norm(tree: Any) -> float:
    return math.hypot(*(np.linalg.norm(np.ravel(leaf)) for leaf in jax.tree.leaves(tree)))
