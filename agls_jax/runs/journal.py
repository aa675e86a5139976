"""An open run: its lock, its history, and the memory that checkpoints carry across restarts."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import filelock
import jax

from agls_jax.config import CheckpointConfig
from agls_jax.errors import InputError, Stopped
from agls_jax.progress import Message, Progress, Row
from agls_jax.runs import checkpoints, record
from agls_jax.runs.folder import RunFolder
from agls_jax.runtime import hosts, signals

T = TypeVar("T")

# Left to itself, a run saves once this many seconds, and this many times the last save, are past.
_LEAST_INTERVAL = 120
_INTERVAL_IN_SAVES = 100
# Processes confer once in this many steps, since conferring makes them wait for one another.
_STEPS_TO_CONFER = 4


class Journal:
    """Everything a task needs to be resumable.

    A task keeps its results so far in `memory`, and skips the work whose results it finds there.
    A checkpoint may be taken in any call of `poll`, so between two calls the task must bring
    `memory` and the history from one consistent state to another.

    Attributes:
      memory: dicts and lists of host arrays and JSON values.
      before_save: brings `memory` up to date with what is on the devices.
    """

    def __init__(
        self,
        folder: RunFolder,
        config: CheckpointConfig,
        progress: Progress,
        received: list[str],
        started: float,
    ):
        self.folder, self.progress = folder, progress
        self.memory: dict[str, Any] = {}
        self.before_save: Callable[[], None] = lambda: None
        self._config, self._received, self._started = config, received, started
        self._record = folder.read_config()
        self._rows = self._polls = 0
        self._saved_at, self._save_seconds = time.monotonic(), 0.0

    @property
    def finished(self) -> bool:
        return self._record["finished"] and self.folder.summary.exists()

    def resume(self) -> None:
        """Takes up the last checkpoint, if there is one, and cuts the history back to it."""
        if saved := checkpoints.restore(self.folder.checkpoints):
            self.memory, self._rows = saved["memory"], saved["history_rows"]
            self.progress(Message(f"resumed from the checkpoint in {self.folder.path}"))
        hosts.on_writer(lambda: self.folder.cut_history(self._rows))

    def note(self, **fields: Any) -> None:
        """Sets fields of `config.json`."""
        self._record |= fields
        hosts.on_writer(lambda: self.folder.write_config(self._record))

    def recorded(self, name: str, choice: T) -> T:
        """Returns the choice that this run first made under `name`, which may be this one."""
        if name not in self._record["placement"]:
            self.note(placement=self._record["placement"] | {name: choice})
        return self._record["placement"][name]

    def once(self, name: str, work: Callable[[], T]) -> T:
        """Does `work`, unless the memory already has its result."""
        if name not in self.memory:
            self.memory[name] = work()
        return self.memory[name]

    def forget(self, keep: str) -> None:
        """Empties the memory of all but `keep` and the warnings, and so of any stack."""
        for name in set(self.memory) - {keep, "warnings"}:
            del self.memory[name]
        self.before_save = lambda: None

    def log(self, row: dict[str, Any]) -> None:
        hosts.on_writer(lambda: self.folder.append_history(row))
        self.progress(Row(self._rows, row))
        self._rows += 1

    def warn(self, text: str) -> None:
        """Tells the user once, and keeps the warning for the summary."""
        if text not in self.memory.setdefault("warnings", []):
            self.memory["warnings"].append(text)
            self.progress(Message(text, "warning"))

    def poll(self, *, trained: bool = True, epoch_ended: bool = False) -> None:
        """Saves if that is due, and raises `Stopped` after saving if the run must end.

        The time limit counts only where `trained` is set, so that every start makes headway.
        """
        self._polls += 1
        if jax.process_count() > 1 and self._polls % _STEPS_TO_CONFER and not epoch_ended:
            return
        limit = self._config.time_limit_minutes * 60
        signalled, late, due = hosts.any_of(
            bool(self._received),
            trained and 0 < limit <= time.monotonic() - self._started,
            hosts.is_writer() and self._save_is_due(epoch_ended),
        )
        if signalled or late or due:
            self.save()
        if signalled or late:
            cause = next(iter(self._received), "a signal") if signalled else "the time limit"
            raise Stopped(f"stopped by {cause}, with a checkpoint saved: run again to carry on")

    def save(self) -> None:
        start = time.monotonic()
        self.before_save()
        nest = {"memory": self.memory, "history_rows": self._rows}
        hosts.on_writer(lambda: checkpoints.save(self.folder.checkpoints, nest))
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - start

    def _save_is_due(self, epoch_ended: bool) -> bool:
        interval = self._config.every_seconds
        if interval is None:
            interval = max(_LEAST_INTERVAL, _INTERVAL_IN_SAVES * self._save_seconds)
        return epoch_ended if interval == 0 else time.monotonic() - self._saved_at >= interval


@contextlib.contextmanager
def opened(
    folder: RunFolder,
    config: CheckpointConfig,
    description: dict[str, Any],
    progress: Progress,
    started: float,
) -> Iterator[Journal]:
    """Locks `folder` for the run that `description` records, which is new or the one found there.

    The time limit counts from `started`, a reading of `time.monotonic`.
    """
    with signals.deferred() as received, contextlib.ExitStack() as held:
        hosts.on_writer(lambda: _claim(folder, description, held))
        yield Journal(folder, config, progress, received, started)


def _claim(folder: RunFolder, description: dict[str, Any], held: contextlib.ExitStack) -> None:
    if folder.path.is_file():
        raise InputError(f"the workdir {folder.path} is a file: choose a folder")
    folder.path.mkdir(parents=True, exist_ok=True)
    try:  # The operating system releases this lock when its process dies.
        held.enter_context(filelock.FileLock(folder.path / ".lock", timeout=0))
    except filelock.Timeout:
        raise InputError(
            f"another run is using {folder.path}: wait for it, or choose another --workdir"
        ) from None
    state: dict[str, Any] = {"finished": False, "devices": 0, "placement": {}}
    if folder.config.exists():
        state = folder.read_config()
        record.check_resumable(state, description, folder.path)
        if state["finished"] and record.adds_rounds(state, description):
            if not any(folder.checkpoints.glob("*")):
                raise InputError(
                    f"{folder.path} has no checkpoint to add rounds to. In another --workdir, "
                    "agls.start_from can start from its model"
                )
            state["finished"] = False
    elif found := folder.existing():
        raise InputError(
            f"{folder.path} is not a run folder, and a run would overwrite its {found[0].name}: "
            "choose another --workdir"
        )
    folder.write_config(state | description)
