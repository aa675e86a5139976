"""Opens a run folder to start a run, to resume one, or to rebuild a finished one's files."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from agls_jax.config import user_code
from agls_jax.errors import Damaged, InputError
from agls_jax.files.records import from_plain
from agls_jax.files.writing import clear_temporaries
from agls_jax.progress import Message, Progress
from agls_jax.runs import checkpoint_files, lock, repair
from agls_jax.runs.checkpoint_files import Checkpoint, DamagedCheckpoint
from agls_jax.runs.folder import RunFolder
from agls_jax.runs.record import RunRecord
from agls_jax.runs.repair import Reproduces
from agls_jax.runtime import hosts


class Start(NamedTuple):
    """A run's record, and any checkpoint to resume from or to rebuild its damaged files from."""

    record: RunRecord
    checkpoint: Checkpoint | None = None


def begun(folder: RunFolder) -> RunRecord | None:
    """The record of any run in the folder: that of `config.json`, or else its checkpoint's copy."""
    try:
        if folder.config.exists():
            return folder.read_record()
    except Damaged as error:
        if copy := _copy_of_record(folder):
            return copy
        raise Damaged(
            f"{str(error).rpartition(': ')[0]}. No checkpoint has a copy of it: mend it or "
            "restore it from a copy, or choose another --workdir"
        ) from error
    return _copy_of_record(folder)


@contextlib.contextmanager
def taken_up(
    folder: RunFolder, record: RunRecord, reproduces: Reproduces, progress: Progress
) -> Iterator[Start]:
    """Locks `folder`, and yields `record` with what any earlier start of this run added to it.

    If the checkpoint proves damaged, now or in the block, a finished run stays as it was.
    """
    with _advising_on_writes(folder), lock.locked(folder):
        # Read again under the lock, since another run may have written it after the caller did.
        old, starts = begun(folder), list[Start]()

        def settle() -> tuple[dict[str, Any], int]:
            starts.append(start := _settle(folder, old, record, reproduces, progress))
            taken = checkpoint_files.newest(folder.checkpoints) if start.checkpoint else 0
            return vars(start.record), taken

        try:
            settled = hosts.from_writer(settle)
            yield starts.pop() if starts else _as_settled(folder, record, *settled)
        except DamagedCheckpoint as error:
            if old and old.finished and hosts.is_writer():
                folder.write_record(old)
            raise Damaged(f"{error}. {repair.without_checkpoint(folder, old)}") from error


@contextlib.contextmanager
def _advising_on_writes(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if Path(str(error.filename)).resolve().is_relative_to(folder.path.resolve()):
            error.add_note("Nothing is lost: mend that, or move the run folder, and run again")
        raise


def _copy_of_record(folder: RunFolder) -> RunRecord | None:
    with contextlib.suppress(Damaged):
        return (checkpoint_files.load(folder.checkpoints) or Checkpoint()).record
    return None


def _as_settled(folder: RunFolder, own: RunRecord, stored: dict[str, Any], saved: int) -> Start:
    """The `Start` of any other process, from the writer's record and checkpoint number `saved`."""
    record = from_plain(RunRecord, stored)
    if found := record.differences(own):
        raise InputError(f"this process was given another run than process 0: {'; '.join(found)}")
    if not saved:
        return Start(record)
    if checkpoint_files.newest(folder.checkpoints) != saved:
        raise InputError(
            f"this process does not see the checkpoint of process 0 in {folder.checkpoints}: "
            "the workdir must be on a file system that they share"
        )
    return Start(record, checkpoint_files.load(folder.checkpoints))


def _settle(
    folder: RunFolder,
    old: RunRecord | None,
    new: RunRecord,
    reproduces: Reproduces,
    progress: Progress,
) -> Start:
    if old is None:
        if found := folder.existing():
            raise InputError(
                f"{folder.path} is not a run folder: it has no config.json, and a run would "
                f"overwrite its {found[0].name}. Choose another --workdir, or restore that file"
            )
        clear_temporaries(folder.path)
        folder.write_record(new)
        return Start(new)
    record = _carry_on(folder, old, new)
    for each in (folder.path, folder.model, folder.predictions, folder.plots):
        clear_temporaries(each)
    checkpoint_files.clear_unfinished(folder.checkpoints)
    if not old.finished:
        checkpoint = checkpoint_files.load(folder.checkpoints, on_fallback=progress)
    else:
        diagnosis = repair.diagnose(folder, old, reproduces, progress)
        if diagnosis.damage and not record.finished:
            raise diagnosis.damage
        checkpoint = diagnosis.checkpoint
        if record.finished and not repair.must_rebuild(folder, diagnosis, progress):
            checkpoint = None
        elif diagnosis.essential or not record.finished:
            record = dataclasses.replace(record, finished=False, checksums={})
    _check_owner(folder, checkpoint, record)
    if folder.intact_record() is None:
        progress(Message(f"Restoring {folder.config} from the checkpoint.", "warning"))
    folder.write_record(record)
    if checkpoint:
        repair.set_aside(folder, old, progress)
    return Start(record, checkpoint)


def _carry_on(folder: RunFolder, old: RunRecord, new: RunRecord) -> RunRecord:
    rounds = [each.config["agls"]["rounds"] for each in (old, new)]
    adds_rounds = new.config["task"] == "agls" and rounds[1] > rounds[0]
    has_checkpoint = bool(checkpoint_files.saved(folder.checkpoints))
    if not old.finished and not has_checkpoint:  # Nothing is lost, so a typo may be mended.
        code = {key: new.fingerprint[key] for key in user_code.KEYS if key in new.fingerprint}
        old = dataclasses.replace(old, fingerprint=old.fingerprint | code)
    if found := old.differences(new, ignore=("agls.rounds",) if adds_rounds else ()):
        raise InputError(
            f"{folder.path} holds another run: {'; '.join(found)}. Choose another --workdir, or "
            "go back to that run's settings, data and code to resume it"
        )
    if old.finished and adds_rounds and not has_checkpoint:
        raise InputError(
            f"{folder.checkpoints} has no checkpoint to add rounds to. In another --workdir, "
            "agls.start_from can start from this run's model"
        )
    finished = old.finished and not adds_rounds
    return dataclasses.replace(
        old, config=new.config, versions=new.versions, flags=new.flags, finished=finished
    )


def _check_owner(folder: RunFolder, checkpoint: Checkpoint | None, record: RunRecord) -> None:
    theirs = checkpoint and checkpoint.record
    if theirs and (found := theirs.differences(record, ignore=("agls.rounds",))):
        raise DamagedCheckpoint(f"{folder.checkpoints} is of another run: {found[0]}")
