"""Writes a run's history for TensorBoard, without TensorFlow."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from agls_jax.errors import InputError
from agls_jax.progress import Event, Progress, Row


@contextlib.contextmanager
def logger(folder: Path) -> Iterator[Progress]:
    """Yields a progress callback. Epochs are charted by their row in the history."""
    try:
        from tensorboardX import SummaryWriter
    except ImportError:
        raise InputError("--tensorboard needs tensorboardX: pip install tensorboardX") from None
    writer = None

    def log(event: Event) -> None:
        nonlocal writer
        if not isinstance(event, Row):
            return
        # Made only now, when the run has its folder locked.
        writer = writer or SummaryWriter(str(folder), flush_secs=30)
        row = event.fields
        step = row["round"] if row["kind"] == "round" else event.index
        for name, value in row.items():
            if isinstance(value, float):
                writer.add_scalar(f"{row['kind']}/{row['stage']}/{name}", value, step)

    try:
        yield log
    finally:
        if writer is not None:
            writer.close()
