"""Lets `agls check` read images as a run with a backbone does, and only estimate the embedding."""

import dataclasses
import itertools
import time
from collections.abc import Iterable, Iterator

import numpy as np

from agls_jax.datasets.embedder import Embedder, Extractor

_TIMED_SECONDS = 2.0
_WARM_UP_BATCHES = 2


class Rehearsal:
    """Stands in for a backbone.

    Attributes:
      embedder: gives random features to the images that the cache lacks, and keeps none of them.
      images: how many those were.
    """

    def __init__(self, real: Embedder):
        self._real, self.images = real, 0
        self.embedder = dataclasses.replace(real, load=self._stand_in, deadline=None, keep=False)

    def seconds(self) -> float:
        """How long the backbone would take for `images`, from a few batches."""
        if not self.images:
            return 0
        spec, _, embed = self._real.extractor
        batches = embed(itertools.repeat(np.zeros(spec.shape, np.uint8)))
        for _ in range(_WARM_UP_BATCHES):
            next(batches)
        start, done = time.monotonic(), 0
        while not done or time.monotonic() - start < _TIMED_SECONDS:
            done += len(next(batches))
        return self.images * (time.monotonic() - start) / done

    def _stand_in(self) -> Extractor:
        real, random = self._real.extractor, np.random.default_rng(0)

        def embed(images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
            for _ in images:
                self.images += 1
                yield random.standard_normal((1, real.width), np.float32)

        return real._replace(embed=embed)
