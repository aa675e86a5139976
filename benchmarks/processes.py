"""Runs a set-up in fresh processes, so that none inherits another's memory or compiled code."""

import contextlib
import importlib
import multiprocessing
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

_barrier = threading.Barrier(1)


def side_by_side(function: Callable[..., Any], calls: Sequence[tuple]) -> list[Any]:
    """Calls `function` with each of these arguments at once, in a process each."""
    context, size = multiprocessing.get_context("spawn"), len(calls)
    with ProcessPoolExecutor(size, context, _join, (context.Barrier(size),)) as pool:
        jobs = [pool.submit(function, *arguments) for arguments in calls]
        return [job.result() for job in jobs]


def apart(module: str, function: str, *arguments: Any) -> Any:
    """Calls a function of `benchmarks.MODULE`, which only the fresh process imports."""
    return side_by_side(_call, [(module, function, *arguments)])[0]


@contextlib.contextmanager
def in_step() -> Iterator[Callable[[], object]]:
    """Yields a wait for the processes that run `side_by_side`, so that all are timed under load."""
    try:
        yield _barrier.wait
    except BaseException:
        if _barrier.parties > 1:
            _barrier.abort()  # Else the others would wait for ever.
        raise


def _join(barrier: threading.Barrier) -> None:
    global _barrier
    _barrier = barrier


def _call(module: str, function: str, *arguments: Any) -> Any:
    return getattr(importlib.import_module(f"benchmarks.{module}"), function)(*arguments)
