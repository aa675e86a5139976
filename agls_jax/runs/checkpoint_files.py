"""Checkpoints on disk: numbered folders, each with one .npz of its arrays and a JSON outline.

A zip archive has a CRC-32 for each member, and one file is renamed safely where a folder is not,
as on a mounted bucket. Older checkpoints are Orbax's, and have no checksums.
"""

import dataclasses
import errno
import json
import re
import shutil
import zipfile
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from agls_jax.errors import Damaged, InputError
from agls_jax.files import memory
from agls_jax.files.records import from_plain
from agls_jax.files.writing import atomic
from agls_jax.progress import Message, Progress
from agls_jax.runs.folder import CHECKPOINT_FILE
from agls_jax.runs.migrations import upgrade_checkpoint
from agls_jax.runs.record import RunRecord

_ARRAY = "__array__"
_PAIRS = "__pairs__"  # A dict, which may have integer keys that JSON would turn into text.
_DAMAGE_ERRNOS = (None, errno.EINVAL, errno.ENOENT)  # Any other error may be temporary.
_ADD_ON_DTYPE = 2  # `dtype.isbuiltin` of types such as bfloat16, which an .npy cannot name.


class DamagedCheckpoint(Damaged):
    """A checkpoint cannot be used. `resuming` adds the remedy, which depends on the run."""


@dataclasses.dataclass
class Checkpoint:
    """A task's results by name, any stack in training, and all else that restores a run folder.

    Attributes:
      history: the lines of `history.jsonl`. Older checkpoints have only their `history_rows`.
      record: the contents of `config.json` at the time. Older checkpoints have none.
      verified: whether its results have had checksums ever since they were computed.
    """

    results: dict[str, Any] = dataclasses.field(default_factory=dict)
    stack: Any = None
    history_rows: int = 0
    warnings: list[str] = dataclasses.field(default_factory=list)
    history: list[str] | None = None
    record: RunRecord | None = None
    verified: bool = True


def save(folder: Path, checkpoint: Checkpoint) -> None:
    """Adds a checkpoint, once it has been read back whole. The one before it stays."""
    arrays = _encode(checkpoint)
    prune(folder)
    target = folder / str(newest(folder) + 1) / CHECKPOINT_FILE
    try:
        with atomic(target) as temporary:
            np.savez(temporary, **arrays)
            _verify(temporary)
    except (OSError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or "it reads back damaged"
        raise InputError(
            f"could not save the checkpoint {target} ({cause.lower()}). Any earlier one is "
            "intact: make room on the disk, or move the run folder to another, and run again"
        ) from error


def load(folder: Path, on_fallback: Progress | None = None) -> Checkpoint | None:
    """Reads the newest intact checkpoint, if there are any. The results in it come back as dicts.

    If `on_fallback` is given, newer checkpoints that are damaged are reported to it, and removed.
    """
    faults: dict[Path, str] = {}
    for path in saved(folder):
        try:
            checkpoint = _read(path)
        except Exception as error:  # Damage raises all kinds.
            if memory.ran_out(error) or isinstance(error, ImportError):
                raise
            if isinstance(error, OSError) and error.errno not in _DAMAGE_ERRNOS:
                raise InputError(
                    f"could not read the checkpoint {path} ({error.strerror}): mend that and run "
                    "again, or move it away to go back to any earlier one"
                ) from error
            cause = str(error).partition("\n")[0][:200] or type(error).__name__
            file = path / CHECKPOINT_FILE if (path / CHECKPOINT_FILE).exists() else path
            faults[path] = f"the checkpoint {file} is damaged ({cause})"
            continue
        if on_fallback:
            for damaged, fault in faults.items():
                on_fallback(Message(f"Falling back to the checkpoint {path}: {fault}.", "warning"))
                shutil.rmtree(damaged)
        return checkpoint
    if faults:
        raise DamagedCheckpoint("; ".join(faults.values()))
    return None


def saved(folder: Path) -> list[Path]:
    """The checkpoints that were written to the end, newest first."""
    numbered = (path for path in folder.glob("*") if path.name.isdecimal())
    found = [path for path in numbered if any(path.glob("[!.]*"))]
    return sorted(found, key=lambda path: -int(path.name))


def newest(folder: Path) -> int:
    """The newest checkpoint's number, or 0 if there is none."""
    return max((int(path.name) for path in saved(folder)), default=0)


def prune(folder: Path) -> None:
    """Removes all but the newest checkpoint."""
    for path in saved(folder)[1:]:
        shutil.rmtree(path, ignore_errors=True)


def clear_unfinished(folder: Path) -> None:
    """Removes the checkpoints that a kill left half written."""
    kept = saved(folder)
    for path in folder.glob("*"):
        if path not in kept and re.fullmatch(r"\d+(\.orbax-checkpoint-tmp.*)?", path.name):
            shutil.rmtree(path, ignore_errors=True)


def _encode(checkpoint: Checkpoint) -> dict[str, Any]:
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
        if value.dtype.isbuiltin == _ADD_ON_DTYPE:
            arrays[name] = value.view(f"u{value.itemsize}")
            return {_ARRAY: name, "dtype": value.dtype.name}
        arrays[name] = value
        return {_ARRAY: name}

    outline = json.dumps(encode(checkpoint)).encode()
    return arrays | {"outline": np.frombuffer(outline, np.uint8)}


def _verify(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if archive.testzip():
            raise zipfile.BadZipFile("an array does not match its checksum")


def _read(path: Path) -> Checkpoint:
    if (file := path / CHECKPOINT_FILE).exists():
        _verify(file)
        with np.load(file) as archive:
            arrays = dict(archive)
    else:
        arrays = _read_orbax(path)

    def decode(value: dict[str, Any]) -> Any:
        if _ARRAY not in value:
            return dict(value[_PAIRS])
        array = arrays[value[_ARRAY]]
        return array.view(jnp.dtype(value["dtype"])) if "dtype" in value else array

    stored = json.loads(arrays["outline"].tobytes(), object_hook=decode)
    return from_plain(Checkpoint, upgrade_checkpoint(stored))


def _read_orbax(path: Path) -> dict[str, np.ndarray]:
    """Reads through TensorStore, since Orbax prints a traceback for each damaged array."""
    import tensorstore

    metadata = json.loads((path / "_METADATA").read_bytes())
    store = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{path.resolve()}/"}}
    spec = {
        "driver": "zarr3" if metadata["use_zarr3"] else "zarr",
        "fill_missing_data_reads": False,
    }
    names = (each["key_metadata"][0]["key"] for each in metadata["tree_metadata"].values())
    return {
        name: tensorstore.open(spec | {"kvstore": store | {"path": name}}).result().read().result()
        for name in names
    }
