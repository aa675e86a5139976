"""Which examples of the pile self-training may take. No label has a say."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import stats

from agls_jax.inference import pseudo_labels
from agls_jax.networks.network import Variables, count_members
from agls_jax.posthoc import foreign
from agls_jax.tasks.base import Run
from agls_jax.tasks.self_train_results import Ensemble
from agls_jax.wording import count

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

    def labels(
        self, run: Run, variables: Variables, teams: Sequence[slice], share: float
    ) -> list[np.ndarray]:
        """For each team of members, the pseudo-labels `[examples]` that come from it alone."""
        logits = run.logits(variables, "unlabeled")["unlabeled"]
        return [
            np.asarray(pseudo_labels.select(logits[team], self.new & ~self.foreign(team), share))
            for team in teams
        ]


def survey(run: Run, baseline: Ensemble) -> Pile:
    """Warns if most of the pile looks foreign."""
    data = run.data
    pile, new = data.parts()["unlabeled"], run.overlap.fresh["unlabeled"]
    for held_out in (data.test, data.calibration):
        if held_out is not None and held_out is not pile:
            new = new & ~np.isin(pile.digests(), held_out.digests())
    p_values = _by_neighbours(run) if pile.holds_vectors else _by_largest_logit(run, baseline)
    found = Pile(new, np.broadcast_to(p_values, (count_members(baseline.variables), len(pile))))
    if (lost := found.foreign().sum()) > new.sum() / 2:
        run.log.warn(
            f"{lost:,} of the pile's {count(len(pile), pile.noun)} look unlike the labelled ones, "
            "and self-training leaves them out. If they belong, label some of them: the accuracy "
            "measured here may not hold for the pile."
        )
    return found


def _by_neighbours(run: Run) -> np.ndarray:
    spec, train = run.trainer.classifier.architecture.inputs, run.data.train
    mean, std = np.array([spec.mean, spec.std], np.float32)
    known = (train.inputs() - mean) / std
    known = known[foreign.distinct(known, len(run.data.class_names))]
    aside = (run.data.set_aside.inputs() - mean) / std if run.data.set_aside else None
    held_out, found = foreign.similarity(known, known, leave_one_out=True), []
    for chunk in run.data.parts()["unlabeled"].chunks():
        vectors = (chunk - mean) / std
        p_values = foreign.p_values(foreign.similarity(vectors, known), held_out)
        # What is surely unfamiliar stays out however little of it there is, or it would be learnt.
        unlike = p_values <= foreign.RATE
        if aside is not None:
            unlike |= foreign.lead(vectors, known, aside) < 0
        found.append(np.where(unlike, 0, p_values))
    return np.concatenate(found)


def _by_largest_logit(run: Run, baseline: Ensemble) -> np.ndarray:
    """Against labelled images that the member has not learnt from: its own look too familiar."""
    p_values, logits = [], baseline.logits
    for member, own in enumerate(run.logits(baseline.variables, "unlabeled")["unlabeled"]):
        held_out = logits["calibration"][member] if "calibration" in logits else own[:0]
        if run.data.folds is not None:
            held_out = logits["train"][member, run.data.folds == member]
        p_values.append(foreign.p_values(own.max(axis=-1), held_out.max(axis=-1)))
    return np.stack(p_values)
