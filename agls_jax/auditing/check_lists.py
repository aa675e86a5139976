"""The design of a `check` list: drawn into its columns, and restored from them by an audit."""

import zlib

import numpy as np

from agls_jax.errors import InputError
from agls_jax.posthoc.check_samples import CheckSample, draw_distinct
from agls_jax.predictions.suggested_lists import DESIGN, LIST, CheckList


def draw(
    confidence: np.ndarray,
    foreign: np.ndarray | None,
    digests: np.ndarray,
    count: int,
    seed: int,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Returns the rows to check, in a random order, and the list's further columns for them.

    Each row repeats the design, so that the audit can tell what was deleted or added.
    """
    sample = draw_distinct(confidence, count, seed, foreign, digests)
    rows, strata = sample.rows, sample.strata
    name = f"list-{zlib.crc32(rows.tobytes() + sample.sizes.tobytes()):08x}"
    return rows, {
        "weight": sample.weights.round(4),
        "stratum": strata,
        "stratum_size": sample.sizes[strata],
        "stratum_draws": sample.draws[strata],
        "pile_size": np.full(len(rows), len(confidence)),
        "list_size": np.full(len(rows), len(rows)),
        LIST: np.full(len(rows), name),
    }


def pile_size(checks: CheckList) -> int:
    return int(np.nan_to_num(checks.design["pile_size"][0], posinf=0))


def restore(checks: CheckList, rows: np.ndarray) -> CheckSample:
    """The sample that was drawn, from these rows of its list. Row -1 stands for deleted ones."""
    weight, *counts = (np.nan_to_num(checks.design[name][rows], nan=-1) for name in DESIGN)
    stratum, size, draws, pile, listed = counts
    _, first, strata = np.unique(stratum, return_index=True, return_inverse=True)
    copies = np.rint(weight * draws / size.clip(1))
    deleted = draws[first] - np.bincount(strata, copies)
    unlisted = pile[0] - size[first].sum()  # Whole strata may have been deleted.
    sound = (
        (np.mod(counts, 1) == 0).all(axis=0)
        & (size == size[first][strata])
        & (draws == draws[first][strata])
        & (copies >= 1)
        & (draws <= size)
        & (deleted[strata] >= 0)
        & (pile == pile[0])
        & (listed >= len(rows))
        & (unlisted >= -1e-5 * pile)
    )
    if not sound.all():
        raise InputError(
            f"{checks.where(rows[sound.argmin()])}: the weights no longer add up, as if rows were "
            "added, or numbers changed or given thousands separators. Copy the labels into the "
            "list as 'agls suggest' wrote it"
        )
    unlisted *= listed[0] > len(rows)  # With no row gone, it is only rounding.
    sizes, deleted = np.append(size[first], unlisted), np.append(deleted, unlisted)
    lost = np.flatnonzero(deleted > 0)
    return CheckSample(
        np.append(rows, np.full(len(lost), -1)),
        np.append(strata, lost),
        np.append(copies, deleted[lost]).astype(int),
        sizes[sizes > 0].astype(int),
    )
