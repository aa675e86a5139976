"""The files of a run folder. docs/runs.md describes their contents."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from agls_jax.errors import Damaged, InputError
from agls_jax.files import checksums
from agls_jax.files.label_lists import AS_WRITTEN
from agls_jax.files.numpy_files import open_npz
from agls_jax.files.records import from_plain, read_versioned
from agls_jax.files.writing import atomic, naming_errors, to_plain, write_json, write_npz
from agls_jax.runs.record import RunRecord

FORMAT_VERSION = 2
SUMMARY_VERSION = 1
CHOOSING_WEIGHT_DECAY = "choosing the weight decay"  # A stage of the history; its members are lost.
PREDICTIONS = ("test", "test_baseline", "unlabeled", "calibration", "cross_validated")
SHIFTED = "shifted_"  # With the name of a set of `data.shifted`, that of its predictions.
MODEL_FILES = ("weights.msgpack", "program.bin", "train_digests.npy", "known_features.npy")
REBUILD = "run the run's command again to rebuild it, or restore it from a copy"
CHECKPOINT_FILE = "arrays.npz"


def history_line(row: dict[str, Any]) -> str:
    return json.dumps(to_plain(row), allow_nan=False) + "\n"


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

    def is_page(self, path: Path) -> bool:
        return path == self.report or path.parent == self.plots

    def read_record(self) -> RunRecord:
        remedy = "mend it or restore it from a copy"
        if not self.path.exists():
            raise InputError(f"{self.path} is not a run folder: it does not exist")
        if not self.config.is_file():
            hint = f". If it was one, {REBUILD}" if self._keeps_record() else ""
            raise InputError(f"{self.path} is not a run folder: it has no config.json{hint}")
        if self._keeps_record():
            remedy = "move it away and run the run's command again, or restore it from a copy"
        stored = read_versioned(self.config, FORMAT_VERSION, remedy)
        try:
            return from_plain(RunRecord, stored)
        except TypeError as error:
            raise Damaged(f"{self.config} is damaged ({error}): {remedy}") from error

    def intact_record(self) -> RunRecord | None:
        with contextlib.suppress(InputError):
            return self.read_record()
        return None

    def write_record(self, record: RunRecord) -> None:
        write_json(self.config, checksums.sealed({"format_version": FORMAT_VERSION} | vars(record)))

    def mark_finished(self, record: RunRecord) -> None:
        """Records the checksums of the results, which must all have been written just now."""
        results = [self.history, self.summary, self.table, self.gallery, self.suspects]
        results += [self.predictions / f"{name}.npz" for name in PREDICTIONS]
        results += sorted(self.predictions.glob(f"{SHIFTED}*.npz"))
        results += [self.model / name for name in ("model.json", *MODEL_FILES)]
        found = self._checksums([*results, self.path / AS_WRITTEN, *self._pages()])
        self.write_record(dataclasses.replace(record, finished=True, checksums=found))

    def note_new_page(self) -> None:
        """Keeps a page that was written again from being taken for a damaged one."""
        if (record := self.read_record()).checksums:
            kept = {k: v for k, v in record.checksums.items() if not self.is_page(self.path / k)}
            found = kept | self._checksums(self._pages())
            self.write_record(dataclasses.replace(record, checksums=found))

    def altered(
        self, record: RunRecord, among: Callable[[Path], bool] = lambda path: True
    ) -> list[Path]:
        """The results that are missing or fail their checksums. People edit suspects.csv."""
        return [
            path
            for name, checksum in record.checksums.items()
            if among(path := self.path / name)
            and (
                not path.is_file()
                or (path != self.suspects and checksums.of_file(path) != checksum)
            )
        ]

    def missing(self, record: RunRecord) -> list[Path]:
        """Those of the results that a page is made from."""
        paths = (self.path / name for name in record.checksums)
        used = (path for path in paths if path == self.history or path.suffix == ".npz")
        return [path for path in used if not path.exists()]

    def verify(self, path: Path) -> None:
        """Refuses a result that fails its checksum, if the run has recorded one."""
        if path.is_file() and (record := self.intact_record()):
            expected = record.checksums.get(self._name(path))
            if expected and expected != checksums.of_file(path):
                raise Damaged(f"{path} is damaged (it does not match its checksum): {REBUILD}")

    def read_summary(self) -> dict[str, Any]:
        if not self.summary.is_file():
            if self.read_record().finished:
                raise Damaged(f"{self.summary} is missing: {REBUILD}")
            raise InputError(f"the run in {self.path} has not finished: run its command again")
        self.verify(self.summary)
        return read_versioned(self.summary, SUMMARY_VERSION, REBUILD)

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_json(self.summary, {"format_version": SUMMARY_VERSION} | summary)

    def withdraw_summary(self) -> None:
        """Before results are replaced, so that no kill leaves old figures beside a new model."""
        for path in (self.summary, self.report):
            path.unlink(missing_ok=True)

    def read_history(self) -> list[dict[str, Any]]:
        """Every whole row; a row that a kill cut short is left out."""
        self.verify(self.history)
        try:
            return [_history_row(line) for line in self._history_lines()]
        except ValueError as error:
            raise Damaged(f"{self.history} is damaged ({error}): {REBUILD}") from error

    def salvage_history(self, rows: int) -> list[str]:
        """Those of the first `rows` lines that are still rows."""
        lines = []
        for line in self._history_lines()[:rows]:
            with contextlib.suppress(ValueError):
                lines.append(history_line(_history_row(line)))
        return lines

    def append_history(self, row: dict[str, Any]) -> None:
        with naming_errors(self.history), self.history.open("ab") as file:
            file.write(history_line(row).encode())

    def write_history(self, lines: Iterable[str]) -> None:
        with atomic(self.history) as temporary:
            temporary.write_bytes("".join(lines).encode())

    def read_predictions(self, name: str) -> dict[str, np.ndarray] | None:
        """The arrays of one of the `PREDICTIONS` or of a shifted set, if the run has that set."""
        path = self.predictions / f"{name}.npz"
        if not path.exists():
            return None
        self.verify(path)
        try:
            return {key: array.load() for key, array in open_npz(path).items()}
        except InputError as error:
            raise Damaged(f"{path} is damaged: {REBUILD}") from error

    def write_predictions(self, name: str, **arrays: Any) -> None:
        present = {key: array for key, array in arrays.items() if array is not None}
        write_npz(self.predictions / f"{name}.npz", **present)

    def _keeps_record(self) -> bool:
        return any(self.checkpoints.glob(f"*/{CHECKPOINT_FILE}"))

    def _history_lines(self) -> list[bytes]:
        content = self.history.read_bytes() if self.history.exists() else b""
        return [line for line in content.split(b"\n")[:-1] if line.strip()]

    def _pages(self) -> list[Path]:
        return [self.report, *sorted(self.plots.glob("[!.]*.png"))]

    def _name(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def _checksums(self, paths: Iterable[Path]) -> dict[str, str]:
        return {self._name(path): checksums.of_file(path) for path in paths if path.is_file()}


def _history_row(line: bytes) -> dict[str, Any]:
    row = json.loads(line)
    if not (isinstance(row, dict) and row.keys() >= {"kind", "stage", "round"}):
        raise ValueError("a row lacks its kind, stage or round")
    return row
