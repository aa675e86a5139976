"""Agreement-guided self-training. docs/few-labels.md states the method."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from agls_jax.config import TrainConfig, sizing
from agls_jax.errors import InputError
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.progress import Message
from agls_jax.runtime import mesh
from agls_jax.tasks import cross_validation, pile, self_train_results
from agls_jax.tasks.base import Run, Summary, Task
from agls_jax.tasks.self_train_results import LABELS_ONLY, NO_PILE, Rounds, measure
from agls_jax.training.members import Member
from agls_jax.training.stage import Fit, Stage
from agls_jax.training.train_set import LABELLED_TO_PSEUDO_LABELLED

_NAME = "self-training"
_FIRST_SHARE, _FIRST_SHARE_OF_HEADS = 0.2, 0.5


class SelfTrain(Task):
    """Task `self_train`: trains on the labels, then in rounds on ever more of the pile too.

    With folds, each member has a twin that learns only its own pseudo-labels. No label of the
    fold that it left out can reach a twin, so the twins' predictions still cross-validate.
    """

    def check(self) -> None:
        if self.method.later_epochs:
            reason = "freezes the classifier"
        elif self.method.init_state(self.examples) is not None:
            reason = "counts on seeing each example once an epoch"
        else:
            return
        raise InputError(
            f"task=self_train cannot use train.method={self.config.train.method}, which {reason}. "
            "For that method, use task=train"
        )

    def shares(self, linear: bool) -> np.ndarray:
        """Of each class's candidates, by round. The surest few would mislead a linear head."""
        rounds = self.config.self_train.rounds if self.pile else 0
        return np.linspace(1, _FIRST_SHARE_OF_HEADS if linear else _FIRST_SHARE, rounds)[::-1]

    @property
    def in_rounds(self) -> TrainConfig:
        """Automatic keys follow the size of labels and pile, and a round has half the epochs."""
        train = sizing.complete(self.given, self.examples + self.pile, side=1).train
        drops = tuple(math.ceil(epoch / 2) for epoch in train.lr_drop_epochs)
        return dataclasses.replace(train, epochs=math.ceil(train.epochs / 2), lr_drop_epochs=drops)

    def run(self, run: Run) -> Summary:
        members, choice = cross_validation.regularised(run, self)
        if not self.pile:
            run.log.progress(Message(NO_PILE))
        rounds = run.checkpoints.get(_NAME, Rounds)
        if rounds is None:
            rounds = self._labels_only(run, members)
            run.checkpoints.put(_NAME, rounds)
            run.log.write("round", _NAME, {"epoch": rounds.rows[0]["epochs"], **rounds.rows[0]})
        if len(shares := self.shares(run.trainer.classifier.is_linear)):
            rounds = self._run_rounds(run, members, rounds, shares)
        run.checkpoints.save()
        return self_train_results.summarise(run, self.config, rounds) | choice

    def member_epochs(self) -> float:
        taken = self.shares(linear=True) * self.pile / self.examples
        passes = self.in_rounds.epochs * (1 + taken * (1 + LABELLED_TO_PSEUDO_LABELLED)).sum()
        return super().member_epochs() + passes * (len(self.members) + self.folds)

    def largest_stack(self) -> tuple[int, int]:
        height, batch_size = super().largest_stack()
        return max(height, len(self.members) + self.folds * bool(self.pile)), batch_size

    def _labels_only(self, run: Run, members: Sequence[Member]) -> Rounds:
        fit = run.trainer.train_new(Stage(LABELS_ONLY), members)
        twins = fit.variables if self.folds else None
        ensemble, row = measure(run, 0, members[0].epsilon, fit, twins)
        return Rounds([row], ensemble, ensemble)

    def _run_rounds(
        self, run: Run, members: Sequence[Member], rounds: Rounds, shares: np.ndarray
    ) -> Rounds:
        candidates, size = pile.survey(run, rounds.baseline), len(members)
        stack = _for_round(self.in_rounds, members) * (2 if self.folds else 1)
        augmentation = dataclasses.replace(
            run.trainer.recipe.augmentation, light=False, strong=True
        )
        recipe = dataclasses.replace(
            run.trainer.recipe, batch_size=self.in_rounds.batch_size, augmentation=augmentation
        )
        for t in range(len(rounds.rows), len(shares) + 1):
            last, share = rounds.last, float(shares[t - 1])

            # 1. The members share the labels on which they all agree. Each twin has its own.
            (agreed,) = candidates.labels(run, last.variables, [slice(None)], share)
            if (agreed == UNLABELLED).all():
                break
            labels, variables = [agreed] * size, last.variables
            if last.twins is not None:
                alone = [np.s_[i : i + 1] for i in range(size)]
                labels += candidates.labels(run, last.twins, alone, share)
                variables = mesh.concatenate([variables, last.twins])

            # 2. All train on, each with its own randomness.
            train_set = dataclasses.replace(
                run.trainer.train_set, pile=run.data.unlabeled, pseudo_labels=np.stack(labels)
            )
            stage = Stage(_NAME, t, len(shares))
            fit = run.trainer.train_from(stage, stack, variables, recipe, train_set)

            twins = mesh.take(fit.variables, np.s_[size:]) if self.folds else None
            fit = Fit(mesh.take(fit.variables, np.s_[:size]), fit.epochs[:size])
            last, row = measure(run, t, members[0].epsilon, fit, twins)
            taken = np.bincount(agreed[agreed != UNLABELLED], minlength=len(run.data.class_names))
            row |= {"share": round(share, 6), "foreign": int(candidates.foreign().sum())}
            row |= {"taken": int(taken.sum()), "taken_by_class": taken.tolist()}
            rounds = Rounds([*rounds.rows, row], rounds.baseline, last)
            run.checkpoints.put(_NAME, rounds)
            run.log.write("round", _NAME, {"epoch": row["epochs"], **row})
        return rounds


def _for_round(train: TrainConfig, members: Sequence[Member]) -> list[Member]:
    return [
        dataclasses.replace(
            member,
            schedule=member.schedule.restarted(train.epochs, train.lr_drop_epochs),
            max_epochs=train.epochs,
        )
        for member in members
    ]
