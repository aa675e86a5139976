"""Turns tensors, and the lists, tuples and dicts that hold them, into named NumPy arrays."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files import memory
from agls_jax.predictions.raw import check_size


def named_arrays(path: Path, content: Any) -> dict[str, np.ndarray]:
    """Returns the arrays by name. One without a name is arr_0 and so on, as in an .npz."""
    try:
        arrays = dict(_flatten(path, "", content))
    except InputError:
        raise
    except (ValueError, TypeError, RuntimeError, KeyError) as error:
        memory.reraise(error)
        raise InputError(
            f"{path} holds parts of unequal shape: join them with np.concatenate or torch.cat"
        ) from None
    return {name: array for name, array in arrays.items() if array.dtype.kind in "biufU"}


def _flatten(path: Path, name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the arrays in nested dicts, tuples and lists of batches."""
    prefix = f"{name}." if name else ""
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        value = {key: [part[key] for part in value] for key in value[0]}
    elif isinstance(value, list) and value and _is_record(value[0]):
        value = tuple(map(list, zip(*value, strict=True)))
    if _is_record(value):
        value = {f"arr_{i}": part for i, part in enumerate(value)}
    if isinstance(value, Mapping):
        for key, part in value.items():
            batches = list(part) if isinstance(part, tuple) else part
            yield from _flatten(path, f"{prefix}{key}", batches)
    else:
        yield name or "arr_0", _to_array(path, value)


def _is_record(value: Any) -> bool:
    """Whether this is like (logits, labels), rather than a list of batches or of members."""
    if not isinstance(value, list | tuple) or not value or not _is_nested(value[0]):
        return False
    arrays = (part for part in value if hasattr(part, "ndim"))
    forms = {(part.ndim, "float" in str(part.dtype)) for part in arrays}
    return isinstance(value, tuple) or len(forms) > 1


def _is_nested(value: Any) -> bool:
    return hasattr(value, "__len__") and not np.isscalar(value)


def _to_array(path: Path, value: Any) -> np.ndarray:
    if hasattr(value, "detach"):
        check_size(path, value.numel())
        narrow = value.is_floating_point() and value.element_size() < 4
        return (value.float() if narrow else value).detach().cpu().numpy()
    if isinstance(value, list | tuple) and value:
        return _from_list(path, value)
    array = np.asarray(value)
    if np.ma.is_masked(value):
        array = np.where(value.mask, np.array(None), array)
    if array.dtype.kind in "OT" and array.ndim and array.size:
        return _from_list(path, array.tolist())
    if array.dtype.kind == "V" and not array.dtype.names:  # JAX's bfloat16 and its kin.
        return array.astype(np.float32)
    if array.dtype.kind == "S":
        return np.char.decode(array, "utf-8", "replace")
    return array.astype(str) if array.dtype.kind == "M" else array


def _from_list(path: Path, items: Any) -> np.ndarray:
    if _is_nested(items[0]):
        parts = [_to_array(path, part) for part in items]
        shapes = {part.shape for part in parts}
        if len(shapes) > 1 and isinstance(items[0], list) and parts[0].dtype.kind == "f":
            raise ValueError  # Rows of scores, unlike batches, are all of one length.
        return np.stack(parts) if len(shapes) == 1 else np.concatenate(parts)
    array = np.asarray(items)
    if array.dtype.kind in "biuf":
        return array
    return np.array(["" if has_no_value(item) else str(item) for item in items])


def dates_as_text(dates: np.ndarray) -> np.ndarray:
    """Returns each date in as few digits as it needs, or '' if it is missing."""
    return np.where(np.isnat(dates), "", np.datetime_as_string(dates, unit="auto"))


def has_no_value(item: Any) -> bool:
    """Whether this is how Python, NumPy or pandas marks a missing value. Text never is."""
    return item is None or (not isinstance(item, str) and str(item) in ("nan", "<NA>", "NaT"))
