"""What the step is given: one member's plan for an epoch, its steps, and the batch of one."""

from typing import Any, NamedTuple

import jax


class Plan(NamedTuple):
    """What holds through one member's epoch, as arrays: nothing in it makes the step compile again.

    Attributes:
      epoch: counted from 1.
      epsilon: label smoothing.
      method: an index into the recipe's methods.
    """

    epoch: Any
    key: Any
    weight_decay: Any
    epsilon: Any
    augment: Any
    method: Any


class Steps(NamedTuple):
    """Consecutive steps of one member. Inside a step, the arrays have lost their first axis.

    Attributes:
      rows: of the train set, `[steps, batch]`. The epoch's first rows fill its last batch.
      weights: each of those rows' weight in the loss.
      examples: `[steps]`, how many of a batch's rows count. A step with none changes nothing.
      learning_rate: `[steps]`, already scheduled.
      draw: `[steps]`, the method's random number.
      inputs: those rows' own, `[steps, batch, features]`, if the train set streams.
      labels: those rows' own, `[steps, batch]`, if members have pseudo-labels of their own.
    """

    rows: Any
    weights: Any
    examples: Any
    learning_rate: Any
    draw: Any
    inputs: Any = None
    labels: Any = None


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
