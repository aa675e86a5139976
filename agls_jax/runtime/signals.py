"""Turns the signals that end a batch job into a request to save and stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

_NAMES = ("SIGTERM", "SIGINT", "SIGUSR1")


@contextlib.contextmanager
def deferred() -> Iterator[list[str]]:
    """Yields a list that receives each signal's name. A second Ctrl-C interrupts at once."""
    received: list[str] = []

    def note(number: int, frame: FrameType | None) -> None:
        name = signal.Signals(number).name
        if name == "SIGINT" and name in received:
            raise KeyboardInterrupt
        received.append(name)

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
                previous = signal.signal(number, note)
                restore.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield received
