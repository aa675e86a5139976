"""Claims a run folder for one run: a new one, or the one that is found there."""

import contextlib
import dataclasses
from collections.abc import Iterator

import filelock

from agls_jax.config import user_code
from agls_jax.errors import InputError
from agls_jax.runs.folder import RunFolder
from agls_jax.runs.record import RunRecord
from agls_jax.runtime import hosts


@contextlib.contextmanager
def claimed(folder: RunFolder, record: RunRecord) -> Iterator[RunRecord]:
    """Locks `folder`, and yields `record` with what any earlier start of this run added to it."""
    with contextlib.ExitStack() as held:
        hosts.on_writer(lambda: _claim(folder, record, held))
        yield folder.read_record()


def _claim(folder: RunFolder, record: RunRecord, held: contextlib.ExitStack) -> None:
    if folder.path.is_file():
        raise InputError(f"the workdir {folder.path} is a file: choose a folder")
    folder.path.mkdir(parents=True, exist_ok=True)
    try:  # The operating system releases this lock when its process dies.
        held.enter_context(filelock.FileLock(folder.path / ".lock", timeout=0))
    except filelock.Timeout:
        raise InputError(
            f"another run is using {folder.path}: wait for it, or choose another --workdir"
        ) from None
    if folder.config.exists():
        record = _carry_on(folder, folder.read_record(), record)
    elif found := folder.existing():
        raise InputError(
            f"{folder.path} is not a run folder, and a run would overwrite its {found[0].name}: "
            "choose another --workdir"
        )
    folder.write_record(record)


def _carry_on(folder: RunFolder, old: RunRecord, new: RunRecord) -> RunRecord:
    rounds = [each.config["agls"]["rounds"] for each in (old, new)]
    adds_rounds = new.config["task"] == "agls" and rounds[1] > rounds[0]
    has_checkpoint = any(folder.checkpoints.glob("*"))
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
            f"{folder.path} has no checkpoint to add rounds to. In another --workdir, "
            "agls.start_from can start from its model"
        )
    finished = old.finished and not adds_rounds
    return dataclasses.replace(
        old, config=new.config, versions=new.versions, flags=new.flags, finished=finished
    )
