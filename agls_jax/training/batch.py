"""The arrays that the training step takes: an epoch's `Plan`, its `Steps`, and a `Batch`."""

from typing import Any, NamedTuple

import jax


class Plan(NamedTuple):
    """One member's settings for one epoch. They are arrays, so new values never recompile.

    Attributes:
      epoch: counted from 1.
      key: the epoch's random key, as two uint32 words.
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
      rows: indices into the train set, `[steps, batch]`. An epoch's first rows pad its last batch.
      weights: each row's weight in the loss, `[steps, batch]`.
      examples: `[steps]`, how many rows are not padding. A step with none changes nothing.
      learning_rate: `[steps]`, already scheduled.
      draw: `[steps]`, the method's random number, such as mixup's lambda.
      inputs: `[steps, batch, features]`, if the train set streams from the host.
      labels: `[steps, batch]`, if members have pseudo-labels of their own.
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
      rows: indices into the train set, `[batch]`.
      inputs: float32 `[batch, ...]`, augmented but not yet normalised.
      labels: `[batch]`, against which the train accuracy is counted.
      targets: `[batch, classes]`, already smoothed.
      weights: `[batch]`, in the loss.
      mask: `[batch]`, False for the padding at the end of an epoch.
    """

    rows: jax.Array
    inputs: jax.Array
    labels: jax.Array
    targets: jax.Array
    weights: jax.Array
    mask: jax.Array
