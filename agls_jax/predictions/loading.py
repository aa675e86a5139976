"""The steps that concern one file: load it, give it labels, order its axes, decide its kind."""

import dataclasses
import zipfile
from pathlib import Path

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files.data_table import DataTable
from agls_jax.files.label_lists import PURPOSE
from agls_jax.files.numpy_files import open_npy, open_npz
from agls_jax.files.table_layout import name_key
from agls_jax.files.tables import read_table
from agls_jax.predictions import (
    class_indices,
    from_arrays,
    from_table,
    score_checks,
    shapes,
    suggested_lists,
)
from agls_jax.predictions.in_memory import InMemory, open_memory, pandas_index
from agls_jax.predictions.known_names import HeaderNames
from agls_jax.predictions.raw import RawFile, RawLabels, RawPredictions, Wanted
from agls_jax.predictions.suggested_lists import CheckList
from agls_jax.predictions.torch_files import HOW_TO_SAVE, open_pt

Source = str | Path | InMemory

_OTHER_FORMATS = {
    ".feather .arrow": "an Arrow file",
    ".h5 .hdf5 .mat": "HDF5 or MATLAB data",
    ".rds .rdata": "R data",
    ".safetensors": "a safetensors file",
    ".pkl .pickle .p .joblib": "a pickle, which can run code when it is opened",
}


def load(source: Source, wanted: Wanted, stated: str | None) -> RawPredictions:
    """Loads a file of predictions, gives it its labels, and decides its axes and its kind."""
    content = _open(source, wanted, is_labels=False)
    if table := _as_table(source, content):
        suggested_lists.refuse_as_predictions(table)
    if isinstance(content, DataTable):
        file = from_table.predictions(content, wanted)
        file.index = pandas_index(source)
    else:
        file = from_arrays.predictions(Path(str(source)), content, wanted)
    _prepare(file, wanted.given, stated)
    return file


def load_labels(source: Source, wanted: Wanted) -> RawLabels:
    """Loads a file of labels."""
    content = _open(source, wanted, is_labels=True)
    table = _as_table(source, content)
    if table and (checks := suggested_lists.read(table, wanted.labels)):
        return checks
    if isinstance(content, DataTable):
        return dataclasses.replace(from_table.labels(content, wanted), index=pandas_index(source))
    return from_arrays.labels(Path(str(source)), content, wanted)


def _as_table(source: Source, content: DataTable | from_arrays.Arrays) -> DataTable | None:
    """Arrays count too if they may be the columns of a list that `agls suggest` wrote."""
    if isinstance(content, DataTable):
        return content
    purpose = content.get(PURPOSE)
    if purpose is None or purpose.dtype.kind != "U" or len(purpose.shape) != 1:
        return None
    from agls_jax.files import arrow_tables  # Slow to import.

    columns = (
        (name, array if isinstance(array, np.ndarray) else array.load())
        for name, array in content.items()
        if array.shape == purpose.shape and array.dtype.kind in "biufU"
    )
    return arrow_tables.from_columns(Path(str(source)), columns)


def _open(source: Source, wanted: Wanted, is_labels: bool) -> DataTable | from_arrays.Arrays:
    """Every format becomes a table or named arrays. The first bytes decide, before the suffix."""
    if isinstance(source, InMemory):
        return open_memory(source, is_labels)
    if (path := Path(source)).is_dir():
        raise InputError(
            f"{path} is a folder: name a file, such as a run's predictions/test.npz or "
            "predictions/cross_validated.npz"
        )
    keys = (wanted.scores, wanted.labels, *wanted.by)
    names = HeaderNames({name_key(key) for key in keys if key})
    if not path.is_file():  # It is missing, or a pipe, which can be read only once.
        return read_table(path, names)
    with path.open("rb") as file:
        start, suffix = file.read(6), path.suffix.lower()
    if start == b"\x93NUMPY":
        return {"arr_0": open_npy(path)}
    if start.startswith(b"PK\x03\x04"):
        if arrays := open_npz(path):
            return arrays
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("/data.pkl") for name in archive.namelist()):
                return open_pt(path)
        raise InputError(f"{path} is a workbook or an archive of no arrays: save the table as CSV")
    if start.startswith(b"\x80") and suffix in (".pt", ".pth"):
        return open_pt(path)
    if start.startswith(b"\x80") and suffix != ".safetensors":
        suffix = ".pkl"
    for suffixes, what in _OTHER_FORMATS.items():
        if suffix in suffixes.split():
            raise InputError(f"{path} is {what}: save it as CSV, or with {HOW_TO_SAVE}")
    if suffix in (".npy", ".npz", ".pt", ".pth"):
        raise InputError(f"{path} is {f'not a {suffix} file' if start else 'empty'}: save it again")
    return read_table(path, names)


def _prepare(file: RawPredictions, given: RawLabels | None, stated: str | None) -> None:
    if isinstance(given, CheckList):
        file.note(f"the labels are the weighted sample {given.path.name}")
        file.labels = None
    elif given:
        own = f", not from its {file.labels.title}" if file.labels else ""
        file.note(f"the labels come from {given.path.name}{own}")
        file.labels = given
    elif file.labels:
        file.note(f"the labels are {file.labels.title}")
    rows = file.rows if file.ids is None else len(file.ids)
    if labels := file.labels:
        if len(file.shape) == 3 and labels.values.shape == file.shape[:2] and file.shape[1] > 1:
            batches = labels.values
            labels.values = batches[0] if (batches == batches[0]).all() else batches.reshape(-1)
        class_indices.flatten(labels)
        _drop_header(file, labels)
        rows = len(labels.values) if file.ids is None else rows
    shapes.arrange(file, rows, stated)
    score_checks.decide_kind(file, stated)
    _check_lengths(file, file.shape[1])
    if file.foreign is not None and file.foreign.shape != file.shape[1:2]:
        file.foreign = None
    if labels:
        _check_lengths(labels, len(labels.values))


def _check_lengths(source: RawFile, examples: int) -> None:
    if source.ids is not None and len(source.ids) != examples:
        raise InputError(f"{source.path} has {len(source.ids):,} ids for {examples:,} examples")
    for name, values in source.slices.items():
        if values.shape != (examples,):
            raise InputError(
                f"{source.path} has '{name}' of shape {values.shape} for {examples:,} examples: "
                "--by needs one value an example"
            )


def _drop_header(file: RawPredictions, labels: RawLabels) -> None:
    """Drops a lone column's header that only the other file's length gives away."""
    count = len(labels.values)
    if count in file.shape:
        return
    if labels.may_have_header and count - 1 in file.shape and labels.lines:
        labels.values, labels.lines = labels.values[1:], labels.lines[1:]
        file.note(f"read the first line of {labels.path.name} as its header")
    elif file.may_have_header and file.shape == (count + 1,) and file.lines:
        assert file.scores is not None
        file.scores, file.lines = file.scores[1:], file.lines[1:]
        file.note("read the first line as the header")
