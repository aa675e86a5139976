"""Keeps a backbone's features on disk, in an SQLite file that runs may share."""

import contextlib
import hashlib
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from agls_jax.errors import InputError
from agls_jax.progress import Message, Progress, silent

_SECONDS_BETWEEN_WRITES = 2
_SECONDS_TO_WAIT = 60
_CHECK_BYTES = 8
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_TABLE = "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB)"


def cache_key(*parts: object) -> bytes:
    """A key for whatever these values determine."""
    return hashlib.sha256(ascii(parts).encode()).digest()


class FeatureCache:
    """Bytes by key, for use inside a `with` block.

    Entries are written every few seconds and at the block's end, so a kill loses little. Each has
    a checksum, and one that fails it counts as missing.
    """

    def __init__(
        self, data_dir: str | None, progress: Progress = silent, *, required: bool = False
    ):
        """With no `data_dir` nothing is kept. Unless `required`, a failure to keep is a note."""
        self._path = None if data_dir is None else Path(data_dir).expanduser() / "features.sqlite"
        self._progress, self._required = progress, required
        self._connection: sqlite3.Connection | None = None
        self._unwritten: dict[bytes, bytes] = {}
        self._written_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._write()
        finally:
            self._close()

    def get(self, key: bytes) -> bytes | None:
        if key in self._unwritten:
            return self._unwritten[key]
        query = "SELECT CAST(value AS BLOB) FROM entries WHERE key = ?"
        rows = self._run(lambda database: database.execute(query, (key,)).fetchall())
        stored: bytes = (rows and rows[0][0]) or b""
        value = stored[_CHECK_BYTES:]
        return value if stored == _checked(key, value) else None

    def put(self, key: bytes, value: bytes) -> None:
        self._unwritten[key] = value
        if time.monotonic() - self._written_at >= _SECONDS_BETWEEN_WRITES:
            self._write()

    def _write(self) -> None:
        rows = [(key, _checked(key, value)) for key, value in self._unwritten.items()]
        self._unwritten = {}
        if rows:
            statement = "INSERT OR REPLACE INTO entries VALUES (?, ?)"
            self._run(lambda database: database.executemany(statement, rows).fetchall())
        self._written_at = time.monotonic()

    def _run(
        self, transaction: Callable[[sqlite3.Connection], list[tuple[bytes]]], retry: bool = True
    ) -> list[tuple[bytes]]:
        if (path := self._path) is None:
            return []
        try:
            if self._connection is None:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._connection = sqlite3.connect(path, timeout=_SECONDS_TO_WAIT)
                self._connection.execute(_TABLE)
            with self._connection:
                return transaction(self._connection)
        except (OSError, sqlite3.Error, UnicodeError) as error:
            self._close()
            if retry:  # Reconnecting also finds a file that another run has replaced.
                if _is_damage(error):
                    self._progress(Message(f"{path} is damaged, and is begun afresh.", "warning"))
                    with contextlib.suppress(OSError):
                        path.unlink()
                return self._run(transaction, retry=False)
            cause = f"Cannot keep the features in {path}: {getattr(error, 'strerror', '') or error}"
        if self._required:
            raise InputError(
                f"{cause}. Set data.dir to a folder that you can write to and that has room."
            )
        self._progress(Message(f"{cause}. They are computed again next time."))
        self._path = None
        return []

    def _close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None


def _checked(key: bytes, value: bytes) -> bytes:
    return hashlib.sha256(key + value).digest()[:_CHECK_BYTES] + value


def _is_damage(error: Exception) -> bool:
    """Whether the file is corrupt. A `UnicodeError` comes from SQLite quoting damaged text."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in _DAMAGE or isinstance(error, UnicodeError)
