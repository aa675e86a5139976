"""Keeps decoded images on disk, so that a file is decoded again only when it has changed.

An entry is a folder with a file of raw pixels and an index that names it. The index is replaced
last and atomically, so a kill leaves the entry as it was. Both have checksums. A lock admits
one writer at a time, and readers need none.
"""

import contextlib
import dataclasses
import json
import math
import os
import secrets
import tempfile
import zlib
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import PIL

from agls_jax.config import DataConfig
from agls_jax.datasets import cache_lock, decoding
from agls_jax.datasets.dataset import Shape, Split, Unreadable
from agls_jax.datasets.decoding import Target
from agls_jax.datasets.image_files import ImageFile
from agls_jax.errors import InputError
from agls_jax.files import checksums, memory
from agls_jax.files.writing import TEMPORARY, write_json
from agls_jax.progress import Message, Progress, silent
from agls_jax.wording import count

# Part of every entry's name. Raise it when decoding or the layout of an entry changes.
_FORMAT_VERSION = 1
_INDEX = "index.json"

_Index = dict[str, Any]


class _Damage(Exception):
    """The file that it names is missing, or fails its checksum."""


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
        return _select(files, *_cached(folder, files, target, progress))
    except OSError as error:
        memory.reraise(error)
        where, setting = (
            (folder.parent, "data.dir") if folder else (tempfile.gettempdir(), "TMPDIR")
        )
        text = (
            f"Cannot keep the decoded images in {where}: {error.strerror or error}. Set "
            f"{setting} to a folder that you can write to and that has room."
        )
    if folder is None or not folder.is_relative_to(Path(DataConfig.dir).expanduser()):
        raise InputError(text)
    progress(Message(f"{text} Until then, every run decodes them again."))  # The home is full.
    return decode_all(files, target, None, progress)


def entry_folder(data_dir: str, source: Path, part: str, target: Target) -> Path:
    """The folder of the entry for one part of a source."""
    identity = ascii((_FORMAT_VERSION, PIL.__version__, str(source.resolve()), part, target))
    name = checksums.of_bytes(identity.encode())[:20]
    return Path(data_dir).expanduser() / "decoded" / name


def _cached(
    folder: Path, files: Sequence[ImageFile], target: Target, progress: Progress
) -> tuple[_Entry, list[Unreadable]]:
    with contextlib.suppress(_Damage):  # Or a writer is replacing it just now.
        index, stamps = _read_index(folder), {file.stamp for file in files}
        if index and index["rows"].keys() == stamps and not _leftovers(folder, index):
            old = _open(folder, index)  # This reads all the pixels, so the stamps come first.
            if current := _if_current(old, files, target, progress):
                return current
    with cache_lock.writing(folder, progress) as reporting:
        if reporting:
            return _refresh(folder, files, target, reporting)
        kept = _read(folder, silent)[1]
        with tempfile.TemporaryFile(dir=folder) as stream:
            return _write(stream, files, target, kept, progress)


def _refresh(
    folder: Path, files: Sequence[ImageFile], target: Target, progress: Progress
) -> tuple[_Entry, list[Unreadable]]:
    index, old = _read(folder, progress)
    _sweep(folder, index)
    if current := _if_current(old, files, target, progress):
        return current
    path = folder / f"{secrets.token_hex(8)}.pixels"
    try:
        with path.open("w+b") as stream:
            entry, unreadable = _write(stream, files, target, old, progress)
            os.fsync(stream.fileno())
        new = {"file": path.name, "crc32": _crc32(path), "shape": entry.pixels.shape}
        write_json(
            folder / _INDEX, checksums.sealed(new | {"notes": entry.notes, "rows": entry.rows})
        )
        index = new
    finally:
        _sweep(folder, index)
    return entry, unreadable


def _if_current(
    entry: _Entry | None, files: Sequence[ImageFile], target: Target, progress: Progress
) -> tuple[_Entry, list[Unreadable]] | None:
    """The entry and its unreadable files, unless a file has changed or can now be read."""
    if entry is None or entry.rows.keys() != {file.stamp for file in files}:
        return None
    # These are tried again, for the cause may have lain outside the file.
    failed = [file for file in files if entry.rows[file.stamp] is None]
    results = _decode(failed, entry.pixels.shape[1:], target.resize, progress)
    unreadable = [result for result in results if isinstance(result, Unreadable)]
    return (entry, unreadable) if len(unreadable) == len(failed) else None


def _leftovers(folder: Path, index: _Index | None) -> list[Path]:
    """Pixels that are outdated or half written, and half-written indexes."""
    paths = (*folder.glob("*.pixels"), *folder.glob(TEMPORARY))
    return [path for path in paths if not index or path.name != index["file"]]


def _sweep(folder: Path, index: _Index | None) -> None:
    for path in _leftovers(folder, index):
        path.unlink(missing_ok=True)


def _read(folder: Path, progress: Progress) -> tuple[_Index | None, _Entry | None]:
    try:
        index = _read_index(folder)
        return index, _open(folder, index) if index else None
    except _Damage as damage:
        progress(Message(f"{damage} is damaged, so the images are decoded afresh.", "warning"))
        return None, None


def _read_index(folder: Path) -> _Index | None:
    """The entry's index; None if there is none, or one without checksums, as 0.1.0 wrote."""
    try:
        index = json.loads((folder / _INDEX).read_bytes())
        if index.keys() == {"file", "shape", "notes", "rows"}:
            return None
        if "checksum" in index and checksums.is_intact(index):
            return index
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, AttributeError) as error:
        memory.reraise(error)
    raise _Damage(folder / _INDEX)


def _open(folder: Path, index: _Index) -> _Entry:
    path = folder / index["file"]
    try:
        if _crc32(path) == index["crc32"]:
            return _Entry(_map(path, index["shape"]), index["rows"], index["notes"])
    except (OSError, ValueError) as error:
        memory.reraise(error)
    raise _Damage(path)


def _crc32(path: Path) -> int:
    """The file's CRC-32. Every start needs it, and it is several times as fast as SHA-256."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**18):
            checksum = zlib.crc32(block, checksum)
    return checksum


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
