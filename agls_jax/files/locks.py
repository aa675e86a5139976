"""Lock files that work on file systems without `flock` too."""

import errno
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import filelock

T = TypeVar("T")

_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


def acquire(path: Path, take: Callable[[filelock.BaseFileLock], T]) -> T:
    """Calls `take` on an `flock`, or without those on a soft lock, which a kill leaves behind."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "flock not supported")
            return take(filelock.FileLock(path))
    except OSError as error:  # filelock falls back by itself for ENOSYS at most.
        if error.errno not in _NO_FLOCK:
            raise
    return take(filelock.SoftFileLock(f"{path}.soft"))
