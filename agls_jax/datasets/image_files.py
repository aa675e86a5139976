"""Finds the image files in a folder or a zip archive."""

import dataclasses
import functools
import io
import os
import stat
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from agls_jax.datasets import limits
from agls_jax.datasets.labels import natural_order
from agls_jax.errors import InputError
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


def on_disk(path: str, folders: tuple[str, ...] = ()) -> ImageFile:
    """The file at `path`. One that is missing fails when it is opened."""
    try:
        status = os.stat(path)
        version = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    except (OSError, ValueError):
        version = "missing"
    stamp = f"{os.path.abspath(path)}:{version}"
    return ImageFile(_printable(path), stamp, functools.partial(_open, path), folders)


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _open(path: str) -> IO[bytes]:
    status = os.stat(path)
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


def search(root: Path) -> tuple[list[ImageFile], list[str]]:
    """Returns every image below a folder or in a zip archive, in a fixed order, and notes."""
    found = _walk(str(root), (), frozenset()) if root.is_dir() else _unzip(root)
    images, others = [], []
    for file in sorted(found, key=lambda file: natural_order(file.path)):
        if _is_image(file):
            images.append(file)
        else:
            others.append(file.path)
    if not images:
        holds = f"; it holds {some(others, 3)}" if others else ""
        raise InputError(f"There are no image files in {root}{holds}.")
    note = f"Passed over {count(len(others), 'file')} of other kinds: {some(others, 3)}."
    return images, [note] if others else []


def _is_hidden(name: str) -> bool:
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
    """Follows links, except those that lead back to a folder above."""
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        with os.scandir(folder) as scan:
            entries = [(entry, entry.is_dir()) for entry in scan if not _is_hidden(entry.name)]
    except OSError as error:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from None
    if folders and {entry.name for entry, _ in entries} >= _RUN_FILES:
        return
    for entry, is_folder in entries:
        if is_folder:
            yield from _walk(entry.path, (*folders, _printable(entry.name)), above | {real})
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
        if not any(map(_is_hidden, parts)):
            name = "/".join(parts)
            yield ImageFile(
                _printable(f"{path}/{name}"),
                f"{name}:{member.file_size}:{member.CRC}",
                functools.partial(_open_member, archive, member),
                tuple(parts[:-1]),
            )


def _member_name(member: zipfile.ZipInfo) -> str:
    """macOS and Linux tools write UTF-8 without saying so, and Windows tools write backslashes."""
    name = member.filename.replace("\\", "/")
    try:
        return name if member.flag_bits & 0x800 else name.encode("cp437").decode()
    except UnicodeError:
        return name


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    _check_size(member.file_size)
    try:
        with archive.open(member) as stream:
            return io.BytesIO(stream.read(member.file_size))
    except Exception as error:  # Each method of compression has its own errors.
        raise OSError(f"cannot be unpacked: {error}") from None
