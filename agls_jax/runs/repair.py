"""Finds the files of a finished run that are missing or damaged, and what can be done for them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from agls_jax.errors import Damaged, InputError
from agls_jax.files import checksums
from agls_jax.files.naming import unused
from agls_jax.networks.network import Variables
from agls_jax.progress import Message, Progress
from agls_jax.runs import checkpoint_files, model_files
from agls_jax.runs.checkpoint_files import Checkpoint, DamagedCheckpoint
from agls_jax.runs.folder import PREDICTIONS, RunFolder
from agls_jax.runs.record import RunRecord

# Whether a stored model's weights give the predictions that its run saved; None if none can tell.
Reproduces = Callable[[Variables], bool | None]


class Diagnosis(NamedTuple):
    """The state of a finished run's files.

    Attributes:
      faults: the results that are missing or damaged. `needs_page` covers the page and its plots.
      essential: whether the model or the summary is among them.
      checkpoint: the newest intact one, if any.
      damage: the error, if every checkpoint is damaged.
    """

    faults: list[Path]
    essential: bool
    checkpoint: Checkpoint | None
    damage: DamagedCheckpoint | None


def diagnose(
    folder: RunFolder, record: RunRecord, reproduces: Reproduces, progress: Progress
) -> Diagnosis:
    faults = _faults(folder, record) if record.checksums else _unreadable(folder)
    try:
        checkpoint, damage = checkpoint_files.load(folder.checkpoints, on_fallback=progress), None
        if checkpoint and not record.checksums and _weights_differ(folder, checkpoint, reproduces):
            faults = list(dict.fromkeys([*faults, folder.model]))
        elif checkpoint and record.checksums and faults and not _any_essential(folder, faults):
            _weights_differ(folder, checkpoint, lambda weights: True)  # Raises if it is stale.
    except DamagedCheckpoint as error:
        checkpoint, damage = None, error
    return Diagnosis(faults, _any_essential(folder, faults), checkpoint, damage)


def must_rebuild(folder: RunFolder, found: Diagnosis, progress: Progress) -> bool:
    """Whether the task must run again. Warns of each fault, and raises if one is beyond repair."""
    if found.damage and not found.essential:
        text = f"The results cannot be rebuilt, nor rounds be added: {found.damage}."
        progress(Message(text, "warning"))
    if not found.faults:
        return False
    names = ", ".join(str(path.relative_to(folder.path)) for path in found.faults)
    named = f"in {folder.path}, {names} {'are' if found.faults[1:] else 'is'} missing or damaged"
    if found.checkpoint:
        outcome = "Rebuilding from the checkpoint"
    elif not found.essential:
        outcome = "There is no checkpoint to rebuild from"
    elif found.damage:
        raise DamagedCheckpoint(f"{named}, and {found.damage}")
    elif folder.summary.exists() or folder.model.exists():
        raise InputError(
            f"{named}, and there is no checkpoint to rebuild from: restore from a copy, or train "
            "again in another --workdir"
        )
    else:
        outcome = "Training from the start, for lack of a checkpoint"
    progress(Message(f"{outcome}: {named}.", "warning"))
    return bool(found.checkpoint) or found.essential


def needs_page(folder: RunFolder, record: RunRecord) -> bool:
    """Whether the page or a plot is missing or damaged, while the results are intact."""
    if folder.report.exists() and not folder.altered(record, folder.is_page):
        return False
    return not (_altered_results(folder, record) if record.checksums else _unreadable(folder))


def set_aside(folder: RunFolder, record: RunRecord, progress: Progress) -> None:
    """Before a rebuild, renames an altered summary or table, which a person may have edited."""
    for path in folder.altered(record):
        if path in (folder.summary, folder.table) and path.exists():
            kept = path.rename(unused(path.with_stem(f"{path.stem}.altered")))
            progress(Message(f"The altered {path.name} is kept as {kept}."))
        elif path.parent == folder.predictions:
            path.unlink(missing_ok=True)


def without_checkpoint(folder: RunFolder, record: RunRecord | None) -> str:
    """The remedy for a damaged checkpoint, as sentences for the user."""
    remedy = f"Restore it from a copy, or delete {folder.checkpoints} to train from the start"
    if record and record.finished:
        remedy = "Restore the checkpoint from a copy, or train again in another --workdir"
    if _fails(partial(model_files.load, folder.path)):
        return remedy
    return f"{remedy}. The model is untouched: agls.start_from can start a new run from it"


def _any_essential(folder: RunFolder, faults: list[Path]) -> bool:
    return any(path == folder.summary or path.is_relative_to(folder.model) for path in faults)


def _weights_differ(folder: RunFolder, checkpoint: Checkpoint, reproduces: Reproduces) -> bool:
    """Whether the model's weights are damaged. Raises if the checkpoint's are, or may be."""
    if (weights := model_files.load_weights(folder.model)) is None:
        return False
    arrays = (each for each in jax.tree.leaves(checkpoint.results) if isinstance(each, np.ndarray))
    saved = {checksums.of_bytes(array.tobytes()) for array in arrays}
    stored = (checksums.of_bytes(np.asarray(each).tobytes()) for each in jax.tree.leaves(weights))
    if saved.issuperset(stored):
        return False
    if (sound := reproduces(weights)) is None:
        raise InputError(
            f"the weights in {folder.model} are not those in {folder.checkpoints}, so one of them "
            "is damaged; nothing was changed. Try the model on some labelled images, move the "
            "damaged folder away, and run again"
        )
    if sound:
        raise DamagedCheckpoint(
            f"the checkpoint in {folder.checkpoints} is damaged (its weights are not the model's)"
        )
    return True


def _altered_results(folder: RunFolder, record: RunRecord) -> list[Path]:
    return folder.altered(record, lambda path: not folder.is_page(path))


def _faults(folder: RunFolder, record: RunRecord) -> list[Path]:
    faults = _altered_results(folder, record)
    if not faults and folder.model.exists() and _fails(partial(model_files.load, folder.path)):
        faults.append(folder.model)
    return faults


def _unreadable(folder: RunFolder) -> list[Path]:
    """For a run without checksums: the files that are missing or do not open."""
    if not folder.summary.exists() or _fails(folder.read_summary):
        return [folder.summary]
    summary = folder.read_summary()
    readers: dict[Path, Callable[[], object]] = {folder.history: folder.read_history}
    if "table" in summary:
        readers[folder.table] = folder.table.exists
    else:
        readers[folder.model] = partial(model_files.load, folder.path)
        sets = {"test", "unlabeled"} & set(summary["data"])
        sets |= {"test_baseline"} if "test" in sets and "selected" in summary else set()
        for name in PREDICTIONS:
            if (path := folder.predictions / f"{name}.npz").exists() or name in sets:
                readers[path] = partial(folder.read_predictions, name)
    return [path for path, read in readers.items() if not path.exists() or _fails(read)]


def _fails(read: Callable[[], object]) -> bool:
    try:
        read()
    except Damaged:
        return True
    return False
