"""Which examples of the pile self-training may take. No label has a say."""

import dataclasses

import numpy as np
from scipy import stats

from agls_jax.datasets.dataset import first_of_each
from agls_jax.inference import pseudo_labels
from agls_jax.posthoc import foreign
from agls_jax.tasks.base import Run

# Generous, since a foreign example that is taken costs more than a good one that is left.
_FALSE_DISCOVERY_RATE, _LARGEST_P_VALUE = 0.6, 0.3


@dataclasses.dataclass(frozen=True)
class Pile:
    """The pile, as the labels-only members see it.

    Attributes:
      new: `[examples]`, whether each is no repeat, and no copy of a labelled example.
      p_values: `[members, examples]`, small where that member finds the example unfamiliar.
    """

    new: np.ndarray
    p_values: np.ndarray

    def foreign(self, team: slice = slice(None)) -> np.ndarray:
        """By Benjamini and Hochberg's rule, so a clean pile loses little and a mixed one more."""
        p, found = self.p_values[team].mean(axis=0)[self.new], np.zeros_like(self.new)
        discovered = stats.false_discovery_control(p) <= _FALSE_DISCOVERY_RATE
        found[self.new] = discovered & (p <= _LARGEST_P_VALUE)
        return found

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
    p_values = _by_neighbours(run) if pile.holds_vectors else _by_largest_logit(run, logits)
    return Pile(new, np.broadcast_to(p_values, logits["unlabeled"].shape[:2]))


def _by_neighbours(run: Run) -> np.ndarray:
    spec, train = run.trainer.classifier.architecture.inputs, run.data.train
    mean, std = np.float32(spec.mean), np.float32(spec.std)
    known = (train.inputs(first_of_each(train.digests())) - mean) / std
    chunks = run.data.parts()["unlabeled"].chunks()
    scores = np.concatenate([foreign.similarity((chunk - mean) / std, known) for chunk in chunks])
    return foreign.p_values(scores, foreign.similarity(known, known, leave_one_out=True))


def _by_largest_logit(run: Run, logits: dict[str, np.ndarray]) -> np.ndarray:
    """Against labelled images that the member has not learnt from: its own look too familiar."""
    p_values = []
    for member, own in enumerate(logits["unlabeled"]):
        held_out = logits["calibration"][member] if "calibration" in logits else own[:0]
        if run.data.folds is not None:
            held_out = logits["train"][member, run.data.folds == member]
        p_values.append(foreign.p_values(own.max(axis=-1), held_out.max(axis=-1)))
    return np.stack(p_values)
