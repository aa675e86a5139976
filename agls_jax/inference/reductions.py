"""Agreement and accuracy from logits `[members, examples, classes]`, jitted on the device."""

from typing import Any

import jax

from agls_jax import metrics


@jax.jit
def agreement(logits: jax.Array) -> dict[str, jax.Array]:
    probs = jax.nn.softmax(logits)
    return {
        "soft_agreement": metrics.soft_agreement(probs),
        "self_agreement": metrics.self_agreement(probs),
        "hard_agreement": metrics.hard_agreement(probs),
    }


@jax.jit
def labelled(logits: jax.Array, labels: jax.Array) -> dict[str, jax.Array]:
    """Figures that need labels, and so are only ever reported."""
    probs = jax.nn.softmax(logits)
    return {
        "accuracy": (probs.mean(axis=0).argmax(axis=-1) == labels).mean(),
        "member_accuracy": (logits.argmax(axis=-1) == labels).mean(),
        "ecce": metrics.ecce(probs, labels),
    }


def read(figures: dict[str, Any]) -> dict[str, float]:
    """Fetches the figures, rounded to six places so that equal counts give equal floats."""
    return {name: round(float(value), 6) for name, value in jax.device_get(figures).items()}
