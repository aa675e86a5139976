"""The rows and columns of a `check` list, from which an audit gives the pile's accuracy."""

import zlib

import numpy as np

from agls_jax.posthoc.checks import draw_checks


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
    sample = draw_checks(confidence, count, seed=seed, foreign=foreign, digests=digests)
    name = f"list-{zlib.crc32(sample.rows.tobytes() + sample.sizes.tobytes()):08x}"
    return sample.rows, {
        "weight": sample.weights.round(4),
        "stratum": sample.strata,
        "stratum_size": sample.sizes[sample.strata],
        "stratum_draws": sample.draws[sample.strata],
        "pile_size": np.full(len(sample.rows), len(confidence)),
        "list": np.full(len(sample.rows), name),
    }
