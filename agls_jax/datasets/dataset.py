"""Examples with their labels and paths, and the parts that a data source provides."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

Shape = tuple[int, ...]
Rows = slice | np.ndarray | Sequence[int]

PARTS = ("train", "test", "validation", "unlabeled")
_CHUNK_BYTES = 2**24


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """A selection of examples. Subsets share the array, which may be mapped from a file.

    Attributes:
      array: uint8 images `[stored, height, width, channels]`, or float32 `[stored, features]`.
        On their way to a backbone, they may be files `[stored]`.
      rows: the row of `array` that holds each example, `[examples]`.
      labels: int32 `[examples]`, or None.
      paths: the file that each example came from, strings `[examples]`, or None.
      image_digests: where the vectors were made from images, those images' `digests`. Unlike the
        vectors' bits, they are the same on every machine.
      chosen: whether each example was picked for labelling by `agls suggest`, and so is no fair
        sample, `[examples]`; None if none was.
      originals: where `array` does not hold them, the images as they were given, to show to a
        person: objects `[examples]`, each an `ImageFile` or uint8 `[height, width, channels]`.
    """

    array: np.ndarray = dataclasses.field(repr=False)
    rows: np.ndarray
    labels: np.ndarray | None = None
    paths: np.ndarray | None = None
    image_digests: np.ndarray | None = None
    chosen: np.ndarray | None = None
    originals: np.ndarray | None = dataclasses.field(default=None, repr=False)

    @classmethod
    def from_arrays(
        cls,
        inputs: np.ndarray,
        labels: ArrayLike | None = None,
        paths: Sequence[str] | np.ndarray | None = None,
    ) -> Self:
        """Wraps images or vectors without copying them."""
        if (inputs.dtype, inputs.ndim) not in ((np.uint8, 4), (np.float32, 2)):
            raise ValueError(f"expected uint8 images or vectors, got {inputs.dtype} {inputs.shape}")
        return cls(
            inputs,
            np.arange(len(inputs)),
            None if labels is None else np.asarray(labels, np.int32),
            None if paths is None else np.asarray(paths, object),
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> Shape:
        """Of one example."""
        return self.array.shape[1:]

    @property
    def holds_vectors(self) -> bool:
        return len(self.shape) == 1

    @property
    def was_chosen(self) -> np.ndarray:
        return np.zeros(len(self), bool) if self.chosen is None else self.chosen

    @property
    def noun(self) -> str:
        """What a message calls one example, as the user gave it: "image" or "vector"."""
        return "vector" if self.holds_vectors and self.image_digests is None else "image"

    def inputs(self, rows: Rows = slice(None)) -> np.ndarray:
        """Copies these rows' examples, `[*rows.shape, *shape]`."""
        return np.asarray(self.array)[self.rows[rows]]

    def chunks(self) -> Iterator[np.ndarray]:
        """Yields all examples in order, a few megabytes at a time."""
        step = max(1, _CHUNK_BYTES // int(np.prod(self.shape)))
        for start in range(0, len(self), step):
            yield self.inputs(slice(start, start + step))

    def digests(self) -> np.ndarray:
        """A hash of each example's content, uint64 `[examples]`. Stored models hold these."""
        if self.image_digests is not None:
            return self.image_digests
        examples = (example for chunk in self.chunks() for example in chunk)
        hashes = (hashlib.sha256(example.tobytes()).digest()[:8] for example in examples)
        return np.frombuffer(b"".join(hashes), "<u8")

    def take(self, rows: Rows) -> Self:
        """Selects rows without copying their examples."""
        columns = {name: each for name, each in vars(self).items() if name != "array"}
        taken = {name: each[rows] for name, each in columns.items() if each is not None}
        return dataclasses.replace(self, **taken)

    def joined(self, other: "Split") -> "Split":
        """Copies these examples, then `other`'s, into one split, with whatever both have."""

        def both(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
            return None if first is None or second is None else np.concatenate([first, second])

        embedded = self.image_digests is not None or other.image_digests is not None
        chosen = [each.was_chosen for each in (self, other)]
        return Split(
            np.concatenate([self.inputs(), other.inputs()]),
            np.arange(len(self) + len(other)),
            both(self.labels, other.labels),
            both(self.paths, other.paths),
            both(self.digests(), other.digests()) if embedded else None,
            np.concatenate(chosen) if any(map(np.any, chosen)) else None,
            both(self.originals, other.originals),
        )


def first_of_each(digests: np.ndarray) -> np.ndarray:
    """Whether each of `[examples]` digests differs from all before it."""
    first = np.zeros(len(digests), bool)
    first[np.unique(digests, return_index=True)[1]] = True
    return first


@dataclasses.dataclass(frozen=True)
class Unreadable:
    """A file that should have been an image, and why it is not."""

    path: str
    reason: str


@dataclasses.dataclass(frozen=True)
class BackboneSpec:
    """How images become feature vectors.

    Attributes:
      name: a Hugging Face name, or an absolute path.
      revision: the Hugging Face commit; empty for local weights.
      checksum: of the weights and their settings.
      side: of the square that images are brought to, by the rule `resize`: `crop` or `stretch`.
    """

    name: str
    revision: str
    checksum: str
    side: int
    resize: str

    @property
    def shape(self) -> Shape:
        return (self.side, self.side, 3)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """What a source provides, before anything is held out. All examples have one shape.

    `train`, `test` and `validation` have labels, which index `class_names`. `notes` tell the user
    what was converted, assumed or left out; `unreadable` lists every file that was skipped.
    `backbone` has made the vectors, if the source holds images. `set_aside` are the pile's examples
    that a person has found to be of no class. `shifted` are further labelled test sets, by name.
    """

    train: Split
    test: Split | None = None
    validation: Split | None = None
    unlabeled: Split | None = None
    class_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    unreadable: tuple[Unreadable, ...] = ()
    backbone: BackboneSpec | None = None
    set_aside: Split | None = None
    shifted: dict[str, Split] = dataclasses.field(default_factory=dict)

    def parts(self) -> dict[str, Split]:
        """The parts that exist, by name."""
        parts = {name: getattr(self, name) for name in PARTS}
        return {name: split for name, split in parts.items() if split is not None}

    def noting(self, *notes: str) -> Self:
        """The same data with more notes."""
        return dataclasses.replace(self, notes=(*self.notes, *notes))
