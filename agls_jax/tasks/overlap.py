"""Finds, by their pixels, the held-out images that an ensemble learns from too."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from agls_jax.datasets.dataset import first_of_each
from agls_jax.datasets.splits import Splits
from agls_jax.errors import InputError
from agls_jax.networks.architecture import InputSpec
from agls_jax.runs.model_files import StoredModel
from agls_jax.wording import count

SEE_CHECK = "'agls check' lists them."
_MANY_REPEATS = 0.05
_WORDS = {"test": "test", "unlabeled": "unlabelled", "calibration": "calibration"}
_EFFECTS = {
    "test": "Copies make the test figures look better than they are",
    "unlabeled": "Copies inflate agreement, so no estimate or temperature uses them",
    "calibration": "Neither the temperature nor the threshold is fitted on copies",
}
_UNKNOWN_PAST = (
    "The earlier ensemble learnt from other images than this run's train set, and which ones "
    "cannot be told. If the unlabelled or the test set holds any of them, agreement and accuracy "
    "are overstated. Give data.unlabeled and a test set of its own, or set data.unlabeled_size to "
    "one number in both runs, under one seed: task train holds nothing out unless it is told to."
)


@dataclasses.dataclass(frozen=True)
class Overlap:
    """What an ensemble learns from, and so which held-out images can judge it.

    Attributes:
      learnt: the digests of the train images, with those of any ensemble that it starts from.
      complete: whether those are all that it has learnt from.
      unseen: for each held-out split, whether each image is none of them, `[examples]`.
      fresh: the same, and whether it is the first of its kind in that split.
    """

    learnt: np.ndarray
    complete: bool
    unseen: dict[str, np.ndarray]
    fresh: dict[str, np.ndarray]
    warnings: tuple[str, ...]

    def unseen_accuracy(self, correct: np.ndarray) -> dict[str, float]:
        """From the test set's `[..., examples]`; empty unless only some of it was learnt from."""
        unseen = self.unseen["test"]
        if unseen.all() or not unseen.any():
            return {}
        return {"unseen_accuracy": float(correct[..., unseen].mean())}


def without_learnt(data: Splits, earlier: StoredModel) -> tuple[Splits, list[str]]:
    """Leaves out the held-out images that `earlier` learnt from, with a warning for each split.

    An unlabelled set of nothing else is kept, since the rounds cannot run without one. One that
    is the test set follows it.
    """
    warnings = []
    for name, unseen in _unseen(_held_out_digests(data), _digests_of(earlier)).items():
        needed = name == "unlabeled" and (not unseen.any() or data.unlabeled is data.test)
        if unseen.all() or needed:
            continue
        left, copies = data.parts()[name].take(unseen), int((~unseen).sum())
        origin = f"{data.origins[name]}, less {copies:,} that the earlier ensemble learnt from"
        data = dataclasses.replace(data, origins=data.origins | {name: origin})
        data = data.replacing(name, left if len(left) else None)
        warnings.append(
            f"The earlier ensemble learnt from {_share(data, unseen, name)}, so they are left "
            f"out, and {f'{len(left):,} remain' if len(left) else f'the run has no {name} set'}."
        )
    return data, warnings


def find(
    data: Splits, earlier: StoredModel | None, train_fingerprint: str, inputs: InputSpec
) -> Overlap:
    """`train_fingerprint` and `inputs` are this run's."""
    learnt, complete = np.union1d(data.train.digests(), _digests_of(earlier)), True
    if earlier:
        same_train = earlier.reference.train_fingerprint == train_fingerprint
        comparable = _read_alike(earlier.architecture.inputs, inputs)
        recognised = earlier.train_digests is not None and comparable
        complete = (same_train or recognised) and earlier.reference.digests_complete
    digests = _held_out_digests(data)
    unseen = _unseen(digests, learnt)
    firsts = {name: first_of_each(each) for name, each in digests.items()}
    fresh = {name: unseen[name] & firsts[name] for name in unseen}
    warnings = [*_copies(data, digests, unseen), *_repeats(data, firsts)]
    if not complete:
        warnings.append(_UNKNOWN_PAST)
    return Overlap(learnt, complete, unseen, fresh, tuple(warnings))


