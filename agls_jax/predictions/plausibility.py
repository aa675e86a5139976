"""Signs that well-formed predictions were misread or wrongly saved."""

import collections

import numpy as np

from agls_jax.errors import InputError
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.predictions import class_indices
from agls_jax.predictions.known_names import quoted
from agls_jax.predictions.raw import RawPredictions, sample_rows

SAME_ORDER = "save them in one order (no shuffling), or with an id column"

_MANY_ROWS = 20
_LARGE_GAP = 100  # Between two logits: the odds are then above 1e43.


def check_related(files: list[RawPredictions]) -> None:
    """Refuses files that agree only by chance."""
    first = files[0].member_predicted[0]
    for file in files:
        own = file.member_predicted[0]
        if _agree_by_chance(first, own):
            raise InputError(
                f"{files[0].path} and {file.path} agree on {np.mean(first == own):.1%} of rows, "
                f"as by chance, so their rows are not the same examples: {SAME_ORDER}"
            )


def check(file: RawPredictions, labels: np.ndarray | None, count: int) -> None:
    """Refuses what cannot be right in an aligned file, and warns of what looks wrong."""
    _check_members(file, labelled=labels is not None)
    _check_repeats(file)
    if file.scores is not None:
        _check_scores(file, file.scores[0])
    if labels is not None:
        _check_numbering(file, labels, count)
        _check_accuracy(file, labels, count)


def _check_members(file: RawPredictions, labelled: bool) -> None:
    """Refuses members that agree only by chance. With labels it warns: one may be merely poor."""
    first, *others = file.member_predicted
    if not any(_agree_by_chance(first, other) for other in others):
        return
    if not labelled:
        raise InputError(
            f"the {file.shape[0]} members of {file.path} agree as by chance, so their rows are not "
            "the same examples: save them in one order, or join them if they are batches"
        )
    file.warn("members agree no more than by chance: check that their rows are in one order")


def _check_repeats(file: RawPredictions) -> None:
    harm = "repeats count as further examples, which makes every figure look surer than it is"
    if file.ids is not None:
        counts = collections.Counter(file.ids.tolist())
        if repeated := [name for name, times in counts.items() if times > 1 and name]:
            file.warn(
                f"{sum(counts[name] - 1 for name in repeated):,} of {len(file.ids):,} rows repeat "
                f"an earlier id ({quoted(repeated)}): {harm}, so keep one row for each"
            )
    elif (values := file.confidence if file.scores is None else file.scores[..., -1]) is not None:
        times = np.unique(values[0], return_counts=True)[1]
        if len(times) >= _MANY_ROWS and (copies := np.gcd.reduce(times)) > 1:
            file.warn(f"every row seems to be there {copies} times: {harm}")


def _check_scores(file: RawPredictions, scores: np.ndarray) -> None:
    sample = scores[sample_rows(len(scores))].astype(np.float64)
    second, top = np.sort(sample)[:, -2:].T
    gaps = (top - second)[np.isfinite(second)]
    if file.kind == "logits" and gaps.size and np.median(gaps) > _LARGE_GAP:
        file.warn(
            f"the scores are on a scale of {np.median(gaps):.0e}, too large for logits, so nearly "
            "every confidence is 1: rescale them, or fit probabilities with 'agls calibrate'"
        )
    elif len(sample) >= 5 and scores.shape[1] > 2 and (sample[:, :-1] >= sample[:, 1:]).all():
        file.warn(
            "the scores of every row fall from first to last: if they are sorted by rank, add "
            "their classes in a column or an array 'index'"
        )


def _check_numbering(file: RawPredictions, labels: np.ndarray, count: int) -> None:
    """Refuses labels that number the classes in another way than the predictions do."""
    if file.kind == "outcomes":
        return
    predicted, is_known = file.member_predicted[0], labels >= 0
    if count == 2 and set(np.unique(labels).tolist()) == {UNLABELLED, 1} and not file.class_names:
        raise InputError(
            f"the labels of {file.path} are -1 and 1, but -1 means no label: write class 0 as 0, "
            "or pass --class-names=-1,1"
        )
    said, known = predicted[is_known], labels[is_known]
    if len(known) < _MANY_ROWS or count == 2:
        return
    better = 2 * np.mean(said == known) + 0.25
    for what, first, second in (("labels", known, said), ("predicted classes", said, known)):
        if first.min() >= 1 and np.mean(first - 1 == second) > better:
            raise InputError(f"the {what} of {file.path} count from 1, not 0: subtract 1")
    if not is_known.all() and known.max() < count - 1 and np.mean(predicted == labels + 1) > better:
        raise InputError(
            f"the labels of {file.path} count from -1, but -1 means no label: add 1, or name the "
            "classes, as in --class-names=-1,0,1"
        )


def _check_accuracy(file: RawPredictions, labels: np.ndarray, count: int) -> None:
    predicted, known = file.member_predicted[0][labels >= 0], labels[labels >= 0]
    constant = all(np.ptp(member) == 0 for member in file.member_predicted)
    if constant and np.ptp(known) > 0 and len(known) >= _MANY_ROWS:
        file.warn(
            "every prediction is the same class, which is right no more often than chance: check "
            "the model, and that these are its scores"
        )
    elif _agree_by_chance(predicted, known):
        file.warn(
            "predictions are right no more often than chance: check that the labels are in the "
            "order of the rows, and number the classes as the scores do"
        )
    if len(known) >= 100 and (predicted == known).all():
        file.warn("every label equals the predicted class: check that they are the true labels")
    if not file.columns or file.scores is None:
        return
    fix = "if a column is no class's score, name the others with --scores-key"
    absent = np.setdiff1d(np.arange(count), known)
    if len(known) >= 10 * count and (stray := np.mean(np.isin(predicted, absent))) > 0.2:
        file.warn(f"{stray:.0%} of the predictions are classes that no label has: {fix}")
    elif absent.size and file.kind == "logits" and file.columns == file.class_names:
        file.warn(f"no label is of the class {quoted([file.columns[i] for i in absent])}: {fix}")


def _agree_by_chance(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether there are enough rows to see that two vectors agree no more than if shuffled."""
    if np.ptp(first) == 0 or np.ptp(second) == 0:  # One class throughout fits every order.
        return False
    observed, chance = class_indices.agreement(first, second)
    error = np.sqrt(chance * (1 - chance) / len(first))
    half_way = (1 - chance) / 2  # Related models are further above chance than this.
    return len(first) >= 30 and 4 * error < half_way and observed - chance <= 3.5 * error
