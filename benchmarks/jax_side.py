"""Our side of the training benchmark: the product's own loop. Call each in a fresh process."""

import dataclasses
import sys
import timeit

import jax
import jax.numpy as jnp
import numpy as np

from agls_jax import networks
from agls_jax.config import Config, DataConfig, EnsembleConfig, TrainConfig, sizing
from agls_jax.config.keys import ModelConfig
from agls_jax.datasets.dataset import Split
from agls_jax.inference.predictor import Predictor
from agls_jax.networks.architecture import Architecture, InputSpec
from agls_jax.networks.classifier import Classifier
from agls_jax.networks.lowerings import default_lowering
from agls_jax.runtime import compiler_options, mesh
from agls_jax.runtime.allocator import keep_freed_memory
from agls_jax.runtime.machine import cores, peak_resident_bytes
from agls_jax.runtime.mesh import MEMBERS, Layout
from agls_jax.runtime.placement import Placement
from agls_jax.tasks.train import Train
from agls_jax.training.augmentation import Augmentation
from agls_jax.training.members import Member
from agls_jax.training.stack import Stack
from agls_jax.training.step import CompiledStep, Recipe
from agls_jax.training.train_set import TrainSet
from benchmarks.workload import (
    CLASSES,
    LEARNING_RATE,
    MEAN,
    MOMENTUM,
    STD,
    WEIGHT_DECAY,
    Result,
    Workload,
)


def ours(work: Workload, lowering: str | None) -> Result:
    """Trains and evaluates as a run does. The lowering is the default one unless given."""
    _start(cpu_devices=min(work.members, cores()))
    lowering = lowering or default_lowering(jax.default_backend())
    return _measure(work, lowering, Layout.choose(work.members, work.batch), evaluate=True)


def stock_vmap(work: Workload) -> Result:
    """The same loop with all members vmapped over `lax.conv` on one device. It can be very slow."""
    _start(cpu_devices=1)
    if jax.default_backend() == "cpu":
        work = dataclasses.replace(work, steps=max(work.steps // 10, 1), repeats=1)
    return _measure(work, "grouped", Layout(1, 1, work.members), evaluate=False)


def describe_machine(dtype: str) -> tuple[str, str, float]:
    """Returns the platform, its description, and the best FLOP/s of a product on all devices."""
    _start(cpu_devices=cores())
    platform, layout = jax.default_backend(), Layout(jax.device_count(), 1, 1)
    if platform == "cpu":  # where our convolutions work in float32 anyway
        rate = max(_matmul_rate(layout, "float32", 4096, width) for width in (128, 256, 512))
    else:
        rate = _matmul_rate(layout, dtype, 8192, 8192)
    devices = f"{layout.devices} x {jax.devices()[0].device_kind}"
    return platform, f"{devices}, jax {jax.__version__}", rate


def step_flops(work: Workload) -> float:
    """Counts a step's arithmetic with direct convolutions, less the products with padding."""
    network = networks.build(work.network, CLASSES, lowering="grouped")
    images = jax.ShapeDtypeStruct((work.batch, work.size, work.size, 3), jnp.float32)

    def loss(variables, images):
        return network.apply(variables, images, train=True, mutable="batch_stats")[0].sum()

    with jax.default_device(jax.devices("cpu")[0]):
        variables = jax.eval_shape(network.init, jax.random.key(0), images)
        cost = jax.jit(jax.grad(loss)).lower(variables, images).cost_analysis()
    return work.members * cost["flops"]


def _start(cpu_devices: int) -> None:
    keep_freed_memory()
    jax.config.update("jax_num_cpu_devices", cpu_devices)
    jax.config.update("jax_enable_compilation_cache", False)


def training(
    work: Workload, lowering: str, method: str = "cross_entropy"
) -> tuple[Recipe, list[Member]]:
    """The workload's recipe, and members that never stop."""
    train = TrainConfig(
        epochs=sys.maxsize,
        stop_when_fit=False,
        learning_rate=LEARNING_RATE,
        momentum=MOMENTUM,
        weight_decay=WEIGHT_DECAY,
        method=method,
    )
    config = Config(
        data=DataConfig(augment=True), ensemble=EnsembleConfig(size=work.members), train=train
    )
    task, network = Train(config), classifier(work, lowering)
    recipe = Recipe(network, task.optimizer, work.batch, Augmentation(flip=True), (task.method,))
    return recipe, [dataclasses.replace(member, method=task.method) for member in task.members]


def time_epochs(work: Workload, stack: Stack) -> tuple[float, float]:
    """Returns the seconds of a step, and those of compiling."""
    seconds, to_compile = work.time(lambda: list(stack.train_epoch()))
    if stack.standing.stopped.any():
        raise RuntimeError("a member diverged and stopped, so the timing would be too good")
    return seconds / work.steps, to_compile


def _measure(work: Workload, lowering: str, layout: Layout, evaluate: bool) -> Result:
    recipe, members = training(work, lowering)
    data, network = Split.from_arrays(*work.data()), classifier(work, lowering)
    init = jax.jit(network.init, compiler_options=compiler_options.for_few_calls())
    variables = mesh.stack([jax.device_get(init(jax.random.key(m))) for m in range(work.members)])
    stack = Stack(CompiledStep(recipe, layout), TrainSet(data, data.labels), variables, members, 0)

    seconds, to_compile = time_epochs(work, stack)
    images_per_second = None
    if evaluate:
        # Every call copies the weights to the devices, which a tiny set of images would overstate.
        predictor, test = (
            Predictor(network, Placement(splits_batch=True)),
            data.take(np.tile(data.rows, 4)),
        )
        images_per_second = len(test) / work.time(lambda: predictor(variables, test))[0]
    return Result(seconds, to_compile, images_per_second, _peak_bytes())


def classifier(work: Workload, lowering: str) -> Classifier:
    inputs = InputSpec("images", (work.size, work.size, 3), 255, (MEAN,) * 3, (STD,) * 3)
    names = tuple(map(str, range(CLASSES)))
    sized = sizing.complete(Config(model=ModelConfig(work.network)), work.examples, work.size)
    architecture = Architecture(work.network, inputs, names, work.dtype, 0.0, sized.model.widths)
    return Classifier(architecture, lowering)


def _matmul_rate(layout: Layout, dtype: str, rows: int, width: int) -> float:
    operands = [np.ones((layout.devices, n, width), jnp.dtype(dtype)) for n in (rows, width)]
    a, b = layout.place(operands, MEMBERS)
    product = layout.lift(jnp.matmul, (MEMBERS, MEMBERS), MEMBERS)
    seconds = min(timeit.repeat(lambda: product(a, b).block_until_ready(), number=1, repeat=20))
    return 2 * layout.devices * rows * width**2 / seconds


def _peak_bytes() -> int:
    """Of one accelerator, or else of the process."""
    device = jax.local_devices()[0].memory_stats() or {}
    return device.get("peak_bytes_in_use", peak_resident_bytes())
