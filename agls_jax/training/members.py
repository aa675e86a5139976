"""Each member's seeds and hyperparameters. They reach the step as arrays, never as constants."""

import dataclasses
from typing import TYPE_CHECKING, Self

from agls_jax.config.keys import Config, Diversity
from agls_jax.training.schedules import Schedule

if TYPE_CHECKING:
    from agls_jax.training.methods.base import Method

# Whether members differ in their (initial weights, order and augmentation, training examples).
_VARIES: dict[Diversity, tuple[bool, bool, bool]] = {
    "diff_init": (True, False, False),
    "diff_order": (False, True, False),
    "diff_data": (False, False, True),
    "all_diff": (True, True, True),
    "init_order": (True, True, False),
    "folds": (True, True, False),  # Their train sets overlap, so `Member.fold` picks them.
}
# The candidates for `train.weight_decay=None`. The first is used unless folds choose another.
WEIGHT_DECAYS = (0.01, 0.001, 0.1)


@dataclasses.dataclass(frozen=True)
class Member:
    """One member's randomness, hyperparameters and stop rule.

    Attributes:
      init_id: members with the same seed and id start from the same weights.
      order_id: the same, for the order of examples, augmentation and dropout.
      data_id: the same, for how the train set is cut into `shares` disjoint, equal parts.
      share: which of those parts it learns from.
      epsilon: label smoothing.
      balance_classes: each class among its examples weighs the same in the loss.
      fold: the one of the train set's folds that it leaves out, if any.
      stop_when_fit: from `min_epochs` on, it stops as soon as it fits its examples.
    """

    seed: int
    init_id: int
    order_id: int
    data_id: int
    share: int
    shares: int
    learning_rate: float
    schedule: Schedule
    weight_decay: float
    epsilon: float
    balance_classes: bool
    augment: bool
    method: "Method"
    stop_when_fit: bool
    min_epochs: int
    max_epochs: int
    fold: int | None = None

    def for_exactly(self, epochs: int) -> Self:
        return dataclasses.replace(self, min_epochs=epochs, max_epochs=epochs)

    def stops(self, epoch: int, fitted: bool) -> bool:
        """Whether training ends with `epoch`, given whether it got every example correct."""
        return epoch >= self.max_epochs or (
            self.stop_when_fit and fitted and epoch >= self.min_epochs
        )


def ensemble(config: Config, method: "Method", first_id: int = 0) -> list[Member]:
    """The members that `config` describes. Ensembles with disjoint ids are independent."""
    train, size = config.train, config.ensemble.size
    init, order, data = _VARIES[config.ensemble.diversity]
    method, schedule = method.classifier_method, Schedule.of(train)
    return [
        Member(
            seed=config.seed,
            init_id=first_id + index * init,
            order_id=first_id + index * order,
            data_id=first_id,
            share=index * data,
            shares=size if data else 1,
            learning_rate=train.learning_rate,
            schedule=schedule,
            weight_decay=WEIGHT_DECAYS[0] if train.weight_decay is None else train.weight_decay,
            epsilon=method.epsilon,
            balance_classes=train.balance_classes,
            augment=config.data.augment,
            method=method,
            stop_when_fit=train.stop_when_fit and method.may_stop_when_fit,
            min_epochs=1,
            max_epochs=train.epochs,
            fold=index if config.ensemble.diversity == "folds" else None,
        )
        for index in range(size)
    ]


def start_independently(config: Config) -> bool:
    """Whether each member has initial weights of its own, as agreement's estimates assume."""
    return _VARIES[config.ensemble.diversity][0] and not config.model.init
