"""A checkpoint on disk: its arrays in Orbax's format, and all else as JSON in one more array."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from agls_jax.errors import InputError
from agls_jax.files.records import from_plain
from agls_jax.runs.migrations import upgrade_checkpoint

_ARRAY = "__array__"
_PAIRS = "__pairs__"  # A dict, which may have integer keys that JSON would turn into text.


@dataclasses.dataclass
class Checkpoint:
    """A task's results by name, any stack in training, and how far the log had come."""

    results: dict[str, Any] = dataclasses.field(default_factory=dict)
    stack: Any = None
    history_rows: int = 0
    warnings: list[str] = dataclasses.field(default_factory=list)


def save(folder: Path, checkpoint: Checkpoint) -> None:
    """Writes a new checkpoint, and only then removes the older ones."""
    arrays: dict[str, np.ndarray] = {}
    names: dict[int, str] = {}

    def encode(value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            value = vars(value)
        if isinstance(value, dict):
            return {_PAIRS: [(key, encode(item)) for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        if not isinstance(value, np.ndarray):
            return value.item() if isinstance(value, np.generic) else value
        name = names.setdefault(id(value), str(len(names)))  # An array held twice is stored once.
        arrays[name] = value
        return {_ARRAY: name}

    outline = json.dumps(encode(checkpoint)).encode()
    arrays["outline"] = np.frombuffer(outline, np.uint8)
    target = folder.resolve() / str(max(_numbers(folder), default=0) + 1)
    folder.mkdir(exist_ok=True)
    try:
        with _checkpointer() as checkpointer:
            checkpointer.save(target, args=ocp.args.PyTreeSave(arrays))
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        raise InputError(
            f"could not save a checkpoint in {folder} ({_first_line(error)}). The last one is "
            "intact: make room on the disk and run again"
        ) from error
    finally:
        newest = str(max(_numbers(folder), default=0))
        for path in folder.iterdir():
            if path.name != newest and path.name[0].isdigit():
                shutil.rmtree(path, ignore_errors=True)


def load(folder: Path) -> Checkpoint | None:
    """Reads the newest checkpoint, if there is one. The dataclasses in it come back as dicts."""
    if not _numbers(folder):
        return None
    path = folder.resolve() / str(max(_numbers(folder)))
    try:
        with _checkpointer() as checkpointer:
            arrays = checkpointer.restore(path)
        stored = json.loads(
            arrays["outline"].tobytes(),
            object_hook=lambda value: (
                arrays[value[_ARRAY]] if _ARRAY in value else dict(value[_PAIRS])
            ),
        )
        return from_plain(Checkpoint, upgrade_checkpoint(stored))
    except Exception as error:  # Orbax raises bare Exceptions for unreadable arrays.
        raise InputError(
            f"the checkpoint {path} is damaged ({_first_line(error)}). Restore it from a copy, or "
            "delete it to train from the start"
        ) from error


def _numbers(folder: Path) -> list[int]:
    """The finished checkpoints. Orbax gives a folder its final name once it is complete."""
    return [int(path.name) for path in folder.glob("*") if path.name.isdigit()]


def _checkpointer() -> ocp.Checkpointer:
    """A checkpointer that involves no other process: each one holds all of the arrays."""
    index = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=index, active_processes={index})
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _first_line(error: Exception) -> str:
    text = str(error)
    return "no space left on device" if "No space left" in text else text.partition("\n")[0][:200]
