"""What `agls calibrate` reads and writes besides its inputs: saved fits, and their results."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agls_jax import posthoc
from agls_jax.auditing.sample import Sample
from agls_jax.errors import InputError
from agls_jax.files.writing import atomic, write_csv, write_json, write_npz
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.posthoc.fitted import Fitted

SUFFIXES = (".npz", ".npy", ".csv")

_COLUMN_PREFIXES = {"probs": "prob_", "sets": "in_set_"}
_LARGEST_FIT = 2**28


def save_fit(path: Path, fitted: Fitted, sample: Sample, source: Sample) -> None:
    """Saves a fit with its model's members and classes, so that it is applied to no other."""
    model = {"members": sample.outputs.members, "class_names": sample.class_names}
    scale = "final" if source.is_final else source.kind
    write_json(path, fitted.to_dict() | model | {"fitted_on": scale})


def load_fit(path: Path) -> tuple[Fitted, int | None, Sequence[str] | None, str]:
    """Returns the fit, and what it was made on: the members, the class names, and the scale."""
    try:
        with path.open("rb") as file:
            data: Any = json.loads(file.read(_LARGEST_FIT))
    except (ValueError, RecursionError):
        raise InputError(
            f"{path} is not a saved calibrator, or is cut off: give the .json file that "
            "'agls calibrate' wrote"
        ) from None
    try:
        fitted = posthoc.from_dict(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    names = data.get("class_names")
    if not isinstance(names, list | None):
        raise InputError(f"{path}: 'class_names' must be a list of names, or null")
    return (
        fitted,
        data.get("members"),
        list(map(str, names)) if names else None,
        str(data.get("fitted_on", "logits")),
    )


def _write_table(path: Path, sample: Sample, arrays: dict[str, np.ndarray]) -> None:
    def names(classes: np.ndarray) -> list[str]:
        return [sample.class_name(index) if index >= 0 else "" for index in classes.tolist()]

    columns: dict[str, Any] = {} if sample.ids is None else {"id": sample.ids.tolist()}
    if sample.has_labels:
        columns["true_label"] = names(sample.labels)
    for key, array in arrays.items():
        values = array.astype(int) if array.dtype == bool else array
        if key == "predicted":
            columns[key] = names(values)
        elif values.ndim == 1:
            columns[key] = values
        else:
            columns |= {
                _COLUMN_PREFIXES[key] + sample.class_name(k): v for k, v in enumerate(values.T)
            }
    write_csv(path, columns, zip(*columns.values(), strict=True))


def write_results(path: Path, sample: Sample, arrays: dict[str, np.ndarray]) -> None:
    """Writes arrays with a row an example. An .npy file gets the last of them, and no labels."""
    suffix = path.suffix.lower()
    if not sample.has_classes:  # Its labels and their names are stand-ins.
        unknown = np.full_like(sample.labels, UNLABELLED)
        sample = dataclasses.replace(sample, labels=unknown, class_names=None)
    if suffix == ".csv":
        _write_table(path, sample, arrays)
    elif suffix == ".npy":
        with atomic(path) as temporary, temporary.open("wb") as file:
            np.save(file, list(arrays.values())[-1])
    else:
        labels = sample.labels if sample.has_labels else None
        extras = {"labels": labels, "ids": sample.ids, "class_names": sample.class_names}
        write_npz(path, **arrays, **{key: v for key, v in extras.items() if v is not None})
