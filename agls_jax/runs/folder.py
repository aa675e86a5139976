"""The files of a run folder. docs/runs.md describes their contents."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files.records import from_plain, read_versioned
from agls_jax.files.writing import to_plain, write_json, write_npz
from agls_jax.runs.record import RunRecord

FORMAT_VERSION = 2
SUMMARY_VERSION = 1
CHOOSING_WEIGHT_DECAY = "choosing the weight decay"  # A stage of the history; its members are lost.


class RunFolder:
    """Reads and writes one run's files. No path in them depends on where the folder lies."""

    def __init__(self, path: str | os.PathLike[str]):
        self.path = Path(path).expanduser()
        self.config = self.path / "config.json"
        self.history = self.path / "history.jsonl"
        self.summary = self.path / "summary.json"
        self.table = self.path / "table.csv"
        self.report = self.path / "report.html"
        self.suspects = self.path / "suspects.csv"
        self.gallery = self.path / "gallery.json"
        self.plots = self.path / "plots"
        self.predictions = self.path / "predictions"
        self.checkpoints = self.path / "checkpoints"
        self.model = self.path / "model"

    def existing(self) -> list[Path]:
        """Those of a run's files that are there."""
        return [path for path in vars(self).values() if path != self.path and path.exists()]

    def read_record(self) -> RunRecord:
        if not self.config.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no config.json")
        try:
            return from_plain(RunRecord, read_versioned(self.config, FORMAT_VERSION))
        except TypeError as error:
            raise InputError(f"{self.config} is damaged ({error}): restore it") from error

    def write_record(self, record: RunRecord) -> None:
        write_json(self.config, {"format_version": FORMAT_VERSION} | vars(record))

    def read_summary(self) -> dict[str, Any]:
        if not self.summary.is_file():
            self.read_record()
            raise InputError(f"the run in {self.path} has not finished: run its command again")
        return read_versioned(self.summary, SUMMARY_VERSION)

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_json(self.summary, {"format_version": SUMMARY_VERSION} | summary)

    def read_history(self) -> list[dict[str, Any]]:
        """Every whole row; a row that a kill cut short is left out."""
        text = self.history.read_text(encoding="utf-8") if self.history.exists() else ""
        try:
            return [json.loads(line) for line in text.split("\n")[:-1] if line.strip()]
        except ValueError as error:
            raise InputError(f"{self.history} is damaged ({error})") from error

    def append_history(self, row: dict[str, Any]) -> None:
        with self.history.open("a", encoding="utf-8") as file:
            file.write(json.dumps(to_plain(row), allow_nan=False) + "\n")

    def cut_history(self, rows: int) -> None:
        """Drops what came after the first `rows` rows."""
        with self.history.open("a+b") as file:
            file.seek(0)
            file.truncate(sum(map(len, file.readlines()[:rows])))

    def read_predictions(self, name: str) -> dict[str, np.ndarray] | None:
        """The arrays of `test`, `test_baseline` or `unlabeled`, if the run has that set."""
        path = self.predictions / f"{name}.npz"
        if not path.exists():
            return None
        with np.load(path) as arrays:
            return dict(arrays)

    def write_predictions(self, name: str, **arrays: Any) -> None:
        present = {key: array for key, array in arrays.items() if array is not None}
        write_npz(self.predictions / f"{name}.npz", **present)
