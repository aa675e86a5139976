"""How often the interval from a `check` list holds the pile's accuracy, and how wide it is.

    python -m benchmarks.check_coverage               synthetic piles
    python -m benchmarks.check_coverage PILE.npz...   files that `agls audit` reads, with labels

Widths are set against those of a simple random sample of the same size, computed exactly.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import special, stats

from agls_jax import posthoc, predictions
from agls_jax.auditing.intervals import TAIL, wilson
from agls_jax.auditing.sample import Sample
from benchmarks.workload import positive, table_row

Pile = tuple[np.ndarray, np.ndarray]  # Confidence and correctness, [examples].

_ACCURACIES = (0.5, 0.8, 0.95, 0.99, 1.0)
_DESIGNS = ((2000, 10), (2000, 30), (2000, 100), (2000, 300), (130, 100), (40, 30), (40, 40))
# What a model claims, as a logit, from the true logit `z` of its being right.
_MODELS = {
    "calibrated": lambda z, rng: z,
    "over-confident": lambda z, rng: 2 * z + 3,
    "under-confident": lambda z, rng: z / 3 - 1,
    "uninformative": lambda z, rng: rng.permutation(z),
    "surest where wrong": lambda z, rng: 2 * z.mean() - z,
}


def synthetic(model: str, accuracy: float, size: int) -> Pile:
    rng = np.random.default_rng(size)
    z, noise = rng.normal(0, 2.5, size), rng.logistic(size=size)
    errors = round(size * (1 - accuracy))
    ordered = np.sort(z + noise)
    z -= ordered[errors - 1] + 1e-9 if errors else ordered[0] - 1
    return special.expit(_MODELS[model](z, rng)), z + noise > 0


def trials(pile: Pile, count: int, seeds: range) -> tuple[float, float]:
    """The share of the draws whose interval holds the accuracy, and its mean width."""
    confidence, correct = pile
    samples = (posthoc.draw_checks(confidence, count, seed=seed) for seed in seeds)
    _, low, high = np.array([posthoc.checked_accuracy(s, correct[s.rows]) for s in samples]).T
    return np.mean((low <= correct.mean()) & (correct.mean() <= high)), np.mean(high - low)


def random_widths(correct: np.ndarray, count: int) -> tuple[float, float]:
    """The mean widths of Wilson's interval, and of the exact one, which knows the pile's size."""
    size, seen = len(correct), np.arange(count + 1)
    chances = np.exp(stats.hypergeom.logpmf(seen, size, np.arange(size + 1)[:, None], count))
    tails = np.minimum(chances.cumsum(1), chances[:, ::-1].cumsum(1)[:, ::-1])
    exact = ((tails >= TAIL).sum(0) - 1) / size
    widths = np.array([[np.ptp(wilson(hits, count)) for hits in seen], exact])
    return tuple(widths @ chances[correct.sum()])


def _synthetic_rows(draws: int) -> Iterator[list[str]]:
    yield ["pile", "checks", "mean coverage", "lowest", "again", *_MODELS]
    for size, count in _DESIGNS:
        piles = {key: synthetic(*key, size) for key in itertools.product(_MODELS, _ACCURACIES)}
        found = {
            key: trials(pile, count, range(i * draws, (i + 1) * draws))
            for i, (key, pile) in enumerate(piles.items())
        }
        rates = {key: rate for key, (rate, _) in found.items()}
        worst = min(rates, key=rates.get)  # Low partly by chance, so it gets fresh draws.
        again, _ = trials(piles[worst], count, range(len(piles) * draws, (len(piles) + 10) * draws))
        plain = {
            each: random_widths(piles["calibrated", each][1], count)[0] for each in _ACCURACIES
        }
        ratios = (" ".join(f"{found[m, a][1] / plain[a]:.2f}" for a in plain) for m in _MODELS)
        shares = (np.mean(list(rates.values())), rates[worst], again)
        yield [f"{size:,}", str(count), *(f"{share:.1%}" for share in shares), *ratios]


def _file_rows(files: list[Path], counts: list[int], draws: int) -> Iterator[list[str]]:
    yield ["pile", "examples", "accuracy", "checks", "coverage", "width", "/ Wilson", "/ exact"]
    for file in files:
        known = Sample.of(predictions.read([file])).labelled
        about = [file.stem, f"{len(known.labels):,}", f"{known.correct.mean():.3f}"]
        for count in counts:
            rate, width = trials((known.confidence, known.correct), count, range(draws))
            ratios = (f"{width / plain:.2f}" for plain in random_widths(known.correct, count))
            yield [*about, str(count), f"{rate:.1%}", f"{width:.3f}", *ratios]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--counts", nargs="+", type=positive, default=[30, 100, 300])
    parser.add_argument("--draws", type=positive, default=200)
    args = parser.parse_args(argv)
    rows = _file_rows(args.files, args.counts, args.draws)
    for row in rows if args.files else _synthetic_rows(args.draws):
        print(table_row(*row), flush=True)


if __name__ == "__main__":
    main()
