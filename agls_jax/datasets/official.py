"""Finds a data set's official files in `data.dir`, or downloads them and checks their checksum."""

import contextlib
import dataclasses
import json
import tarfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import pooch

from agls_jax.errors import InputError
from agls_jax.files import checksums, memory
from agls_jax.files.writing import TEMPORARY, atomic, write_json
from agls_jax.progress import Advance, Message, Progress

_TIMEOUT_SECONDS = 30
_ABANDONED_SECONDS = 600
_CHECKSUMS = "checksums.json"


@dataclasses.dataclass(frozen=True)
class Download:
    """An official file. The figures are those that TensorFlow Datasets publishes."""

    url: str
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[1]

    def matches(self, path: Path) -> bool:
        return path.stat().st_size == self.size and checksums.of_file(path) == self.sha256


def find(root: Path, names: Sequence[str]) -> Path | None:
    """The folder, `root` or one directly inside it, that holds all of these relative paths."""
    with contextlib.suppress(OSError):
        for folder in (root, *sorted(root.iterdir())):
            with contextlib.suppress(OSError):
                if all((folder / name).is_file() for name in names):
                    return folder
    return None


def fetch(download: Download, root: Path, progress: Progress) -> Path:
    """Returns the file, downloading it into `root` if it is not there. Nothing is overwritten."""
    if folder := find(root, [download.name]):
        path = folder / download.name
        if not download.matches(path):
            raise InputError(
                f"{path} does not have the official checksum: it is cut off or altered. Remove "
                f"it to download it again from {download.url}."
            )
        return path
    progress(Message(f"Downloading {download.url} ({download.size / 1e6:,.0f} MB) into {root}."))
    by_hand = f"Download {download.url} yourself and put it at {root / download.name}."
    downloader = pooch.HTTPDownloader(_Bar(download, progress), 2**18, timeout=_TIMEOUT_SECONDS)
    try:
        with atomic(root / download.name) as temporary:
            downloader(download.url, temporary, None)
            if not download.matches(temporary):
                raise InputError(
                    f"The download of {download.name} was cut off or altered: its checksum is "
                    f"wrong, and nothing was kept. {by_hand}"
                )
    except OSError as error:  # The errors of `requests` are among these, and have no strerror.
        cause = error.strerror or "no connection, or it broke off; nothing was kept"
        if (response := getattr(error, "response", None)) is not None:
            cause = f"the server answered {response.status_code}"
        raise InputError(f"Cannot download {download.name} ({cause}). {by_hand}") from None
    return root / download.name


class _Bar:
    """Passes on to our callback what pooch tells a progress bar."""

    def __init__(self, download: Download, progress: Progress):
        self._download, self._progress, self._done = download, progress, 0

    def update(self, size: int) -> None:
        name, total = self._download.name, self._download.size
        if self._done < total:
            self._done = min(self._done + size, total)
            self._progress(Advance(f"Downloading {name} (MB)", self._done / 1e6, total / 1e6))

    def reset(self) -> None:
        pass

    def close(self) -> None:
        pass


def unpack(archive: Path, names: Sequence[str]) -> list[bytes]:
    """Reads these members of a tar archive, and no others."""
    contents = {}
    with parsing(archive), tarfile.open(archive, "r|*") as tar:
        for member in tar:
            name = str(PurePosixPath(member.name))
            if name in names and member.isfile() and (stream := tar.extractfile(member)):
                contents[name] = stream.read()
    if missing := [name for name in names if name not in contents]:
        raise InputError(f"{archive} lacks {missing[0]}; fetch it again.")
    return [contents[name] for name in names]


def members(
    download: Download, names: Sequence[str], root: Path, progress: Progress
) -> tuple[Path, list[bytes]]:
    """Returns where these members of an official archive lie, and their contents.

    They are left unpacked in `root` for the next run, with checksums, if it can be written to.
    """
    record = root / Path(names[0]).parent / _CHECKSUMS
    if folder := find(root, names):
        contents = [(folder / name).read_bytes() for name in names]
        if folder != root or not (damaged := _first_damaged(record, names, contents)):
            return (folder / names[0]).parent, contents
        progress(Message(f"{damaged} is damaged, and is unpacked afresh.", "warning"))
    archive = fetch(download, root, progress)
    progress(Message(f"Unpacking {archive}."))
    contents = unpack(archive, names)
    with contextlib.suppress(OSError):
        # Files that the user put there are left as they are, and unchecked.
        if record.exists() or not any((root / name).exists() for name in names):
            write_json(record, dict(zip(names, map(checksums.of_bytes, contents), strict=True)))
        for name, content in zip(names, contents, strict=True):
            if record.exists() or not (root / name).exists():
                with atomic(root / name) as temporary:
                    temporary.write_bytes(content)
    return archive, contents


def _first_damaged(record: Path, names: Sequence[str], contents: list[bytes]) -> Path | None:
    try:
        expected = json.loads(record.read_bytes())
        for name, content in zip(names, contents, strict=True):
            if checksums.of_bytes(content) != expected[name]:
                return record.parent / Path(name).name
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        return record
    return None


def clear_abandoned(root: Path) -> None:
    """Removes what killed runs were downloading or unpacking. Live ones write far more often."""
    for pattern in (TEMPORARY, f"*/{TEMPORARY}"):
        with contextlib.suppress(OSError):
            for path in root.glob(pattern):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()


@contextlib.contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Turns a failure to make sense of the official files at `path` into a message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # A cut-off pickle or .mat file can raise nearly anything.
        memory.reraise(error)
        raise InputError(
            f"{path} is cut off or damaged ({error}). Remove it, and it is fetched again."
        ) from None


def lines(text: bytes) -> list[str]:
    """The class names in a file that has one on each line."""
    return [line.strip() for line in text.decode().splitlines() if line.strip()]
