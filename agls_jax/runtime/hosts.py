"""Keeps several processes in step. With one process, none of this costs anything."""

import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from agls_jax.errors import InputError


def is_writer() -> bool:
    """Whether this is the one process that writes the run folder."""
    return jax.process_index() == 0


def any_of(*flags: bool) -> list[bool]:
    """For each flag, whether any process has it set. Every process must call this."""
    if jax.process_count() == 1:
        return list(flags)
    return multihost_utils.process_allgather(np.array(flags)).any(axis=0).tolist()


def on_writer(action: Callable[[], object]) -> None:
    """Runs `action` on the writer while the others wait. If it fails, it fails for all."""
    failed = True
    try:
        if is_writer():
            action()
        failed = False
    finally:
        (anywhere,) = any_of(failed)
    if anywhere:
        raise InputError("process 0 could not go on: its log has the cause")


def from_writer(action: Callable[[], Any]) -> Any:
    """Runs `action` on the writer, and sends its JSON result to every process."""
    if jax.process_count() == 1:
        return action()
    text = bytearray()
    on_writer(lambda: text.extend(json.dumps(action()).encode()))
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(text))))
    sent = multihost_utils.broadcast_one_to_all(np.frombuffer(text.ljust(size), np.uint8))
    return json.loads(np.asarray(sent, np.uint8).tobytes())
