"""A run as its folder holds it."""

import dataclasses
import os
from typing import Any

import numpy as np

from agls_jax.auditing.sample import Sample, with_final
from agls_jax.config import Config
from agls_jax.config.validation import flatten
from agls_jax.errors import Damaged
from agls_jax.files.writing import to_plain
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.metrics.outputs import as_scores
from agls_jax.runs.folder import REBUILD, RunFolder
from agls_jax.runs.record import RunRecord
from agls_jax.wording import some

_DEFAULTS = to_plain(flatten(Config()))


@dataclasses.dataclass(frozen=True)
class SavedRun:
    """`record` is config.json. `summary` is empty until the run has finished."""

    folder: RunFolder
    record: RunRecord
    summary: dict[str, Any]
    history: list[dict[str, Any]]

    @classmethod
    def read(cls, workdir: str | os.PathLike[str]) -> "SavedRun":
        folder = RunFolder(workdir)
        record = folder.read_record()
        summary = folder.read_summary() if record.finished or folder.summary.exists() else {}
        return cls(folder, record, summary, folder.read_history())

    @property
    def name(self) -> str:
        return self.folder.path.resolve().name

    @property
    def lacking(self) -> str:
        """Says which of the files that the page draws on are gone, if any."""
        names = [path.name for path in self.folder.missing(self.record)]
        return f"The run has lost {some(names)}: {REBUILD}." if names else ""

    @property
    def settings(self) -> dict[str, Any]:
        """By dotted key."""
        return flatten(self.record.config)

    @property
    def all_settings(self) -> dict[str, Any]:
        """With the defaults of the keys that the release which wrote it did not have."""
        return _DEFAULTS | self.settings

    @property
    def seed(self) -> int:
        return self.record.config["seed"]

    @property
    def is_study(self) -> bool:
        return self.record.config["task"] not in ("train", "agls", "self_train")

    @property
    def has_temperature(self) -> bool:
        return bool(self.summary.get("temperature", {}).get("method"))

    @property
    def self_trains(self) -> bool:
        return self.record.config["task"] == "self_train"

    @property
    def rounds(self) -> list[dict[str, Any]]:
        """A study has a series of rounds for each seed and control. These are its first."""
        rows = [row for row in self.history if row["kind"] == "round"]
        return self.summary.get("rounds") or [r for r in rows if r["stage"] == rows[0]["stage"]]

    @property
    def selected_round(self) -> int | None:
        return (self.summary.get("selected") or {}).get("round")

    @property
    def returned(self) -> dict[str, Any]:
        """The test metrics of the ensemble that the run returns, before any temperature."""
        return self.summary.get("selected") or self.summary.get("baseline") or {}

    def sample(self, name: str, temperature: float | None = None) -> Sample | None:
        """The predictions saved under `name`, if the run has finished and has them.

        After a `temperature`, the ensemble counts as one member.
        """
        arrays = self.folder.read_predictions(name) if self.summary else None
        if arrays is None:
            return None
        try:
            scores = as_scores(arrays["logits"], None)
            if temperature:
                scores = as_scores(scores.log_probs / temperature, None)
        except (KeyError, ValueError) as error:
            path = self.folder.predictions / f"{name}.npz"
            raise Damaged(f"{path} is damaged ({error}): {REBUILD}") from None
        return Sample(
            kind="logits",
            outputs=with_final(scores, None, arrays.get("confidence")),
            labels=arrays.get("labels", np.full(len(scores), UNLABELLED)).astype(np.int64),
            member_names=[f"member {index}" for index in range(scores.members)],
            class_names=self.summary.get("class_names"),
            ids=arrays.get("paths"),
            agreement_flaw=str(arrays.get("agreement_flaw", "")),
        )
