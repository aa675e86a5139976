"""What the step is given: one member's plan for an epoch, and a batch drawn by it."""

from typing import Any, NamedTuple

import jax


class Plan(NamedTuple):
    """One member's epoch, as arrays: nothing in it makes the step compile again.

    Attributes:
      order: rows of the train set, repeated from their start to fill whole batches.
      weights: each of those rows' weight in the loss.
      examples: how many of those rows count; 0 once the member has stopped.
      epoch: counted from 1.
      learning_rates: `[steps]`, already scheduled.
      epsilon: label smoothing.
      method: an index into the recipe's methods.
      draws: `[steps]`, that method's random numbers.
    """

    order: Any
    weights: Any
    examples: Any
    epoch: Any
    key: Any
    learning_rates: Any
    weight_decay: Any
    epsilon: Any
    augment: Any
    method: Any
    draws: Any


class Batch(NamedTuple):
    """One member's examples in one step.

    Attributes:
      rows: of the train set, `[batch]`.
      inputs: float32 `[batch, ...]`, augmented but not yet normalised.
      labels: `[batch]`, against which the train accuracy is counted.
      targets: `[batch, classes]`, already smoothed.
      weights: `[batch]`, in the loss.
      real: `[batch]`, False for the fillers at the end of an epoch.
    """

    rows: jax.Array
    inputs: jax.Array
    labels: jax.Array
    targets: jax.Array
    weights: jax.Array
    real: jax.Array
