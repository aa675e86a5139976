"""Checksums of stored files, and of JSON objects that carry their own."""

import hashlib
import json
from pathlib import Path
from typing import Any

from agls_jax.files.writing import to_plain

_KEY = "checksum"


def of_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def of_stream(stream: Any) -> str:
    return hashlib.file_digest(stream, "sha256").hexdigest()


def of_file(path: Path) -> str:
    with path.open("rb") as file:
        return of_stream(file)


def sealed(stored: dict[str, Any]) -> dict[str, Any]:
    """`stored` as JSON values, with a `checksum` of them that ignores spacing and line ends."""
    plain = {key: value for key, value in to_plain(stored).items() if key != _KEY}
    return plain | {_KEY: of_bytes(json.dumps(plain).encode())}


def is_intact(stored: dict[str, Any]) -> bool:
    """Whether an object matches its checksum. One that has none does."""
    return _KEY not in stored or stored[_KEY] == sealed(stored)[_KEY]
