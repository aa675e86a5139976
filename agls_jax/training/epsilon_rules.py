"""The values of `agls.epsilon`: how a smoothed round's epsilon follows from the unlabelled set."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax

from agls_jax import metrics
from agls_jax.config import AglsConfig
from agls_jax.config.user_code import UserCode
from agls_jax.errors import choose

# From the unlabelled set's logits, `[members, examples, classes]`, to a scalar.
EpsilonRule = Callable[[Any], Any]


def _soft(probs: jax.Array, config: AglsConfig) -> jax.Array:
    """The true class's target becomes the members' soft agreement."""
    agreement = metrics.soft_agreement if config.agreement == "pairs" else metrics.self_agreement
    return metrics.smoothing_epsilon(agreement(probs), probs.shape[-1])


def _hard(probs: jax.Array, config: AglsConfig) -> jax.Array:
    """The true class's target becomes the members' hard agreement."""
    return metrics.smoothing_epsilon(metrics.hard_agreement(probs), probs.shape[-1])


EPSILON_RULES: dict[str, Callable[[jax.Array, AglsConfig], jax.Array]] = {
    "soft": _soft,
    "hard": _hard,
}


def build(config: AglsConfig) -> EpsilonRule:
    if isinstance(epsilon := config.epsilon, UserCode):
        epsilon.check_call("rule(probabilities)", None)
        return functools.partial(_user_rule, epsilon)
    if isinstance(epsilon, str):
        rule = choose("agls.epsilon", epsilon, EPSILON_RULES)
        return functools.partial(_built_in_rule, rule, config)
    return lambda logits: epsilon


def check(config: AglsConfig, shape: tuple[int, int, int]) -> None:
    """Tries a user's rule on made-up probabilities, since pre-training may take hours."""
    if isinstance(config.epsilon, UserCode):
        _user_rule(config.epsilon, jax.random.normal(jax.random.key(0), shape))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _built_in_rule(rule: Callable[..., jax.Array], config: AglsConfig, logits: Any) -> jax.Array:
    return rule(jax.nn.softmax(logits), config)


def _user_rule(code: UserCode, logits: jax.Array) -> float:
    """Calls the rule unjitted, so that it may use NumPy and `if`, and clips it to 0..1."""
    epsilon = code.scalar(jax.nn.softmax(logits))
    if not math.isfinite(epsilon):
        raise code.error(f"must return a finite number, not {epsilon}")
    return min(max(epsilon, 0.0), 1.0)
