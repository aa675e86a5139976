"""Which examples of the pile self-training may take. No label has a say."""

import dataclasses

import numpy as np

from agls_jax.datasets.dataset import first_of_each
from agls_jax.inference import pseudo_labels
from agls_jax.posthoc import foreign
from agls_jax.tasks.base import Run

# So many examples like the labelled ones are lost as foreign, which costs less than any kept.
_FALSE_ALARMS = 0.1
_FEWEST_HELD_OUT = 10


@dataclasses.dataclass(frozen=True)
class Pile:
    """The pile, as the labels-only members see it.

    Attributes:
      new: `[examples]`, whether each is no repeat, and no copy of a labelled example.
      familiarity: `[members, examples]`, negative where that member finds the example foreign.
    """

    new: np.ndarray
    familiarity: np.ndarray

    def foreign(self, team: slice = slice(None)) -> np.ndarray:
        return self.new & (self.familiarity[team].mean(axis=0) < 0)

    def labels(self, logits: np.ndarray, team: slice, share: float) -> np.ndarray:
        """The pseudo-labels `[examples]` that come from these members alone."""
        eligible = self.new & ~self.foreign(team)
        return np.asarray(pseudo_labels.select(logits[team], eligible, share))


def survey(run: Run, logits: dict[str, np.ndarray]) -> Pile:
    """`logits` are those of the labels-only members, by split."""
    data = run.data
    pile, new = data.parts()["unlabeled"], run.overlap.fresh["unlabeled"]
    for held_out in (data.test, data.calibration):
        if held_out is not None and held_out is not pile:
            new = new & ~np.isin(pile.digests(), held_out.digests())
    familiarity = _by_neighbours(run) if pile.holds_vectors else _by_largest_logit(run, logits)
    return Pile(new, np.broadcast_to(familiarity, logits["unlabeled"].shape[:2]))


def _by_neighbours(run: Run) -> np.ndarray:
    spec, train = run.trainer.classifier.architecture.inputs, run.data.train
    mean, std = np.float32(spec.mean), np.float32(spec.std)
    known = (train.inputs(first_of_each(train.digests())) - mean) / std
    chunks = run.data.parts()["unlabeled"].chunks()
    scores = np.concatenate([foreign.similarity((chunk - mean) / std, known) for chunk in chunks])
    return scores - _threshold(foreign.similarity(known, known, leave_one_out=True))


def _by_largest_logit(run: Run, logits: dict[str, np.ndarray]) -> np.ndarray:
    """Against labelled images that the member has not learnt from: its own look too familiar."""
    scores = logits["unlabeled"].max(axis=-1)
    for member, own in enumerate(scores):
        held_out = logits["calibration"][member] if "calibration" in logits else np.zeros((0, 1))
        if run.data.folds is not None:
            held_out = logits["train"][member, run.data.folds == member]
        own -= _threshold(held_out.max(axis=-1)) if len(held_out) >= _FEWEST_HELD_OUT else own
    return scores


def _threshold(scores: np.ndarray) -> float:
    return float(np.quantile(scores, _FALSE_ALARMS))
