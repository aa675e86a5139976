"""Opens .npy, .npz and .pt files as named arrays, without running any code that they hold."""

import contextlib
import dataclasses
import functools
import math
import pickle
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from agls_jax.errors import InputError
from agls_jax.predictions import saved

_CONVERT = "np.savez('predictions.npz', logits=logits, labels=labels)"
_OTHER_FORMATS = {
    ".json .jsonl .ndjson": "JSON",
    ".parquet .feather .arrow": "an Arrow table",
    ".h5 .hdf5 .mat": "HDF5 or MATLAB data",
    ".rds .rdata": "R data",
    ".safetensors": "a safetensors file",
    ".pkl .pickle .p .joblib": "a pickle, which can run code when it is opened",
}
_DAMAGE = (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


@dataclasses.dataclass(frozen=True)
class Entry:
    """An array that is loaded only when it is wanted."""

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]


def open_archive(path: Path) -> dict[str, Entry] | None:
    """Returns a binary file's arrays by name, or None for text. The content decides, not the name.

    An array without a name is called arr_0, arr_1 and so on, as `np.savez` does.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file, such as a run's predictions/test.npz")
    if not path.exists():
        raise InputError(f"there is no file {path}")
    if not path.is_file():  # A pipe can be read only once.
        return None
    with path.open("rb") as file:
        start = file.read(6)
    suffix = path.suffix.lower()
    with _readable(path):
        if start == b"\x93NUMPY":
            return {"arr_0": _npy(path, functools.partial(path.open, "rb"))}
        if start.startswith(b"PK\x03\x04"):
            return _zip(path)
    if start.startswith(b"\x80") and suffix in (".pt", ".pth"):
        return _torch(path)
    if start.startswith(b"\x80") and suffix != ".safetensors":
        suffix = ".pkl"
    for suffixes, what in _OTHER_FORMATS.items():
        if suffix in suffixes.split():
            raise InputError(f"{path} is {what}: save it as CSV, or with {_CONVERT}")
    if suffix in (".npy", ".npz", ".pt", ".pth"):
        raise InputError(f"{path} is {f'not a {suffix} file' if start else 'empty'}: save it again")
    return None


@contextlib.contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, PermissionError):
        raise
    except (OSError, *_DAMAGE) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is cut off or damaged ({cause}): save or copy it again") from None


def _zip(path: Path) -> dict[str, Entry]:
    @contextlib.contextmanager
    def member(name: str) -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(path) as archive, archive.open(name) as file:
            yield file

    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if any(name.endswith("/data.pkl") for name in names):
        return _torch(path)
    arrays = [name for name in names if name.endswith(".npy")]
    if not arrays:
        raise InputError(f"{path} is a workbook or an archive of no arrays: save the table as CSV")
    return {name[:-4]: _npy(path, functools.partial(member, name)) for name in arrays}


def _npy(path: Path, opened: Callable[[], Any]) -> Entry:
    with opened() as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = header(file)

    def load() -> np.ndarray:
        if dtype.hasobject:
            raise InputError(
                f"{path} holds Python objects (a dict, rows of unequal length or pandas text), "
                f"which only a pickle can load: save arrays of numbers or of str, with {_CONVERT}"
            )
        if dtype.kind not in "biufUS":
            raise InputError(f"{path} holds values of type {dtype}: save them as float32")
        saved.check_size(path, math.prod(shape) * max(1, dtype.itemsize // 8))
        with _readable(path), opened() as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
        return np.char.decode(array, "utf-8", "replace") if dtype.kind == "S" else array

    return Entry(shape, dtype, load)


def _torch(path: Path) -> dict[str, Entry]:
    saved.check_size(path, path.stat().st_size // 8)
    try:
        import torch
    except ImportError:
        raise InputError(
            f"{path} needs PyTorch: install torch, or convert the file where it was made, "
            f"with {_CONVERT}"
        ) from None
    kinds = "bool int8 int16 int32 int64 uint8 uint16 float16 float32 float64 str".split()  # noqa: SIM905
    numpy_parts = [np.ndarray, np.dtype, np.empty(0).__reduce__()[0], np.int64().__reduce__()[0]]
    allowed: list[Any] = [*numpy_parts, *(type(np.dtype(kind)) for kind in kinds)]
    try:
        with torch.serialization.safe_globals(allowed), warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} holds Python objects other than tensors, which can run code when loaded: "
            f"save only the scores and labels, with torch.save or {_CONVERT}"
        ) from None
    except Exception as error:  # A damaged file fails anywhere inside PyTorch.
        raise InputError(f"{path} is cut off or damaged: save or copy it again") from error
    try:
        arrays = dict(_flatten(path, "", content))
    except InputError:
        raise
    except (ValueError, TypeError, RuntimeError, KeyError):
        raise InputError(f"{path} holds parts of unequal shape: join them with torch.cat") from None
    return {
        name: Entry(array.shape, array.dtype, functools.partial(np.asarray, array))
        for name, array in arrays.items()
        if array.dtype.kind in "biufU"
    }


def _flatten(path: Path, name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the arrays in nested dicts, tuples and lists of batches."""
    prefix = f"{name}." if name else ""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = {key: [part[key] for part in value] for key in value[0]}
    elif isinstance(value, list) and value and _is_record(value[0]):
        value = tuple(map(list, zip(*value, strict=True)))
    if _is_record(value):
        value = {f"arr_{i}": part for i, part in enumerate(value)}
    if isinstance(value, dict):
        for key, part in value.items():
            batches = list(part) if isinstance(part, tuple) else part
            yield from _flatten(path, f"{prefix}{key}", batches)
    else:
        yield name or "arr_0", _to_array(path, value)


def _is_record(value: Any) -> bool:
    """Whether this is like (logits, labels), rather than a list of batches or of members."""
    if not isinstance(value, list | tuple) or not value:
        return False
    if isinstance(value, tuple):
        return not np.isscalar(value[0])
    return len({(part.ndim, part.dtype) for part in value if hasattr(part, "ndim")}) > 1


def _to_array(path: Path, value: Any) -> np.ndarray:
    if hasattr(value, "detach"):
        saved.check_size(path, value.numel())
        narrow = value.is_floating_point() and value.element_size() < 4
        return (value.float() if narrow else value).detach().numpy()
    if isinstance(value, list | tuple) and value and not np.isscalar(value[0]):
        parts = [_to_array(path, part) for part in value]
        if len({part.shape for part in parts}) == 1:
            return np.stack(parts)
        return np.concatenate(parts)
    return np.asarray(value)
