"""One member's training step, as a pure function. `mesh.py` applies it to a whole stack."""

import dataclasses
from typing import Any, NamedTuple, get_args

import jax
import jax.numpy as jnp
import optax

from agls_jax.config import Method, TrainConfig
from agls_jax.networks.classifier import Network, Outputs, Variables
from agls_jax.training import augmentation, losses, randomness

METHODS: tuple[Method, ...] = get_args(Method)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What all members of a stack share, and so what its step is compiled for.

    Attributes:
      methods: those in the stack. The terms of the others are not compiled.
      adam: train by Adam, not by SGD.
    """

    network: Network
    train: TrainConfig
    batch_size: int
    flip: bool
    methods: frozenset[Method]
    adam: bool = False

    def optimizer(self, rate: Any, decay: Any, momentum: Any = 0.0) -> optax.GradientTransformation:
        descent = optax.adam(rate) if self.adam else optax.sgd(rate, momentum)
        return optax.chain(optax.add_decayed_weights(decay), descent)


class State(NamedTuple):
    """What a step changes."""

    variables: Variables
    optimizer: Any
    step: Any  # This and the next two count from the start of the epoch.
    loss_sum: Any
    right: Any
    times_right: Any  # [examples] if the stack uses CRL, else [1].


class Plan(NamedTuple):
    """What a member does in one epoch."""

    order: Any  # Rows of the train set, repeated from their start to fill whole batches.
    examples: Any  # How many of those count; 0 once the member has stopped.
    epoch: Any
    key: Any
    rate: Any
    decay: Any
    epsilon: Any
    augment: Any
    method: Any  # An index into METHODS.
    own_shares: Any  # Mixup's lambda for each step; 1 for a member that does not mix.


class _Batch(NamedTuple):
    rows: jax.Array
    pixels: jax.Array
    labels: jax.Array
    real: jax.Array  # False for the fillers at the end of an epoch.
    mixed_labels: jax.Array
    own_share: jax.Array  # Mixup's lambda.


def train_step(
    recipe: Recipe,
    axis_name: str | None,
    state: State,
    plan: Plan,
    streamed: jax.Array | None,
    images: jax.Array | None,
    labels: jax.Array,
) -> tuple[State, jax.Array]:
    """Returns the state after one batch, and that batch's loss.

    Args:
      axis_name: the mesh axis over which the network's work on the batch is split, if it is.
      streamed: this batch's images, if the train set is not on the device.
      images: the train set, if it is.
      labels: the train set's.
    """
    key = jax.random.fold_in(randomness.as_key(plan.key), state.step)
    batch_key, network_key = jax.random.split(key)
    batch = _draw_batch(recipe, batch_key, state.step, plan, streamed, images, labels)
    count = batch.real.sum()

    def mean_loss(params: Any) -> tuple[jax.Array, tuple[Outputs, Variables]]:
        variables = state.variables | {"params": params}
        outputs, changed = _forward(recipe.network, variables, batch.pixels, network_key, axis_name)
        per_example = _loss(recipe, outputs, batch, plan, state.times_right)
        loss = jnp.where(batch.real, per_example, 0).sum() / jnp.maximum(count, 1)
        return loss, (outputs, changed)

    params = state.variables["params"]
    (loss, (outputs, changed)), gradients = jax.value_and_grad(mean_loss, has_aux=True)(params)
    if axis_name:
        gradients = jax.lax.pmean(gradients, axis_name)
    active = count > 0
    params, optimizer_state = _descend(recipe, plan, active, gradients, state.optimizer, params)

    right = batch.real & (outputs.logits.argmax(axis=-1) == batch.labels)
    times_right = state.times_right
    if "crl" in recipe.methods:
        times_right = times_right.at[batch.rows].add(right.astype(times_right.dtype))
    changed = optax.tree.where(active, changed, {name: state.variables[name] for name in changed})
    stepped = State(
        variables=state.variables | changed | {"params": params},
        optimizer=optimizer_state,
        step=state.step + active,
        loss_sum=state.loss_sum + loss * count,
        right=state.right + right.sum(dtype=state.right.dtype),
        times_right=times_right,
    )
    return stepped, loss


def _descend(
    recipe: Recipe, plan: Plan, active: jax.Array, gradients: Any, state: Any, params: Any
) -> tuple[Any, Any]:
    """Returns the new parameters and optimiser state: the old ones, unless `active`.

    SGD is halted by its coefficients, since choosing between old and new would copy every weight.
    """
    rate, decay = active * plan.rate, active * plan.decay
    optimizer = recipe.optimizer(rate, decay, jnp.where(active, recipe.train.momentum, 1))
    gradients = jax.tree.map(lambda gradient: jnp.where(active, gradient, 0), gradients)
    updates, stepped = optimizer.update(gradients, state, params)
    if recipe.adam:
        stepped = optax.tree.where(active, stepped, state)
    return optax.apply_updates(params, updates), stepped


def _draw_batch(
    recipe: Recipe,
    key: jax.Array,
    step: jax.Array,
    plan: Plan,
    streamed: jax.Array | None,
    images: Any,
    labels: jax.Array,
) -> _Batch:
    """Every device draws the whole batch, so the draws do not depend on how it is then split."""
    size = recipe.batch_size
    augment_key, partner_key = jax.random.split(key)
    rows = jax.lax.dynamic_slice_in_dim(plan.order, step * size, size)
    real = step * size + jnp.arange(size) < plan.examples
    pixels = images[rows] if streamed is None else streamed
    draws = augmentation.draw(augment_key, pixels.shape, plan.augment, recipe.flip)
    pixels, labels = augmentation.apply(pixels, draws), labels[rows]
    if "mixup" not in recipe.methods:
        return _Batch(rows, pixels, labels, real, labels, jnp.ones(()))

    # Mixup (Zhang et al., 2018). Fillers sort last, so that no real example is mixed with one.
    share = plan.own_shares[step]
    partners = jnp.argsort(jax.random.uniform(partner_key, (size,)) + ~real)
    pixels = share * pixels + (1 - share) * pixels[partners]
    return _Batch(rows, pixels, labels, real, labels[partners], share)


def _forward(
    network: Network, variables: Variables, pixels: jax.Array, key: jax.Array, axis_name: str | None
) -> tuple[Outputs, Variables]:
    """Runs the network on this device's part of the batch; returns the whole batch's outputs."""
    if axis_name is None:
        return network.forward(variables, pixels, key)
    part = len(pixels) // jax.lax.axis_size(axis_name)
    pixels = jax.lax.dynamic_slice_in_dim(pixels, jax.lax.axis_index(axis_name) * part, part)
    outputs, changed = network.forward(variables, pixels, key, axis_name)
    return jax.lax.all_gather(outputs, axis_name, tiled=True), changed


def _loss(
    recipe: Recipe, outputs: Outputs, batch: _Batch, plan: Plan, times_right: jax.Array
) -> jax.Array:
    """Each example's loss under the member's method."""
    logits = outputs.logits
    if outputs.confidence is not None:
        return losses.true_class_error(logits, batch.labels, outputs.confidence)
    loss = losses.smoothed_cross_entropy(logits, batch.labels, plan.epsilon)
    if "mixup" in recipe.methods:
        mixed = losses.smoothed_cross_entropy(logits, batch.mixed_labels, plan.epsilon)
        loss = batch.own_share * loss + (1 - batch.own_share) * mixed
    if "focal" in recipe.methods:
        loss = jnp.where(_uses(plan, "focal"), losses.focal(logits, batch.labels), loss)
    if "entropy" in recipe.methods:
        loss -= _uses(plan, "entropy") * recipe.train.entropy_weight * losses.entropy(logits)
    if "crl" in recipe.methods:
        fewest = times_right[plan.order].min()
        scaled = losses.correctness(times_right[batch.rows], fewest, plan.epoch)
        following = (jnp.arange(len(logits)) + 1) % jnp.maximum(batch.real.sum(), 1)
        loss += _uses(plan, "crl") * losses.correctness_ranking(logits, scaled, following)
    return loss


def _uses(plan: Plan, method: Method) -> jax.Array:
    return plan.method == METHODS.index(method)
