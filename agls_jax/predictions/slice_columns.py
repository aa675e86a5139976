"""Further columns or arrays that describe the examples, by which an audit may be sliced."""

import re
from collections.abc import Sequence

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files.table_layout import is_missing, name_key, to_number
from agls_jax.predictions.known_names import CONFIDENCE, CORRECT, quoted, says_predicted
from agls_jax.predictions.raw import RawFile, RawPredictions, is_text

FEW = 30  # Up to this many numbers are codes, and each has a slice of its own.
_CODE = re.compile(r"0\d+|\d{16,}")  # Such as 007, or more digits than a float keeps.
_RESULTS = (*CONFIDENCE, *CORRECT, "agreement", "abstain")


def find(held: Sequence[str], by: Sequence[str]) -> dict[str, int]:
    """Returns the position in `held` of each name of `by` that is there, however it is spelt."""
    positions = {name_key(name): i for i, name in enumerate(held) if name_key(name)}
    found = {
        name: held.index(name) if name in held else positions.get(name_key(name)) for name in by
    }
    return {name: i for name, i in found.items() if i is not None}


def typed(values: np.ndarray) -> np.ndarray:
    """Returns float64 with NaN if the values are numbers, and else text with '' for none."""
    if not is_text(values):
        is_code = values.dtype.kind in "iu" and (abs(values) > 2**53).any()
        return values.astype(str if values.dtype == bool or is_code else np.float64)
    distinct, inverse = np.unique(values, return_inverse=True)
    numbers = []
    for text in distinct.tolist():
        number = np.nan if is_missing(text) else to_number(text)
        if number is None or _CODE.fullmatch(text):
            return values
        numbers.append(number)
    known = [number for number in numbers if not np.isnan(number)]
    spelt_apart = len(set(known)) < len(known) <= FEW  # As the versions 1.1 and 1.10 are.
    return values if spelt_apart or not known else np.array(numbers)[inverse]


def offered(samples: dict[str, np.ndarray]) -> list[str]:
    """Names the columns whose sample has few values, and so may say what kind each example is."""
    return [
        name
        for name, sample in samples.items()
        if 2 <= len(set(sample.tolist())) <= min(FEW, len(sample) // 2)
        if name_key(name) not in _RESULTS and not says_predicted(name)
    ]


def take(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns these rows of a `typed` column; row -1 has no value."""
    return np.append(values, "" if is_text(values) else np.nan)[rows]


def compare(file: RawPredictions, name: str, other: RawFile, theirs: np.ndarray) -> None:
    """Warns if another source has other values, row for row, in a column of `file`."""
    ours, theirs = file.slices[name].astype(str), theirs.astype(str)
    if differ := np.count_nonzero((ours != theirs) & ~np.isin(theirs, ("", "nan"))):
        file.warn(
            f"'{name}' differs from that of {other.path} in {differ:,} rows, and is the one used"
        )


def gather(files: list[RawPredictions], by: Sequence[str]) -> dict[str, np.ndarray]:
    """Returns each column of `by` from the first of the aligned files that has it."""
    found = {}
    for name in by:
        if not (having := [file for file in files if name in file.slices]):
            sources = [each for file in files for each in (file, file.labels) if each]
            held = list(dict.fromkeys(title for each in sources for title in each.held))
            there = f"there are {quoted(held, most=20)}" if held else "the input names none"
            raise InputError(f"there is no column or array '{name}' for --by: {there}")
        first, *others = having
        found[name] = first.slices[name]
        for other in others:
            compare(first, name, other, other.slices[name])
    return found
