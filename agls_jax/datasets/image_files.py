"""Finds the image files in a folder or a zip archive."""

import dataclasses
import errno
import functools
import io
import os
import stat
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

from agls_jax.datasets import limits
from agls_jax.datasets.labels import natural_order
from agls_jax.errors import InputError
from agls_jax.files import memory
from agls_jax.wording import count, some

# Formats that cannot be decoded are here too, so that such files are reported, not passed over.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".avif", ".jp2", ".j2k", ".ppm", ".pgm", ".pbm", ".pnm"),
    *(".heic", ".heif", ".jxl", ".dcm", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".svg", ".psd"),
    *(".tga", ".pcx", ".exr"),
)
_TEXT_SUFFIXES = (".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".ini")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_SYSTEM_NAMES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "lost+found", "thumbs.db"}
_MOST_BYTES_HELD = 2**24  # Of a member of an archive, by each thread.
_RUN_FILES = {"config.json", "history.jsonl"}  # A run folder's plots are not data.


@dataclasses.dataclass(frozen=True, slots=True)
class ImageFile:
    """An encoded image.

    Attributes:
      path: what the user is told.
      stamp: text that identifies the file and changes when its contents do.
      open: returns the bytes as a stream.
      folders: the folders between the root that was searched and the file.
    """

    path: str
    stamp: str
    open: Callable[[], IO[bytes]]
    folders: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Tree:
    """The files below a folder or in a zip archive, in a fixed order."""

    root: Path
    images: list[ImageFile]
    others: list[ImageFile]

    def notes(self, used: Sequence[ImageFile] = ()) -> list[str]:
        """Names the files that are neither images nor `used`."""
        paths = [file.path for file in self.others if file not in used]
        note = f"Passed over {count(len(paths), 'file')} of other kinds: {some(paths, 3)}."
        return [note] if paths else []


def on_disk(path: str, folders: tuple[str, ...] = ()) -> ImageFile:
    """The file at `path`. One that is missing fails when it is opened."""
    try:
        status = os.stat(path)
        version = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    except (OSError, ValueError):
        version = "missing"
    stamp = f"{os.path.abspath(path)}:{version}"
    return ImageFile(display_name(path), stamp, functools.partial(_open, path), folders)


def missing(path: str, reason: str) -> ImageFile:
    """An image that a list names and that is not there."""

    def fail() -> IO[bytes]:
        raise OSError(reason)

    return ImageFile(display_name(path), f"{path}:missing", fail)


def display_name(name: str) -> str:
    """A file's name as text, taking its bytes for UTF-8 whatever the locale is."""
    try:
        encoded = os.fsencode(name)
    except UnicodeError:  # It came from a table or an archive, and the locale lacks its letters.
        encoded = name.encode(errors="surrogateescape")
    return encoded.decode(errors="backslashreplace")


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def _open(path: str) -> IO[bytes]:
    try:
        status = os.stat(path)
    except UnicodeError:  # A name that the locale cannot spell was looked for in UTF-8 too.
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT)) from None
    if not stat.S_ISREG(status.st_mode):
        raise OSError("not a regular file")
    _check_size(status.st_size)
    return open(path, "rb")


def _check_size(size: int) -> None:
    if size == 0:
        raise OSError("the file is empty")
    if size > limits.MAX_IMAGE_FILE_BYTES:
        raise OSError(f"larger than the limit of {limits.MAX_IMAGE_FILE_BYTES >> 20} MiB")


def is_tree(path: Path) -> bool:
    """Whether `search` can look inside `path`."""
    return path.is_dir() or path.suffix.lower() == ".zip"


def search(root: Path, without: Path | None = None) -> Tree:
    """Finds the files in a folder or a zip archive, but for those in the folder `without`."""
    found = list(_walk(str(root), (), frozenset()) if root.is_dir() else _unzip(root))
    if without is not None and root.resolve() in without.resolve().parents:
        inside = tuple(map(display_name, without.resolve().relative_to(root.resolve()).parts))
        found = [file for file in found if file.folders[: len(inside)] != inside]
    tree = Tree(root, [], [])
    for file in sorted(found, key=lambda file: natural_order(file.path)):
        (tree.images if _is_image(file) else tree.others).append(file)
    if not tree.images:
        holds = f"; it holds {some([file.path for file in tree.others], 3)}" if tree.others else ""
        raise InputError(f"There are no image files in {root}{holds}.")
    return tree


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def _is_image(file: ImageFile) -> bool:
    name = file.path.lower()
    if name.endswith(IMAGE_SUFFIXES + _TEXT_SUFFIXES):
        return name.endswith(IMAGE_SUFFIXES)
    try:
        with file.open() as stream:
            head = stream.read(12)
    except OSError:
        return False
    return head.startswith(_SIGNATURES) or head[8:] == b"WEBP"


def _walk(folder: str, folders: tuple[str, ...], above: frozenset[str]) -> Iterator[ImageFile]:
    """Yields the files below `folder`. Follows links, except those back to a folder above."""
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        with os.scandir(folder) as scan:
            entries = [(entry, entry.is_dir()) for entry in scan if not is_hidden(entry.name)]
    except OSError as error:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from None
    if folders and {entry.name for entry, _ in entries} >= _RUN_FILES:
        return
    for entry, is_folder in entries:
        if is_folder:
            yield from _walk(entry.path, (*folders, display_name(entry.name)), above | {real})
        else:
            yield on_disk(entry.path, folders)


def _unzip(path: Path) -> Iterator[ImageFile]:
    """Lists an archive's members, which are read in place and never unpacked to disk."""
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a whole zip archive ({error}); copy it again.") from None
    members = [member for member in archive.infolist() if not member.is_dir()]
    size = sum(member.file_size for member in members)
    if size > limits.MAX_ARCHIVE_BYTES:
        raise InputError(
            f"{path} unpacks to {size / limits.GIB:,.0f} GiB, and the limit for an archive is "
            f"{limits.MAX_ARCHIVE_BYTES // limits.GIB} GiB. Unpack it, and give the folder."
        )
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{path} has a password. Unpack it, and give the folder.")
    for member in members:
        parts = [part for part in _member_name(member).split("/") if part not in ("", ".")]
        if not any(map(is_hidden, parts)):
            name = "/".join(parts)
            yield ImageFile(
                f"{display_name(str(path))}/{name}",
                f"{name}:{member.file_size}:{member.CRC}",
                functools.partial(_open_member, archive, member),
                tuple(parts[:-1]),
            )


def _member_name(member: zipfile.ZipInfo) -> str:
    """A member's path. macOS and Linux write UTF-8 without saying so, and Windows backslashes."""
    name = member.filename.replace("\\", "/")
    try:
        return name if member.flag_bits & 0x800 else name.encode("cp437").decode()
    except UnicodeError:
        return name


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    _check_size(member.file_size)
    try:
        with archive.open(member) as stream:
            if member.file_size <= _MOST_BYTES_HELD:
                return io.BytesIO(stream.read(member.file_size))
            while stream.read(_MOST_BYTES_HELD):  # To the end, where the checksum is tested.
                pass
        return archive.open(member)
    except Exception as error:  # Each method of compression has its own errors.
        memory.reraise(error)
        raise OSError(f"cannot be unpacked: {error}") from None
