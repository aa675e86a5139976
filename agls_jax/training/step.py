"""One member's training step, as a pure function, and its compiled form for a slice of a stack."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct

from agls_jax.errors import InputError
from agls_jax.networks.network import Network, Outputs, Variables
from agls_jax.runtime import compiler_options, dispatch
from agls_jax.runtime.mesh import EVERYWHERE, MEMBERS, Layout
from agls_jax.training import randomness
from agls_jax.training.augmentation import Augmentation
from agls_jax.training.batch import Batch, Plan, Steps
from agls_jax.training.members import Member
from agls_jax.training.methods.base import Method
from agls_jax.training.optimizers.base import Hyperparameters, Optimizer


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The settings that all members of a stack share. Each recipe compiles its own step."""

    network: Network
    optimizer: Optimizer
    batch_size: int
    augmentation: Augmentation
    methods: tuple[Method, ...] = ()

    def for_members(self, members: Sequence[Member], examples: int) -> Self:
        """With these members' methods, and a batch no larger than the least share of the data."""
        shares = max(member.shares for member in members)
        if examples < shares:
            raise InputError(f"{examples} train images cannot be shared among {shares} members")
        methods = tuple(dict.fromkeys(member.method for member in members))
        batch_size = min(self.batch_size, examples // shares)
        return dataclasses.replace(self, methods=methods, batch_size=batch_size)


class State(struct.PyTreeNode):
    """One member's training state. `step`, `loss_sum` and `correct` are reset every epoch."""

    variables: Variables
    optimizer_state: Any
    method_states: list[Any]
    step: Any
    loss_sum: Any
    correct: Any


class CompiledStep:
    """A recipe's `train_steps` for one layout. It holds no data."""

    def __init__(self, recipe: Recipe, layout: Layout):
        self.recipe, self.layout = recipe, layout
        self.init_optimizer = jax.jit(
            recipe.optimizer.init, compiler_options=compiler_options.for_few_calls()
        )
        self.run = layout.lift(
            functools.partial(train_steps, recipe, layout.batch_axis),
            inputs=(MEMBERS, MEMBERS, MEMBERS, EVERYWHERE, EVERYWHERE),
            outputs=MEMBERS,
            donate_first=True,
        )


def train_steps(
    recipe: Recipe,
    axis_name: str | None,
    state: State,
    plan: Plan,
    steps: Steps,
    inputs: jax.Array | None,
    targets: jax.Array,
) -> tuple[State, jax.Array]:
    """Returns the state after `steps`, and their losses `[steps]`.

    Args:
      axis_name: the mesh axis over which the network's work on a batch is split, if it is.
      inputs: the train set's, `[examples, features]`, unless it streams.
      targets: the train set's, `[examples]` or `[examples, classes]`.
    """

    def one(state: State, step: Steps) -> tuple[State, jax.Array]:
        return _train_step(recipe, axis_name, state, plan, step, inputs, targets)

    return dispatch.scan(one, state, steps)


def _train_step(
    recipe: Recipe,
    axis_name: str | None,
    state: State,
    plan: Plan,
    step: Steps,
    inputs: jax.Array | None,
    targets: jax.Array,
) -> tuple[State, jax.Array]:
    key = jax.random.fold_in(randomness.as_key(plan.key), state.step)
    batch_key, network_key = jax.random.split(key)
    batch = _draw_batch(recipe, batch_key, plan, step, inputs, targets)
    count = step.examples
    methods = list(zip(recipe.methods, state.method_states, strict=True))

    def mean_loss(params: Any) -> tuple[jax.Array, tuple[Outputs, Variables]]:
        variables = state.variables | {"params": params}
        outputs, changed = _forward(recipe.network, variables, batch.inputs, network_key, axis_name)
        losses = [
            lambda x, m=m, kept=kept: m.batch_loss(x, batch, kept, plan) for m, kept in methods
        ]
        weighted = batch.weights * jax.lax.switch(plan.method, losses, outputs)
        return jnp.where(batch.mask, weighted, 0).sum() / jnp.maximum(count, 1), (outputs, changed)

    params, active = state.variables["params"], count > 0
    (loss, (outputs, changed)), gradients = jax.value_and_grad(mean_loss, has_aux=True)(params)
    if axis_name:
        gradients = jax.lax.pmean(gradients, axis_name)
    hyperparameters = Hyperparameters(step.learning_rate, plan.weight_decay)
    params, optimizer_state = recipe.optimizer.update(
        gradients, state.optimizer_state, params, hyperparameters, active
    )

    correct = batch.mask & (outputs.logits.argmax(axis=-1) == batch.labels)
    changed = optax.tree.where(active, changed, {name: state.variables[name] for name in changed})
    stepped = State(
        variables=state.variables | changed | {"params": params},
        optimizer_state=optimizer_state,
        method_states=[method.update_state(kept, batch, correct) for method, kept in methods],
        step=state.step + active,
        loss_sum=state.loss_sum + loss * count,
        correct=state.correct + correct.sum(dtype=state.correct.dtype),
    )
    return stepped, loss


def _draw_batch(
    recipe: Recipe, key: jax.Array, plan: Plan, step: Steps, inputs: Any, targets: jax.Array
) -> Batch:
    """Every device draws the whole batch, so the draws do not depend on how it is then split."""
    size, architecture = recipe.batch_size, recipe.network.architecture
    augment_key, method_key = jax.random.split(key)
    inputs = inputs[step.rows] if step.inputs is None else step.inputs
    targets = targets[step.rows] if step.labels is None else step.labels
    inputs = inputs.reshape(size, *architecture.inputs.shape)
    if architecture.inputs.kind == "images":
        inputs = recipe.augmentation(augment_key, inputs, plan.augment)
    if targets.ndim == 1:
        targets = jax.nn.one_hot(targets, len(architecture.class_names))
    batch = Batch(
        rows=step.rows,
        inputs=inputs.astype(jnp.float32),
        labels=targets.argmax(axis=-1),
        targets=optax.smooth_labels(targets, plan.epsilon),
        weights=step.weights,
        mask=jnp.arange(size) < step.examples,
    )
    changes = [method.change_batch for method in recipe.methods]
    return jax.lax.switch(plan.method, changes, batch, step.draw, method_key)


def _forward(
    network: Network, variables: Variables, inputs: jax.Array, key: jax.Array, axis_name: str | None
) -> tuple[Outputs, Variables]:
    """Runs the network on this device's part of the batch; returns the whole batch's outputs."""
    if axis_name is None:
        return network.forward(variables, inputs, key)
    part = len(inputs) // jax.lax.axis_size(axis_name)
    inputs = jax.lax.dynamic_slice_in_dim(inputs, jax.lax.axis_index(axis_name) * part, part)
    outputs, changed = network.forward(variables, inputs, key, axis_name)
    return jax.lax.all_gather(outputs, axis_name, tiled=True), changed
