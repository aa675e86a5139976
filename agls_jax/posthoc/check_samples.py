"""A pile's accuracy from a few checked examples: a stratified sample, and its interval.

Confidence decides only where to look. The estimate and the interval rest on the draw being random,
so they hold for a model that is badly calibrated, and under shift.
"""

import bisect
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, special

from agls_jax.errors import InputError
from agls_jax.metrics.checks import as_correct, as_fractions, as_numbers, as_vector

_DRAWS_A_STRATUM, _MOST_STRATA = 10, 10
_MOST_FOCUS = 0.6  # The largest share of the draws that goes by the model's uncertainty.
_HALF_FOCUS = 100  # The number of checks at which half of that share does.
_EXACT_Z, _Z = 1.96, 2.06  # With several strata the tail is estimated, and 2.0 covered barely 95%.
_STEPS = 32  # The largest weight, on the grid on which weighted counts are summed.


class CheckSample(NamedTuple):
    """The examples to check, in a random order.

    Attributes:
      rows: their indices in the pile, `[checks]`.
      strata: the stratum of each, `[checks]`. Stratum 0 is the least confident.
      copies: how many draws each stands for, `[checks]`: 1, unless exact copies were drawn too.
      sizes: the pile's examples in each stratum, `[strata]`.
    """

    rows: np.ndarray
    strata: np.ndarray
    copies: np.ndarray
    sizes: np.ndarray

    @property
    def draws(self) -> np.ndarray:
        """From each stratum, `[strata]`."""
        return np.bincount(self.strata, self.copies, len(self.sizes)).astype(int)

    @property
    def weights(self) -> np.ndarray:
        """How many of the pile's examples each check stands for, `[checks]`."""
        return self.copies * self.sizes[self.strata] / self.draws[self.strata]


