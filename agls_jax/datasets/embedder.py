"""Streams images through a frozen backbone, and computes only what the feature cache lacks.

The cache holds three links: from a file's stamp to the hash of its bytes, from that content to
the hash of its pixels, and from those to their features. So an unchanged file is not read again,
a moved one is not decoded again, and equal pixels are not embedded again.
"""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import PIL

from agls_jax.datasets import decoding, pixels, thumbnails
from agls_jax.datasets.cache import Decoded
from agls_jax.datasets.dataset import BackboneSpec, Split, Unreadable
from agls_jax.datasets.feature_cache import FeatureCache, cache_key
from agls_jax.datasets.image_files import ImageFile
from agls_jax.errors import Stopped
from agls_jax.files import checksums
from agls_jax.progress import Advance, Progress, silent
from agls_jax.runtime import signals
from agls_jax.wording import count

# Part of every key. Raise it when decoding, resizing or a backbone's arithmetic changes.
_FORMAT_VERSION = 1

# A file that `screen` has passed, or uint8 `[height, width, channels]`.
_Image = ImageFile | np.ndarray


class Extractor(NamedTuple):
    """A backbone. `embed` lazily maps uint8 `[height, width, 3]` to float32 `[batch, width]`."""

    spec: BackboneSpec
    width: int
    embed: Callable[[Iterable[np.ndarray]], Iterator[np.ndarray]]


class Embedded(NamedTuple):
    """A split's features, less the files that proved `unreadable`, and its brightest pixel."""

    split: Split
    unreadable: list[Unreadable]
    brightest: int


@dataclasses.dataclass(frozen=True)
class Embedder:
    """Turns images into features. Files go through `screen`, and then with arrays through `embed`.

    Attributes:
      load: gives the backbone. It is called once, and only if there are images.
      deadline: a reading of `time.monotonic`. If it is given, reaching it raises `Stopped`, and so
        does a signal.
      keep: whether new features go into the cache.
    """

    load: Callable[[], Extractor]
    cache: FeatureCache
    progress: Progress = silent
    deadline: float | None = None
    keep: bool = True

    @functools.cached_property
    def extractor(self) -> Extractor:
        return self.load()

    def screen(self, files: Sequence[ImageFile]) -> Decoded:
        """Leaves out the files that a cheap look shows to be unreadable.

        The split's array holds the others, each stamped with the hash of its bytes.
        """
        spec, found = self.extractor.spec, dict[int, ImageFile | Unreadable]()
        with self._working() as must_stop:
            for row, file in enumerate(files):
                if content := self.cache.get(cache_key(file.stamp)):
                    found[row] = dataclasses.replace(file, stamp=content.hex())
            new = {row: file for row, file in enumerate(files) if row not in found}
            for row, result in self._each(_stamped, new, "Reading images", must_stop):
                if isinstance(result, ImageFile):
                    self.cache.put(cache_key(files[row].stamp), bytes.fromhex(result.stamp))
                found[row] = result
            new = {
                row: file
                for row, file in found.items()
                if isinstance(file, ImageFile) and not self.cache.get(_content_key(file, spec))
            }
            found.update(self._each(decoding.probe, new, "Looking at images", must_stop))
        results = [found[row] for row in range(len(files))]
        kept = np.flatnonzero([isinstance(result, ImageFile) for result in results])
        passed = np.array(results, object)[kept]
        paths = np.array([file.path for file in passed], object)
        unreadable = [result for result in results if isinstance(result, Unreadable)]
        return Decoded(Split(passed, np.arange(len(kept)), None, paths), kept, unreadable, [])

    def embed(self, parts: Mapping[str, Split]) -> list[Embedded]:
        """Embeds splits of screened files or of pixels, by name, under one progress bar."""
        for name, split in parts.items():
            if split.shape:
                pixels.require_channels(split.shape[2], 3, f"The {name} set")
        splits = parts.values()
        images = [np.asarray(split.array)[row] for split in splits for row in split.rows]
        work = _Work(self, images)
        with self._working() as must_stop:
            work.run(must_stop)
        bounds = itertools.pairwise(np.cumsum([0, *map(len, splits)]))
        return [work.result(split, *each) for split, each in zip(splits, bounds, strict=True)]

    def _each(
        self,
        work: Callable[[ImageFile], ImageFile],
        files: dict[int, ImageFile],
        name: str,
        must_stop: Callable[[], bool],
    ) -> Iterator[tuple[int, ImageFile | Unreadable]]:
        results = decoding.in_parallel(work, list(files.values()), name, self.progress)
        with contextlib.closing(results):
            pairs = zip(files, results, strict=True)
            yield from itertools.takewhile(lambda _: not must_stop(), pairs)

    @contextlib.contextmanager
    def _working(self) -> Iterator[Callable[[], bool]]:
        """Opens the cache, and yields the test of whether a signal has come."""
        with contextlib.ExitStack() as held:
            received = [] if self.deadline is None else held.enter_context(signals.deferred())
            held.enter_context(self.cache)
            yield lambda: bool(received)
        if received:
            raise _stopped(received[0])


