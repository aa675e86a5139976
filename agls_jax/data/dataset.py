"""Images with their labels and paths, and the parts that a data source provides."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

Shape = tuple[int, int, int]
Rows = slice | np.ndarray | Sequence[int]

PARTS = ("train", "test", "validation", "unlabeled")
_CHUNK_BYTES = 2**24


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """A selection of images. Subsets share the pixels, which may be mapped from a file.

    Attributes:
      pixels: uint8 `[stored, height, width, channels]`.
      rows: the row of `pixels` that holds each image, `[images]`.
      labels: int32 `[images]`, or None.
      paths: the file that each image came from, strings `[images]`, or None.
    """

    pixels: np.ndarray = dataclasses.field(repr=False)
    rows: np.ndarray
    labels: np.ndarray | None = None
    paths: np.ndarray | None = None

    @classmethod
    def from_arrays(
        cls,
        images: np.ndarray,
        labels: ArrayLike | None = None,
        paths: Sequence[str] | np.ndarray | None = None,
    ) -> Self:
        """Wraps uint8 `[images, height, width, channels]` without copying it."""
        if images.dtype != np.uint8 or images.ndim != 4:
            raise ValueError(f"expected uint8 NHWC images, got {images.dtype} {images.shape}")
        return cls(
            images,
            np.arange(len(images)),
            None if labels is None else np.asarray(labels, np.int32),
            None if paths is None else np.asarray(paths, object),
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> Shape:
        """Height, width and channels of one image."""
        _, height, width, channels = self.pixels.shape
        return height, width, channels

    def images(self, rows: Rows = slice(None)) -> np.ndarray:
        """Copies these rows' images, uint8 `[*rows.shape, height, width, channels]`."""
        return np.asarray(self.pixels)[self.rows[rows]]

    def chunks(self) -> Iterator[np.ndarray]:
        """Yields all images in order, a few megabytes at a time."""
        step = max(1, _CHUNK_BYTES // int(np.prod(self.shape)))
        for start in range(0, len(self), step):
            yield self.images(slice(start, start + step))

    def take(self, rows: Rows) -> Self:
        """Selects rows without copying their pixels."""
        return dataclasses.replace(
            self,
            rows=self.rows[rows],
            labels=None if self.labels is None else self.labels[rows],
            paths=None if self.paths is None else self.paths[rows],
        )


@dataclasses.dataclass(frozen=True)
class Unreadable:
    """A file that should have been an image, and why it is not."""

    path: str
    reason: str


@dataclasses.dataclass(frozen=True)
class Dataset:
    """What a source provides, before anything is held out. All parts have one image shape.

    `train`, `test` and `validation` have labels, which index `class_names`. `notes` tell the user
    what was converted, assumed or left out; `unreadable` lists every file that was skipped.
    """

    train: Split
    test: Split | None = None
    validation: Split | None = None
    unlabeled: Split | None = None
    class_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    unreadable: tuple[Unreadable, ...] = ()

    @classmethod
    def of(
        cls,
        parts: Mapping[str, Split],
        class_names: Iterable[str],
        notes: Iterable[str] = (),
        unreadable: Iterable[Unreadable] = (),
    ) -> Self:
        """The inverse of `parts`."""
        test, validation, unlabeled = map(parts.get, PARTS[1:])
        return cls(
            parts["train"],
            test,
            validation,
            unlabeled,
            tuple(class_names),
            tuple(notes),
            tuple(unreadable),
        )

    def parts(self) -> dict[str, Split]:
        """The parts that exist, by name."""
        parts = {name: getattr(self, name) for name in PARTS}
        return {name: split for name, split in parts.items() if split is not None}

    def noting(self, *notes: str) -> Self:
        """The same data with more notes."""
        return dataclasses.replace(self, notes=(*self.notes, *notes))
