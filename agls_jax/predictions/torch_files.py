"""Opens PyTorch's .pt files as named arrays, without running any code that they hold."""

import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from agls_jax.errors import InputError
from agls_jax.predictions.raw import check_size

HOW_TO_SAVE = "np.savez('predictions.npz', logits=logits, labels=labels)"


def open_pt(path: Path) -> dict[str, np.ndarray]:
    """Returns the tensors by name. One without a name is arr_0 and so on, as in an .npz."""
    check_size(path, path.stat().st_size // 8)
    try:
        import torch
    except ImportError:
        raise InputError(
            f"{path} needs PyTorch: install torch, or convert the file where it was made, "
            f"with {HOW_TO_SAVE}"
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
            f"save only the scores and labels, with torch.save or {HOW_TO_SAVE}"
        ) from None
    except Exception as error:  # A damaged file fails anywhere inside PyTorch.
        raise InputError(f"{path} is cut off or damaged: save or copy it again") from error
    try:
        arrays = dict(_flatten(path, "", content))
    except InputError:
        raise
    except (ValueError, TypeError, RuntimeError, KeyError):
        raise InputError(f"{path} holds parts of unequal shape: join them with torch.cat") from None
    return {name: array for name, array in arrays.items() if array.dtype.kind in "biufU"}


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
        check_size(path, value.numel())
        narrow = value.is_floating_point() and value.element_size() < 4
        return (value.float() if narrow else value).detach().numpy()
    if isinstance(value, list | tuple) and value and not np.isscalar(value[0]):
        parts = [_to_array(path, part) for part in value]
        if len({part.shape for part in parts}) == 1:
            return np.stack(parts)
        return np.concatenate(parts)
    return np.asarray(value)