class _Work:
    """The features of a list of images, as they are found or computed."""

    def __init__(self, embedder: Embedder, images: Sequence[_Image]):
        self._embedder, self._cache, self._images = embedder, embedder.cache, images
        self._spec, width, self._embed = embedder.extractor
        self._features = np.empty((len(images), width), np.float32)
        self._digests = np.zeros(len(images), "<u8")
        self._brightest = np.zeros(len(images), np.uint8)
        self._failures: dict[int, str] = {}
        # By the cache's key, the rows that await each image that the backbone has been given.
        self._waiting: dict[bytes, list[int]] = {}
        self._late = False

    def run(self, must_stop: Callable[[], bool]) -> None:
        missing: dict[bytes, list[int]] = {}
        for row, image in enumerate(self._images):
            content = _content_key(image, self._spec)
            summary = self._cache.get(content)
            if not (summary and self._fill([row], summary)):
                missing.setdefault(content, []).append(row)
        for batch in self._embed(self._new_pixels(missing, must_stop)):
            for features in batch:
                entry = next(iter(self._waiting))
                self._features[self._waiting.pop(entry)] = features
                if self._embedder.keep:
                    self._cache.put(entry, features.astype("<f4").tobytes())
        if self._late:
            raise _stopped("the time limit")

    def result(self, split: Split, start: int, stop: int) -> Embedded:
        """The features of the split whose images are the rows from `start` to `stop`."""
        failed = sorted(row - start for row in self._failures if start <= row < stop)
        paths = () if split.paths is None else split.paths
        unreadable = [Unreadable(paths[row], self._failures[start + row]) for row in failed]
        features, digests = self._features[start:stop], self._digests[start:stop]
        whole = dataclasses.replace(
            split,
            array=features,
            rows=np.arange(len(split)),
            image_digests=digests,
            originals=thumbnails.originals(split),
        )
        brightest = int(self._brightest[start:stop].max(initial=0))
        return Embedded(whole.take(np.delete(whole.rows, failed)), unreadable, brightest)

    def _new_pixels(
        self, missing: dict[bytes, list[int]], must_stop: Callable[[], bool]
    ) -> Iterator[np.ndarray]:
        """Yields each image that needs the backbone. On a stop it ends, so that none is lost."""
        name = f"Embedding {count(len(missing), 'image')}"
        deadline = self._embedder.deadline or math.inf
        images = [self._images[rows[0]] for rows in missing.values()]
        results = decoding.in_parallel(self._prepare, images, name, silent)
        with contextlib.closing(results):
            for done, (content, rows) in enumerate(missing.items(), 1):
                if self._late or must_stop():
                    return
                if isinstance(image := next(results), Unreadable):
                    self._failures |= dict.fromkeys(rows, image.reason)
                    continue
                summary = _hash(image) + bytes([image.max()])
                self._cache.put(content, summary)
                if not self._fill(rows, summary):
                    waiting = self._waiting.setdefault(self._features_key(summary), [])
                    waiting += rows
                    if len(waiting) == len(rows):
                        yield image
                        # Counted only here, so that every start makes headway.
                        self._late = done < len(missing) and time.monotonic() >= deadline
                self._embedder.progress(Advance(name, done, len(missing)))

    def _prepare(self, image: _Image) -> np.ndarray:
        shape, resize = self._spec.shape, self._spec.resize
        if isinstance(image, np.ndarray):
            return pixels.fit_array(image, shape, resize, enlarge=False)
        try:
            return decoding.decode(image, shape, resize, enlarge=False)
        finally:
            if _stamped(image).stamp != image.stamp:
                raise OSError("it changed while it was being read")

    def _fill(self, rows: list[int], summary: bytes) -> bool:
        """Fills rows from a `summary` (pixel hash, brightest value); True if features came too."""
        self._digests[rows], self._brightest[rows] = np.frombuffer(summary[:8], "<u8"), summary[-1]
        if stored := self._cache.get(self._features_key(summary)):
            self._features[rows] = np.frombuffer(stored, "<f4")
        return bool(stored)

    def _features_key(self, summary: bytes) -> bytes:
        return cache_key(_FORMAT_VERSION, self._spec.checksum, self._spec.side, summary)


def _stamped(file: ImageFile) -> ImageFile:
    with file.open() as stream:
        return dataclasses.replace(file, stamp=checksums.of_stream(stream))


def _content_key(image: _Image, spec: BackboneSpec) -> bytes:
    content = _hash(image) if isinstance(image, np.ndarray) else image.stamp
    return cache_key(_FORMAT_VERSION, PIL.__version__, spec.side, spec.resize, content)


def _hash(image: np.ndarray) -> bytes:
    return hashlib.sha256(repr(image.shape).encode() + image.tobytes()).digest()


def _stopped(cause: str) -> Stopped:
    return Stopped(f"stopped by {cause}, with the features so far saved: run again to carry on")
