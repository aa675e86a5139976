"""Training losses, one value an example. Logits are `[batch, classes]`, labels `[batch]`."""

import chex
import jax
import jax.numpy as jnp
import optax


def smoothed_cross_entropy(logits: jax.Array, labels: jax.Array, epsilon: jax.Array) -> jax.Array:
    """Cross-entropy against (1 - epsilon) one-hot + epsilon / classes."""
    chex.assert_shape(labels, logits.shape[:1])
    targets = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[-1]), epsilon)
    return optax.softmax_cross_entropy(logits, targets)


def entropy(logits: jax.Array) -> jax.Array:
    """The predictions' entropy, which Pereyra et al. (2017) reward."""
    return optax.softmax_cross_entropy(logits, jax.nn.softmax(logits))


def focal(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The focal loss FLSD-53 of Mukhoti et al. (2020): gamma is 5 where s < 0.2, else 3."""
    surprise = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    miss = -jnp.expm1(-surprise)
    return jnp.where(miss > 0.8, miss**5, miss**3) * surprise


def correctness(counts: jax.Array, fewest: jax.Array, epoch: jax.Array) -> jax.Array:
    """Scales how often examples were right, given the `fewest` times for any; epochs from 1."""
    return (counts - fewest) / jnp.maximum(jnp.maximum(1, epoch - 1) - fewest, 1)


def correctness_ranking(logits: jax.Array, scaled: jax.Array, partners: jax.Array) -> jax.Array:
    """CRL of Moon et al. (2020): confidence should rank pairs as their `correctness` does."""
    confidence = jax.nn.softmax(logits).max(axis=-1)
    margin = scaled - scaled[partners]
    return jax.nn.relu(jnp.abs(margin) - jnp.sign(margin) * (confidence - confidence[partners]))


def true_class_error(logits: jax.Array, labels: jax.Array, confidence: jax.Array) -> jax.Array:
    """ConfidNet's loss (Corbiere et al., 2019): the squared distance from the true class's p."""
    target = jnp.exp(-optax.softmax_cross_entropy_with_integer_labels(logits, labels))
    return optax.squared_error(confidence, target)
