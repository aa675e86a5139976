"""Makes a task resumable: keeps its results so far, and decides when to save and when to stop."""

import dataclasses
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax

from agls_jax.config import CheckpointConfig
from agls_jax.errors import Stopped
from agls_jax.files.records import from_plain
from agls_jax.progress import Message
from agls_jax.runs import checkpoint_files
from agls_jax.runs.checkpoint_files import Checkpoint
from agls_jax.runs.log import RunLog
from agls_jax.runs.resuming import Start
from agls_jax.runtime import hosts

T = TypeVar("T")

# By default, saves are this many seconds apart, or this many times as long as the last one took.
_LEAST_INTERVAL = 120
_INTERVAL_IN_SAVES = 100
# Several processes synchronise only at every so many polls, since that makes them wait.
_POLLS_PER_SYNC = 4
_UNVERIFIED = "an earlier version began this run, without checksums, so damage to it may go unseen"


class Checkpointer:
    """A task's results by name, and the stack in training.

    A resumed task runs from its start, and skips the work whose result it finds. A result is a
    dataclass, dict or list of host arrays and JSON values. Any call of `poll` may save, so between
    two calls a task must take its results and the history from one consistent state to another.
    """

    def __init__(
        self,
        folder: Path,
        start: Start,
        config: CheckpointConfig,
        log: RunLog,
        signals: list[str],
        started: float,
    ):
        """Goes on from `start`, and saves into `folder`.

        Args:
          signals: receives the name of each signal that asks the run to stop.
          started: the reading of `time.monotonic` from which the time limit counts.
        """
        self._folder, self._config, self._log = folder, config, log
        self._signals, self._started = signals, started
        if start.checkpoint:
            log.progress(Message(f"resumed from the checkpoint in {folder.parent}"))
            if not start.checkpoint.verified:
                log.progress(Message(_UNVERIFIED))
        self._checkpoint = start.checkpoint or Checkpoint()
        self._checkpoint.record = start.record
        log.rewind(self._checkpoint)
        self._snapshot: Callable[[], Any] | None = None
        self._names_used: set[str] = set()
        self._polls, self._saved_at, self._save_seconds = 0, time.monotonic(), 0.0

    @property
    def verified(self) -> bool:
        """False if any result came from an older checkpoint, whose damage would go unseen."""
        return self._checkpoint.verified

    def get(self, name: str, kind: type[T]) -> T | None:
        self._names_used.add(name)
        found = self._checkpoint.results.get(name)
        return None if found is None else from_plain(kind, found)

    def put(self, name: str, result: object) -> None:
        """Stores a result, and stops saving the stack that it came from."""
        self._names_used.add(name)
        self._checkpoint.results[name], self._snapshot = result, None

    def once(self, name: str, kind: type[T], work: Callable[[], T]) -> T:
        """Returns the stored result, or else does `work`, whose result replaces any that it put."""
        if (result := self.get(name, kind)) is None:
            outer, self._names_used = self._names_used, set()
            result = work()
            for inner in self._names_used:
                self._checkpoint.results.pop(inner, None)
            self._names_used = outer
            self.put(name, result)
        return result

    def follow(self, kind: type[T], snapshot: Callable[[], T]) -> T | None:
        """Puts `snapshot()` in later checkpoints. The first call returns any resumed snapshot."""
        saved, self._checkpoint.stack, self._snapshot = self._checkpoint.stack, None, snapshot
        return None if saved is None else from_plain(kind, saved)

    def poll(self, *, trained: bool = True, epoch_ended: bool = False) -> None:
        """Saves if that is due, and raises `Stopped` after saving if the run must end.

        The time limit counts only where `trained` is set, so that every start makes headway.
        """
        self._polls += 1
        if jax.process_count() > 1 and self._polls % _POLLS_PER_SYNC and not epoch_ended:
            return
        limit = self._config.time_limit_minutes * 60
        signalled, late, due = hosts.any_of(
            bool(self._signals),
            trained and 0 < limit <= time.monotonic() - self._started,
            hosts.is_writer() and self._save_is_due(epoch_ended),
        )
        if signalled or late or due:
            self.save()
        if signalled or late:
            cause = next(iter(self._signals), "a signal") if signalled else "the time limit"
            raise Stopped(f"stopped by {cause}, with a checkpoint saved: run again to carry on")

    def save(self) -> None:
        start, log = time.monotonic(), self._log
        stack = self._snapshot() if self._snapshot else self._checkpoint.stack
        checkpoint = dataclasses.replace(
            self._checkpoint,
            stack=stack,
            history=log.history,
            history_rows=len(log.history),
            warnings=log.warnings,
        )
        hosts.on_writer(lambda: checkpoint_files.save(self._folder, checkpoint))
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - start

    def _save_is_due(self, epoch_ended: bool) -> bool:
        interval = self._config.every_seconds
        if interval is None:
            interval = max(_LEAST_INTERVAL, _INTERVAL_IN_SAVES * self._save_seconds)
        return epoch_ended if interval == 0 else time.monotonic() - self._saved_at >= interval
