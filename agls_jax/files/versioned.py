"""Reads the JSON files that we store, each of which states its format's version."""

import json
from pathlib import Path
from typing import Any

from agls_jax.errors import InputError


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Returns the file's object, unless it is damaged, not ours, or newer than we can read."""
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}): restore it from a copy") from error
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by agls_jax: it has no format_version")
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {newest}: "
            "upgrade agls_jax"
        )
    return stored
