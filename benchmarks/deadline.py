"""Runs jobs in a worker process that may fail, die or hang, and ends on time whatever it does."""

import contextlib
import importlib
import multiprocessing
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Self


class Missing(NamedTuple):
    """What a job gives in place of a result: a few words for a table, and any more for a log."""

    reason: str
    detail: str = ""


NOT_REACHED, OUT_OF_TIME = Missing("not reached"), Missing("out of time")
DIED, OUT_OF_MEMORY = Missing("process died"), Missing("out of memory")


class Worker:
    """One process at a time, which is kept until a job goes wrong or names another module."""

    def __init__(self, seconds: float):
        self._deadline = time.monotonic() + seconds
        self._module: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def call(self, limit: float, module: str, function: str, *arguments: Any) -> Any:
        """The function's result, or a `Missing`. It gets at most `limit` seconds."""
        if self._left() <= 0:
            return NOT_REACHED
        if module != self._module:
            self._start(module)
        try:
            self._pipe.send((function, arguments))
            if self._pipe.poll(max(min(limit, self._left()), 0)):
                outcome = self._pipe.recv()
            else:
                outcome = OUT_OF_TIME
        except (EOFError, OSError):
            outcome = DIED
        if isinstance(outcome, Missing):  # After an error in a kernel, it cannot use a GPU again.
            self.stop()
        return outcome

    def stop(self) -> None:
        """Frees whatever the process holds of a device. The next job starts another."""
        if self._module is not None:
            self._process.kill()
            self._process.join(5)
            self._pipe.close()
            self._module = None

    def _start(self, module: str) -> None:
        self.stop()
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, module), daemon=True)
        self._process.start()
        theirs.close()
        self._module = module

    def _left(self) -> float:
        return self._deadline - time.monotonic()


def _serve(pipe: Connection, module: str) -> None:
    with contextlib.suppress(EOFError):
        while True:
            function, arguments = pipe.recv()
            try:
                outcome = getattr(importlib.import_module(module), function)(*arguments)
            except Exception as error:
                full = "RESOURCE_EXHAUSTED" in str(error) or "out of memory" in str(error)
                outcome = OUT_OF_MEMORY if full else Missing("failed", traceback.format_exc())
            pipe.send(outcome)
