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
from agls_jax.metrics.checks import as_vector

_DRAWS_A_STRATUM, _MOST_STRATA = 16, 10
_MOST_FOCUS, _HALF_FOCUS = (
    0.7,
    100,
)  # The share of draws that follow doubt; the count that halves it.
_TAIL = 0.0225  # Under 0.025, as each stratum's errors are estimated in finding the tail.
_STEPS = 48  # The largest weight, on the grid on which weighted errors are summed.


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
    digests: ArrayLike | None = None,
) -> CheckSample:
    """Draws `count` examples without replacement, more of them where errors are in doubt.

    Args:
      confidence: the probability of each prediction in the whole pile, `[examples]`.
      count: how many to check. More than the pile has gives all of it.
      seed: of the draw.
      foreign: booleans `[examples]`, for likely errors whatever their confidence.
      digests: `[examples]`, equal for exact copies, of which only one is to be checked.
    """
    sure = as_vector(confidence, "confidence").astype(float)
    if count < 1 or not 0 <= sure.min() <= sure.max() <= 1 + 1e-6:
        raise InputError("drawing checks takes confidences from 0 to 1, and a count of 1 or more")
    doubt = np.sqrt((sure * (1 - sure)).clip(1e-6))
    if foreign is not None:
        marked = as_vector(foreign, "foreign", len(sure)).astype(bool)
        sure, doubt = sure - marked, np.where(marked, 0.5, doubt)
    image = np.arange(len(sure))
    if digests is not None:
        if np.shape(digests) != sure.shape:
            raise InputError(f"digests must have the shape {sure.shape}, not {np.shape(digests)}")
        image = np.unique(np.asarray(digests), return_inverse=True)[1]
    rng = np.random.default_rng(seed)
    order = np.lexsort((rng.random(len(sure)), sure))
    sizes, draws = _strata(doubt[order], min(count, len(sure)))
    stratum = np.repeat(np.arange(len(sizes)), sizes)
    # Each stratum is dealt at its own pace, until the next example would be one image too many.
    turn = np.concatenate(
        [(rng.permutation(n) + 0.5) / k for n, k in zip(sizes, draws, strict=True)]
    )
    dealt = np.argsort(turn, kind="stable")
    new = np.sort(np.unique(image[order[dealt]], return_index=True)[1])
    dealt = dealt[: new[count]] if count < len(new) else dealt
    return _without_copies(order[dealt], stratum[dealt], image, sizes, rng)


def _without_copies(rows, strata, image, sizes, rng) -> CheckSample:
    _, first, copies = np.unique(image[rows], return_index=True, return_counts=True)
    shuffled = rng.permutation(len(first))
    return CheckSample(rows[first[shuffled]], strata[first[shuffled]], copies[shuffled], sizes)


def _strata(doubt: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Cuts the sorted pile into strata that deserve equal draws. Returns their sizes and draws."""
    focus = _MOST_FOCUS * count / (count + _HALF_FOCUS)
    chance = count * (focus * doubt / doubt.sum() + (1 - focus) / len(doubt))
    while chance.max() > 1 + 1e-9:  # No example is drawn twice, so the others get the surplus.
        full = chance >= 1
        chance = np.where(full, 1, chance * (count - full.sum()) / max(chance[~full].sum(), 1e-9))
    strata = int(np.clip(count // _DRAWS_A_STRATUM, 1, _MOST_STRATA))
    drawn = np.arange(strata + 1) * count // strata
    ends = np.searchsorted(np.cumsum(chance), drawn[1:-1] + 1e-6)
    sizes = np.diff([0, *ends, len(doubt)])
    return sizes, np.minimum(np.diff(drawn), sizes)


def checked_accuracy(sample: CheckSample, correct: ArrayLike) -> CheckedAccuracy:
    hits = np.bincount(
        sample.strata, np.asarray(correct) * sample.copies, len(sample.sizes)
    ).astype(int)
    return stratified_accuracy(sample.sizes, sample.draws, hits, sample.draws - hits)


def stratified_accuracy(sizes, draws, right, wrong) -> CheckedAccuracy:
    pile = sizes.sum()
    value = float(sizes @ (right / draws) / pile)
    return CheckedAccuracy(
        value,
        1 - _most(sizes, draws, draws - right) / pile,
        _most(sizes, draws, draws - wrong) / pile,
    )


def _most(sizes: np.ndarray, draws: np.ndarray, seen: np.ndarray) -> int:
    """The most examples of a kind that the pile can hold, given those `seen` in each stratum.

    A total is ruled out if, spread over the strata in the likeliest way, it would rarely give a
    weighted count as low as this. With one stratum, that is the exact hypergeometric bound.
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
    stratum = np.repeat(np.arange(len(sizes)), draws + 1)
    counts = np.concatenate([np.arange(drawn + 1) for drawn in draws])
    place = stratum * length + steps[stratum] * counts

    def is_ruled_out(more: int) -> bool:
        held = (seen + np.bincount(goes_to[:more], minlength=len(sizes)))[stratum]
        size, drawn = sizes[stratum], draws[stratum]
        ways = _log_ways(held, counts) + _log_ways(size - held, drawn - counts)
        chances = np.bincount(place, np.exp(ways - _log_ways(size, drawn)), len(sizes) * length)
        of_sum = fft.irfft(fft.rfft(chances.reshape(-1, length)).prod(axis=0), length)
        return bool(of_sum[: steps @ seen + 1].sum() < _TAIL)

    return int(seen.sum()) + bisect.bisect(range(len(goes_to) + 1), False, key=is_ruled_out) - 1


def _log_ways(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln((n - k + 1).clip(0))
