"""The product's own step and evaluation, lowered from shapes alone. No device holds any data."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from agls_jax.datasets.dataset import Split
from agls_jax.inference import predictor
from agls_jax.networks.confidence_head import WithConfidenceHead
from agls_jax.runtime import mesh
from agls_jax.runtime.mesh import EVERYWHERE, EXAMPLES, MEMBERS, Layout
from agls_jax.training.optimizers.base import Hyperparameters
from agls_jax.training.planner import Planner, cut
from agls_jax.training.stack import steps_per_dispatch
from agls_jax.training.step import CompiledStep, State
from agls_jax.training.train_set import TrainSet
from benchmarks import jax_side
from benchmarks.workload import Workload


def step(
    work: Workload, lowering: str, layout: Layout, method: str = "cross_entropy"
) -> tuple[jax.stages.Lowered, int]:
    """What a `Stack` dispatches, and how many steps that is."""
    recipe, members = jax_side.training(work, lowering, method)
    variables = recipe.network.abstract_variables
    if method == "confidnet":
        network = WithConfidenceHead(recipe.network)
        head = jax.eval_shape(network.init, jax.random.key(0))
        recipe = dataclasses.replace(recipe, network=network)
        variables = {"classifier": variables, "params": {"head": head}}

    images = np.broadcast_to(np.uint8(0), (work.examples, work.size, work.size, 3))
    split = Split.from_arrays(images, np.zeros(work.examples))
    train_set, compiled = TrainSet(split, split.labels, stream=False), CompiledStep(recipe, layout)
    count = steps_per_dispatch(compiled, train_set, _stacked(variables, layout), members)
    plan, steps = Planner(recipe, train_set, members, 0).draw(np.int32([0]), np.int32([1]))
    scalar = np.float32(0)
    state = State(
        variables,
        jax.eval_shape(recipe.optimizer.init, variables["params"], Hyperparameters(scalar, scalar)),
        [m.start_epoch(m.init_state(work.examples), split.rows) for m in recipe.methods],
        step=np.int32(0),
        loss_sum=scalar,
        correct=np.int32(0),
    )
    own = state, *mesh.take((plan, cut(steps, np.int32([0]), count)), 0)
    shared = images.reshape(work.examples, -1), split.labels
    return compiled.run.lower(*_stacked(own, layout), *_placed(shared, layout, EVERYWHERE)), count


def evaluation(work: Workload, lowering: str, layout: Layout) -> tuple[jax.stages.Lowered, int]:
    """The larger of a `Predictor`'s two dispatches, and how many batches that is."""
    network = jax_side.classifier(work, lowering)
    variables = _stacked(network.abstract_variables, layout)
    count = predictor.batches_per_dispatch(network, layout, variables)
    shape = count * predictor.batch_size(network, layout), work.size * work.size * 3
    inputs = _placed(jax.ShapeDtypeStruct(shape, np.uint8), layout, EXAMPLES)
    return predictor.compile_evaluation(network, layout).lower(variables, inputs), count


def _stacked(member: Any, layout: Layout) -> Any:
    return _placed(member, layout, MEMBERS, layout.height)


def _placed(tree: Any, layout: Layout, spec: PartitionSpec, *leading: int) -> Any:
    sharding = NamedSharding(layout.mesh, spec)
    return jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((*leading, *leaf.shape), leaf.dtype, sharding=sharding),
        tree,
    )
