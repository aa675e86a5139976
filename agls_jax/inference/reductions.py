"""What AGLS reads from a stack's logits, `[members, examples, classes]`, jitted on the device."""

import functools

import jax

from agls_jax import metrics


@functools.partial(jax.jit, static_argnames="form")
def agreement(logits: jax.Array, form: str) -> dict[str, jax.Array]:
    """The members' agreement, and the epsilon that its `form`, pairs or self, calls for."""
    probs = jax.nn.softmax(logits)
    pairs, itself = metrics.soft_agreement(probs), metrics.self_agreement(probs)
    delta = pairs if form == "pairs" else itself
    return {
        "soft_agreement": pairs,
        "self_agreement": itself,
        "hard_agreement": metrics.hard_agreement(probs),
        "next_epsilon": metrics.smoothing_epsilon(delta, logits.shape[-1]),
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


def read(figures: dict[str, jax.Array]) -> dict[str, float]:
    """Rounds away float32's last digit, so that equal counts give equal figures."""
    return {name: round(float(value), 6) for name, value in jax.device_get(figures).items()}