class CheckedAccuracy(NamedTuple):
    """The pile's estimated accuracy, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


def draw_checks(
    confidence: ArrayLike,
    count: int,
    *,
    seed: int = 0,
    foreign: ArrayLike | None = None,
) -> CheckSample:
    """Draws `count` examples without replacement, more of them where errors are in doubt.

    Args:
      confidence: the probability of each prediction in the whole pile, `[examples]`.
      count: how many to check. More than the pile has gives all of it.
      seed: of the draw.
      foreign: booleans `[examples]`, for likely errors whatever their confidence.
    """
    return draw_distinct(confidence, count, seed, foreign, digests=None)


def draw_distinct(
    confidence: ArrayLike,
    count: int,
    seed: int,
    foreign: ArrayLike | None,
    digests: np.ndarray | None,
) -> CheckSample:
    """As `draw_checks`. Of copies, whose `digests` `[examples]` are equal, one is checked."""
    sure = as_fractions(confidence, "confidence")
    if count < 1:
        raise InputError(f"count must be 1 or more, not {count}")
    doubt = np.sqrt((sure * (1 - sure)).clip(1e-6))
    if foreign is not None:
        marked = as_vector(foreign, "foreign", len(sure)) != 0
        sure, doubt = sure - marked, np.where(marked, 0.5, doubt)
    digests = np.arange(len(sure)) if digests is None else digests
    _, original, image = np.unique(digests, return_index=True, return_inverse=True)
    rng = np.random.default_rng(seed)
    order = np.lexsort((rng.permutation(len(original))[image], sure[original][image]))
    chances = _chances(doubt[order], min(count, len(sure)))
    parts = np.split(chances, _cuts(chances, image[order]))
    sizes = np.array(list(map(len, parts)))
    # Each stratum is dealt at its own pace, until the next example would be one image too many.
    turns = np.concatenate([rng.permutation(len(part)) / part.sum() for part in parts])
    dealt = np.argsort(turns, kind="stable")
    new = np.sort(np.unique(image[order[dealt]], return_index=True)[1])
    dealt = dealt[: new[count]] if count < len(new) else dealt
    _, first, copies = np.unique(image[order[dealt]], return_index=True, return_counts=True)
    shuffled = rng.permutation(len(first))
    places = dealt[first[shuffled]]
    strata = np.searchsorted(np.cumsum(sizes), places, side="right")
    return CheckSample(order[places], strata, copies[shuffled], sizes)


def _chances(doubt: np.ndarray, count: int) -> np.ndarray:
    """Each example's target probability of being drawn, `[examples]`. They sum to `count`.

    Few checks are spread more evenly: the interval must allow for unseen errors of the top weight.
    """
    focus = _MOST_FOCUS * count / (count + _HALF_FOCUS)
    chances = count * (focus * doubt / doubt.sum() + (1 - focus) / len(doubt))
    while chances.max() > 1 + 1e-9:  # No example is drawn twice, so the others get the surplus.
        full = chances >= 1
        scale = (count - full.sum()) / max(chances[~full].sum(), 1e-9)
        chances = np.where(full, 1, chances * scale)
    return chances


def _cuts(chances: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Where to cut the sorted pile into strata of equal draws, but never between copies."""
    count = round(chances.sum())
    strata = np.clip(count // _DRAWS_A_STRATUM, 1, _MOST_STRATA)
    starts = np.flatnonzero(np.diff(image)) + 1
    before = np.cumsum(chances)[starts - 1]
    nearest = np.unique(np.searchsorted(before, np.arange(1, strata) * count / strata - 1e-6))
    return starts[nearest[nearest < len(starts)]]


def checked_accuracy(sample: CheckSample, correct: ArrayLike) -> CheckedAccuracy:
    """The accuracy of the whole pile from which `sample` was drawn.

    Args:
      sample: from `draw_checks`.
      correct: whether each of its rows is predicted rightly, `[checks]`; NaN if it was skipped.
        The estimate takes a skipped row to be like its stratum. The interval assumes nothing: its
        lower end counts that row as wrong, and its upper end as right.
    """
    outcomes = as_numbers(correct, "correct").astype(float)
    answered = as_correct(np.nan_to_num(outcomes), len(sample.rows)) | (outcomes == 0)
    if not answered.any():
        raise InputError("every check was skipped, so there is no accuracy to give")
    sizes, draws = sample.sizes, sample.draws
    hits, errors = (
        np.bincount(sample.strata, sample.copies * (outcomes == outcome), len(sizes)).astype(int)
        for outcome in (1, 0)
    )
    seen, pile = hits + errors > 0, int(sizes.sum())
    value = float(np.average(hits[seen] / (hits + errors)[seen], weights=sizes[seen]))
    low = (pile - _most(sizes, draws, draws - hits)) / pile
    high = _most(sizes, draws, draws - errors) / pile
    return CheckedAccuracy(value, min(low, value), max(high, value))


def _most(sizes: np.ndarray, draws: np.ndarray, seen: np.ndarray) -> int:
    """The most examples of a kind that the pile can hold, given those `seen` in each stratum.

    A total is ruled out if, spread over the strata in the likeliest way, it would rarely give a
    weighted count as low as this. With one stratum, that is an exact hypergeometric bound.
    """
    # The likelihood is log-concave, so each further example goes where it costs the least.
    gains = []
    for size, drawn, hits in zip(sizes, draws, seen, strict=True):
        held = np.arange(hits, size - drawn + hits)
        gains.append((held + 1) / (held + 1 - hits) * (size - held - drawn + hits) / (size - held))
    goes_to = np.repeat(np.arange(len(sizes)), sizes - draws)[np.argsort(-np.concatenate(gains))]
    weights = np.where(sizes > draws, sizes / draws, 0)  # A stratum that is all checked is certain.
    steps = np.rint(weights * _STEPS / max(weights.max(), 1)).astype(int)
    length = fft.next_fast_len(int(steps @ draws) + 1, real=True)
    # Each further stratum costs a degree of freedom, as in a sample variance.
    z = _Z * np.sqrt((draws.sum() - 1) / max((draws - 1).sum(), 1))
    tail = special.ndtr(-z if len(sizes) > 1 else -_EXACT_Z)
    stratum = np.repeat(np.arange(len(sizes)), draws + 1)
    counts = np.concatenate([np.arange(drawn + 1) for drawn in draws])
    place = stratum * length + steps[stratum] * counts

    def is_ruled_out(more: int) -> bool:
        held = (seen + np.bincount(goes_to[:more], minlength=len(sizes)))[stratum]
        size, drawn = sizes[stratum], draws[stratum]
        ways = _log_ways(held, counts) + _log_ways(size - held, drawn - counts)
        chances = np.bincount(place, np.exp(ways - _log_ways(size, drawn)), len(sizes) * length)
        of_sum = fft.irfft(fft.rfft(chances.reshape(-1, length)).prod(axis=0), length)
        return bool(of_sum[: steps @ seen + 1].sum() < tail)

    return int(seen.sum()) + bisect.bisect(range(len(goes_to) + 1), False, key=is_ruled_out) - 1


def _log_ways(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln((n - k + 1).clip(0))
