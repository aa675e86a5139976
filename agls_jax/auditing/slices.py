"""The figures of each slice: the examples that share a value of a column, such as one camera's."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special, stats
from scipy.ndimage import value_indices

from agls_jax import posthoc
from agls_jax.auditing.intervals import TAIL, wilson
from agls_jax.auditing.sample import Sample
from agls_jax.auditing.verdict import Result
from agls_jax.errors import InputError
from agls_jax.predictions import slice_columns

MAX_SLICES = 10_000
FEWEST_LABELS = 30  # For a slice to count in a requirement.
FEW_MISSING = 5  # So few missing labels need no word.

_MANY_MISSING = 0.05
_QUANTILES = 5
_LEAST_LAG = 0.02


class Slice(NamedTuple):
    """The `rows` that have one `value` of a column, or None for those that have no value.

    `merges_integers` marks a range of whole numbers, which may have been codes.
    """

    column: str
    value: str | None
    merges_integers: bool
    rows: np.ndarray


Slices = list[Slice]


def _shortest(values: np.ndarray) -> list[str]:
    """Distinct numbers as text, with the digits that tell them apart."""
    for digits in (4, 7, 17):
        texts = [f"{x:z.0f}" if 10**digits <= abs(x) < 1e16 else f"{x:z.{digits}g}" for x in values]
        if len(set(texts)) == len(values):
            break
    return texts


def _quantiles(distinct: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The slice of each distinct number, by its middle rank, and the range of each slice."""
    share = (np.cumsum(counts) - counts / 2) / counts.sum()
    _, firsts, group = np.unique(share * _QUANTILES // 1, return_index=True, return_inverse=True)
    lows, highs = _shortest(distinct[firsts]), _shortest(distinct[np.append(firsts[1:], 0) - 1])
    return group, [a if a == b else f"{a} to {b}" for a, b in zip(lows, highs, strict=True)]


def _cut_column(column: str, values: np.ndarray) -> Iterator[Slice]:
    numeric = values.dtype.kind == "f"
    missing = np.isnan(values) if numeric else values == ""
    given = np.flatnonzero(~missing)
    distinct, group, counts = np.unique(values[given], return_inverse=True, return_counts=True)
    if numeric and len(distinct) > slice_columns.FEW:
        quantile, names = _quantiles(distinct, counts)
        group = quantile[group]
    elif len(distinct) > MAX_SLICES:
        raise InputError(
            f"--by takes a column of up to {MAX_SLICES:,} values, and '{column}' has "
            f"{len(distinct):,}: group them first"
        )
    else:
        names = [f"{x:z}".removesuffix(".0") if numeric else x for x in distinct.tolist()]
    merges = len(names) < len(distinct) and np.array_equal(distinct, distinct.round())
    for index, rows in value_indices(group).items() if names else ():
        yield Slice(column, names[index], merges, given[rows])
    if missing.any():
        yield Slice(column, None, False, np.flatnonzero(missing))


def cut(columns: Mapping[str, np.ndarray]) -> Slices:
    """Slices `[examples]` columns of text or floats, in which '' or NaN marks a missing value."""
    return [part for name, values in columns.items() for part in _cut_column(name, values)]


def lagging(
    hits: np.ndarray, sizes: np.ndarray, totals: tuple[int, int], copies: float = 1
) -> np.ndarray:
    """Which groups are right less often than the other examples, beyond chance.

    `totals` are the hits and the size of the whole sample. The tests are Fisher's exact ones, and
    share their chance of a false alarm as in Bonferroni's correction. `copies` of a row count once.
    """
    all_hits, everything = totals
    lag = (all_hits - hits) / np.maximum(everything - sizes, 1) - hits / np.maximum(sizes, 1)
    found = (lag >= _LEAST_LAG) & (hits < sizes * (all_hits / max(everything, 1) - _LEAST_LAG / 2))
    counts = (hits[found], everything, all_hits, sizes[found])
    chance = stats.hypergeom.cdf(*(np.round(each / copies) for each in counts))
    found[found] = chance <= TAIL / max(len(sizes[sizes > 0]), 1)
    return found


def hurt(fixed: np.ndarray, broken: np.ndarray, copies: float = 1) -> np.ndarray:
    """Which groups lost more examples than they gained, by McNemar's exact test and Bonferroni."""
    fixed, broken = (np.round(each / copies).astype(int) for each in (fixed, broken))
    return special.bdtr(fixed, fixed + broken, 0.5) <= TAIL / max(len(fixed), 1)


def _mean(values: np.ndarray | None, rows: np.ndarray) -> float | None:
    return float(values[rows].mean()) if values is not None and len(rows) else None


def by_slice(sample: Sample, slices: Slices) -> list[Result]:
    """A row for each slice. `calibration_gap` is mean confidence less accuracy."""
    correct, is_labelled, confidence = sample.correct, sample.is_labelled, sample.outputs.confidence
    gaps = None if confidence is None else confidence - correct
    agreement = sample.agreement if sample.outputs.members > 1 else None
    known = [rows[is_labelled[rows]] for *_, rows in slices]
    hits, sizes = (
        np.array(x, int) for x in ([correct[k].sum() for k in known], [*map(len, known)])
    )
    lags = lagging(hits, sizes, (correct.sum(), is_labelled.sum()), sample.copies)
    return [
        {
            "column": column,
            "value": value,
            "merges_integers": merges,
            "examples": len(rows),
            "labelled": sizes[index],
            "lacks_labels": len(rows) - sizes[index] > max(FEW_MISSING, _MANY_MISSING * len(rows)),
            "accuracy": _mean(correct, known[index]),
            "accuracy_interval": wilson(hits[index], sizes[index]) if sizes[index] else None,
            "calibration_gap": _mean(gaps, known[index]),
            "mean_confidence": _mean(confidence, rows),
            "hard_agreement": _mean(agreement, rows),
            "lags": lags[index],
        }
        for index, (column, value, merges, rows) in enumerate(slices)
    ]


def changes(first: Sample, rival: Sample, slices: Slices) -> list[Result]:
    """What each slice's row gains in a comparison: its paired change in accuracy."""
    before, after, is_labelled = first.correct, rival.correct, first.is_labelled
    known = (rows[is_labelled[rows]] for *_, rows in slices)
    found = [posthoc.accuracy_difference(before[k], after[k]) if len(k) else None for k in known]
    counts = np.array([(d.fixed, d.broken) if d else (0, 0) for d in found], int).reshape(-1, 2)
    return [
        {
            "accuracy_change": change and change.difference,
            "accuracy_change_interval": change and [change.low, change.high],
            "hurt": is_hurt,
        }
        for change, is_hurt in zip(
            found, hurt(counts[:, 0], counts[:, 1], first.copies), strict=True
        )
    ]
