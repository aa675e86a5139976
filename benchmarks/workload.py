"""The training benchmark's workload, and the flags and tables that the benchmarks share."""

import argparse
import dataclasses
import statistics
import time
from collections.abc import Callable

import numpy as np

CLASSES = 10
LEARNING_RATE, MOMENTUM, WEIGHT_DECAY = 0.01, 0.9, 1e-4
MEAN, STD = 0.5, 0.25


@dataclasses.dataclass(frozen=True)
class Workload:
    """Epochs of `steps` batches of random RGB images: one to warm up, then `repeats` timed."""

    network: str
    members: int
    batch: int
    size: int
    dtype: str
    steps: int
    repeats: int

    @property
    def examples(self) -> int:
        return self.steps * self.batch

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(0)
        images = random.integers(256, size=(self.examples, self.size, self.size, 3), dtype=np.uint8)
        return images, random.integers(CLASSES, size=self.examples)

    def time(self, epoch: Callable[[], object]) -> tuple[float, float]:
        """Returns the median seconds of `epoch`, and how much longer its first call took."""
        seconds = []
        for _ in range(1 + self.repeats):
            start = time.perf_counter()
            epoch()
            seconds.append(time.perf_counter() - start)
        median = statistics.median(seconds[1:])
        return median, max(seconds[0] - median, 0)


@dataclasses.dataclass(frozen=True)
class Result:
    """Figures for the whole ensemble: a step advances every member by one batch."""

    step_seconds: float
    compile_seconds: float
    images_per_second: float | None  # in evaluation
    peak_bytes: int | None = None


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def table_row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table_head(*columns: str) -> str:
    """The first two lines of a Markdown table."""
    return f"{table_row(*columns)}\n{table_row(*['---'] * len(columns))}"
