"""What the studies of pairs share: a record of each pair's error and disagreement."""

from collections.abc import Callable, Sequence

import numpy as np

from agls_jax.errors import InputError
from agls_jax.inference.prediction import score
from agls_jax.tasks import shifted
from agls_jax.tasks.base import Run
from agls_jax.tasks.calibration import Scored
from agls_jax.tasks.studies import equality
from agls_jax.tasks.studies.base import Study, StudyRow
from agls_jax.training.stage import Fit

_COMPLEMENTS = {
    "hard_error": "member_accuracy",
    "hard_disagreement": "hard_agreement",
    "soft_error": "soft_accuracy",
    "soft_disagreement": "soft_agreement",
    "self_disagreement": "self_agreement",
}


class PairStudy(Study):
    def check(self) -> None:
        if self.method.later_epochs:
            raise InputError(
                f"task={self.config.task} compares predictions, which "
                f"train.method={self.config.train.method} does not change: use task=refinement"
            )


def figures(pair: Scored) -> StudyRow:
    assert pair.labels is not None
    found = score(*pair)
    row: StudyRow = {column: 1 - (found[key] or 0) for column, key in _COMPLEMENTS.items()}
    for kind, each in equality.by_example(pair.outputs.logits, pair.labels).items():
        row[f"{kind}_ratio_error"] = equality.ratio_error(*each)
    return row


def records(
    run: Run, settings: Sequence[StudyRow], fit: Fit, measure: Callable[[Scored], StudyRow]
) -> list[StudyRow]:
    """Each setting, with what `measure` finds of its two members, which are neighbours in `fit`."""
    split, sets, found = run.data.parts()["test"], shifted.predict(run, fit.variables), []
    test = Scored(run.predict(fit.variables, split), split.labels)
    for index, setting in enumerate(settings):
        both = slice(2 * index, 2 * index + 2)
        pair = test.of_members(both)
        diverged = not np.isfinite(pair.outputs.logits).all()
        record = setting | {"epochs": max(fit.epochs[both]), "diverged": diverged}
        if diverged:
            run.log.warn(f"Pair {setting['item']} diverged, and is left out of the tests.")
        else:
            record |= measure(pair) | shifted.figures(sets, measure, both)
            record |= run.overlap.unseen_accuracy(pair.member_predicted == pair.labels)
        found.append(record)
    return found


def statistics(pairs: Sequence[StudyRow], kind: str) -> StudyRow:
    """How closely hard or soft error tracks disagreement, over records of pairs."""
    errors, disagreements = (
        np.array([pair[f"{kind}_{name}"] for pair in pairs]) for name in ("error", "disagreement")
    )
    noise = [pair.get(f"{kind}_ratio_error") for pair in pairs]  # Older runs have none.
    return equality.statistics(errors, disagreements, noise)
