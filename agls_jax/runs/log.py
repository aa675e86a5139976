"""What a run tells as it goes: rows of its history, warnings, and progress."""

from collections.abc import Mapping
from typing import Any

from agls_jax.progress import Message, Progress, Row
from agls_jax.runs.folder import RunFolder
from agls_jax.runtime import hosts


class RunLog:
    """Writes the history and keeps the warnings. A checkpoint records how far both have come."""

    def __init__(self, folder: RunFolder, progress: Progress):
        self._folder, self.progress = folder, progress
        self.rows = 0
        self.warnings: list[str] = []

    def rewind(self, rows: int, warnings: list[str]) -> None:
        """Goes back to a checkpoint, and drops the rows that came after it."""
        self.rows, self.warnings = rows, warnings
        hosts.on_writer(lambda: self._folder.cut_history(rows))

    def write(self, kind: str, stage: str, fields: Mapping[str, Any]) -> None:
        """Adds a row to the history."""
        row = {"kind": kind, "stage": stage, **fields}
        hosts.on_writer(lambda: self._folder.append_history(row))
        self.progress(Row(self.rows, row))
        self.rows += 1

    def warn(self, text: str | None) -> None:
        """Tells the user once, and keeps the warning for the summary. None is no warning."""
        if text and text not in self.warnings:
            self.warnings.append(text)
            self.progress(Message(text, "warning"))
