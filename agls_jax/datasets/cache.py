"""Keeps decoded images on disk, so that a file is decoded again only when it has changed.

An entry is a folder with a file of raw pixels and an index that names it. The index is replaced
last and atomically, so a kill leaves the entry as it was. A lock admits one writer at a time.
"""

import contextlib
import dataclasses
import hashlib
import json
import math
import os
import secrets
import tempfile
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import IO

import filelock
import numpy as np
import PIL

from agls_jax.datasets import decoding
from agls_jax.datasets.dataset import Shape, Split, Unreadable
from agls_jax.datasets.decoding import Target
from agls_jax.datasets.image_files import ImageFile
from agls_jax.errors import InputError
from agls_jax.files.writing import write_json
from agls_jax.progress import Message, Progress
from agls_jax.wording import count

# Part of every entry's name. Raise it when decoding or the layout of an entry changes.
_FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Decoded:
    """The readable files as a split with paths, and their places among the files, `[images]`."""

    split: Split
    kept: np.ndarray
    unreadable: list[Unreadable]
    notes: list[str]


@dataclasses.dataclass(frozen=True)
class _Entry:
    """`rows` maps the stamp of each file seen to its row of `pixels`, or None if unreadable."""

    pixels: np.ndarray
    rows: dict[str, int | None]
    notes: list[str]


def decode_all(
    files: Sequence[ImageFile], target: Target, folder: Path | None, progress: Progress
) -> Decoded:
    """Decodes into `folder` (see `entry_folder`), or with None into a temporary file."""
    try:
        if folder is None:
            with tempfile.TemporaryFile() as stream:
                return _select(files, *_write(stream, files, target, None, progress))
        with _locked(folder, progress):
            return _select(files, *_refresh(folder, files, target, progress))
    except OSError as error:
        where, setting = (
            (folder.parent, "data.dir") if folder else (tempfile.gettempdir(), "TMPDIR")
        )
        raise InputError(
            f"Cannot keep the decoded images in {where}: {error.strerror or error}. Set "
            f"{setting} to a folder that you can write to and that has room."
        ) from None


def entry_folder(data_dir: str, source: Path, part: str, target: Target) -> Path:
    """The folder of the entry for one part of a source."""
    identity = ascii((_FORMAT_VERSION, PIL.__version__, str(source.resolve()), part, target))
    name = hashlib.sha256(identity.encode()).hexdigest()[:20]
    return Path(data_dir).expanduser() / "decoded" / name


def _locked(folder: Path, progress: Progress) -> filelock.AcquireReturnProxy:
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / "lock")
    try:
        return lock.acquire(timeout=2)
    except filelock.Timeout:
        progress(Message("Waiting for another run that is decoding the same images."))
        return lock.acquire()


def _refresh(
    folder: Path, files: Sequence[ImageFile], target: Target, progress: Progress
) -> tuple[_Entry, list[Unreadable]]:
    old = _read(folder)
    if old is not None and old.rows.keys() == {file.stamp for file in files}:
        # What failed is tried again, since the cause may have lain outside the file.
        failed = [file for file in files if old.rows[file.stamp] is None]
        shape = old.pixels.shape[1:]
        results = _decode(failed, shape, target.resize, progress)
        unreadable = [result for result in results if isinstance(result, Unreadable)]
        if len(unreadable) == len(failed):
            return old, unreadable
    _sweep(folder, keep=old)
    name = f"{secrets.token_hex(8)}.pixels"
    try:
        with (folder / name).open("w+b") as stream:
            entry, unreadable = _write(stream, files, target, old, progress)
            os.fsync(stream.fileno())
        index = {"file": name, "shape": entry.pixels.shape, "notes": entry.notes}
        write_json(folder / "index.json", {**index, "rows": entry.rows})
    finally:
        _sweep(folder, keep=_read(folder))
    return entry, unreadable


def _sweep(folder: Path, keep: _Entry | None) -> None:
    """Deletes pixels that are outdated or half written."""
    current = keep and os.path.basename(getattr(keep.pixels, "filename", ""))
    for path in folder.glob("*.pixels"):
        if path.name != current:
            path.unlink()


def _read(folder: Path) -> _Entry | None:
    """Returns the entry, or None if it is missing or damaged."""
    try:
        index = json.loads((folder / "index.json").read_text(encoding="utf-8"))
        return _Entry(_map(folder / index["file"], index["shape"]), index["rows"], index["notes"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _map(file: Path | IO[bytes], shape: Sequence[int]) -> np.ndarray:
    if math.prod(shape) == 0:
        return np.empty(shape, np.uint8)
    return np.memmap(file, np.uint8, "r", shape=tuple(shape))


def _decode(
    files: Sequence[ImageFile], shape: Shape, resize: str, progress: Progress
) -> Generator[np.ndarray | Unreadable, None, None]:
    name = f"Decoding {count(len(files), 'image')}"
    return decoding.in_parallel(lambda f: decoding.decode(f, shape, resize), files, name, progress)


def _write(
    stream: IO[bytes],
    files: Sequence[ImageFile],
    target: Target,
    old: _Entry | None,
    progress: Progress,
) -> tuple[_Entry, list[Unreadable]]:
    """Writes the pixels in order, taking from `old` those of files that have not changed."""
    shape, notes = decoding.choose_shape(files, target, progress)
    known = old.rows if old is not None and old.pixels.shape[1:] == shape else {}
    fresh = [file for file in files if known.get(file.stamp) is None]
    rows: dict[str, int | None] = {}
    unreadable, written = [], 0
    with contextlib.closing(_decode(fresh, shape, target.resize, progress)) as results:
        for file in files:
            row = known.get(file.stamp)
            image = next(results) if old is None or row is None else old.pixels[row]
            if isinstance(image, Unreadable):
                rows[file.stamp] = None
                unreadable.append(image)
            else:
                stream.write(image.tobytes())
                rows[file.stamp], written = written, written + 1
        next(results, None)  # Reports the last of the progress.
    stream.flush()
    return _Entry(_map(stream, (written, *shape)), rows, notes), unreadable


def _select(files: Sequence[ImageFile], entry: _Entry, unreadable: list[Unreadable]) -> Decoded:
    kept = [i for i, file in enumerate(files) if entry.rows[file.stamp] is not None]
    rows = np.array([entry.rows[files[i].stamp] for i in kept], np.int64)
    originals = np.fromiter((files[i] for i in kept), object, len(kept))
    paths = np.array([file.path for file in originals], object)
    split = Split(entry.pixels, rows, None, paths, originals=originals)
    return Decoded(split, np.array(kept, np.int64), unreadable, entry.notes)