def shifted_without_learnt(data: Splits, learnt: np.ndarray) -> tuple[Splits, list[str]]:
    """Leaves out of each shifted set the examples whose labels the run uses, with a warning.

    Those are the `learnt` digests and the calibration set. Copies in the unlabelled set stay.
    """
    sets, warnings, nouns = {}, [], f"{data.train.noun}s"
    used = {"train": learnt}
    if data.calibration is not None and data.shifted:
        used["calibration"] = data.calibration.digests()
    for name, split in data.shifted.items():
        for part, digests in used.items():
            if (copies := np.isin(split.digests(), digests)).all():
                raise InputError(f"data.shifted: all the {nouns} of {name} are {part} {nouns} too")
            if copies.any():
                share = _of_shifted(copies, nouns, name)
                warnings.append(
                    f"{share} are also {part} {nouns}, so they are left out of its figures."
                )
            split = split.take(~copies)
        sets[name] = split
        if data.unlabeled and (copies := np.isin(split.digests(), data.unlabeled.digests())).any():
            warnings.append(
                f"{_of_shifted(copies, nouns, name)} are also in the unlabelled set, by which the "
                "run may train or choose. Their labels are only scored, but the figures are "
                f"transductive: new {nouns} may fare worse."
            )
    return dataclasses.replace(data, shifted=sets), warnings


def _of_shifted(copies: np.ndarray, nouns: str, name: str) -> str:
    return f"{copies.sum():,} of the {len(copies):,} {nouns} of the shifted set {name}"


def _read_alike(first: InputSpec, second: InputSpec) -> bool:
    """Whether one file would give both the same pixels."""
    rescaled = first.array_type == second.array_type and first.array_white != second.array_white
    return first.resize == second.resize and not rescaled


def _digests_of(earlier: StoredModel | None) -> np.ndarray:
    known = earlier.train_digests if earlier else None
    return np.zeros(0, np.uint64) if known is None else known


def _held_out_digests(data: Splits) -> dict[str, np.ndarray]:
    return {name: split.digests() for name, split in data.parts().items() if name != "train"}


def _unseen(digests: dict[str, np.ndarray], learnt: np.ndarray) -> dict[str, np.ndarray]:
    return {name: ~np.isin(each, learnt) for name, each in digests.items()}


def _share(data: Splits, unseen: np.ndarray, name: str) -> str:
    return f"{(~unseen).sum():,} of the {count(len(unseen), f'{_WORDS[name]} {data.train.noun}')}"


def _repeats(data: Splits, firsts: dict[str, np.ndarray]) -> Iterator[str]:
    for name, first in firsts.items():
        if first.mean() <= 1 - _MANY_REPEATS:
            yield (
                f"{_share(data, first, name)} repeat others in that set. The run's own estimates "
                "and fits count each once, but the intervals of the report's audit are too narrow."
            )


def _copies(
    data: Splits, digests: dict[str, np.ndarray], unseen: dict[str, np.ndarray]
) -> Iterator[str]:
    nouns = f"{data.train.noun}s"
    for name, mask in unseen.items():
        if mask.all() or (name == "unlabeled" and data.unlabeled is data.test):
            continue
        remedy = SEE_CHECK
        if name == "unlabeled" and not mask.any():
            remedy = (
                f"They are a poor guide for the rounds too: give data.unlabeled {nouns} that no "
                "member has learnt from."
            )
        yield f"{_share(data, mask, name)} are also train {nouns}. {_EFFECTS[name]}. {remedy}"
    if data.test is not None and data.calibration is not None:
        apart = ~np.isin(digests["test"], digests["calibration"])
        if not apart.all():
            yield (
                f"{_share(data, apart, 'test')} are also calibration {nouns}, so the temperature "
                "and the threshold look better on the test set than they are."
            )
