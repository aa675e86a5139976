"""Picks self-training's pseudo-labels from the members' logits, on the device."""

import jax
import jax.numpy as jnp

from agls_jax.metrics.checks import UNLABELLED

_MOST_SPREAD = 0.2  # Classes count as equal in size below this deviation of their log sizes.


def align(logits: jax.Array, eligible: jax.Array) -> jax.Array:
    """Divides probabilities by the predicted classes' sizes, but only if those are nearly equal.

    This is distribution alignment. Small differences in size come mostly from the members' bias,
    which rounds would reinforce. It changes only close calls. Shapes are as in `select`.
    """
    predicted = jnp.where(eligible, logits.argmax(axis=-1), logits.shape[-1])
    sizes = jnp.bincount(predicted.ravel(), length=logits.shape[-1] + 1)[:-1] / len(logits)
    bias = jnp.log1p(sizes)
    return logits - (bias - bias.mean()) * (bias.std() < _MOST_SPREAD)


@jax.jit
def select(logits: jax.Array, eligible: jax.Array, share: float) -> jax.Array:
    """Of the eligible examples on which all members agree, each class gives its surest `share`.

    A class thus gives in proportion to its size, however skewed the pile is.

    Args:
      logits: `[members, examples, classes]`.
      eligible: `[examples]`.

    Returns:
      Classes `[examples]`, with `UNLABELLED` for those that are not taken.
    """
    logits = align(logits, eligible)
    predicted, (_, examples, classes) = logits.argmax(axis=-1), logits.shape
    agreed = eligible & (predicted == predicted[0]).all(axis=0)
    group = jnp.where(agreed, predicted[0], classes)
    # The log-odds of the likeliest class, which tell apart probabilities that round to 1.
    others = jnp.arange(classes) != predicted[..., None]
    log_odds = logits.max(axis=-1) - jax.nn.logsumexp(logits, axis=-1, where=others)
    order = jnp.lexsort((-log_odds.mean(axis=0), group))
    sizes = jnp.bincount(group, length=classes + 1)
    place = jnp.zeros(examples, jnp.int32).at[order].set(jnp.arange(examples))
    rank = place - (jnp.cumsum(sizes) - sizes)[group]
    return jnp.where(agreed & (rank < share * sizes[group]), group, UNLABELLED)
