"""A tiny job of each task, and the judge of what became of one after a fault."""

import contextlib
import dataclasses
import io
import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np

from agls_jax.errors import InputError
from agls_jax.files import checksums
from agls_jax.main import main
from agls_jax.networks.exported import Exported
from agls_jax.runs import model_files
from agls_jax.runtime import mesh
from tests import tiny
from tests.networks import tiny_backbone

_SHORT = {"train.epochs": 2, "agls.rounds": 2, "agls.max_epochs": 1, "checkpoint.every_seconds": 0}
_STUDY = {"study.seeds": 1, "agls.rounds": 1, "data.source": "vectors.npz"}
TASKS: dict[str, dict[str, Any]] = {
    "agls": {"model.name": "tests.tiny:Net"},
    "train": {"train.method": "confidnet", "train.confidnet_epochs": 1, "ensemble.size": 1},
    "self_train": {
        "model.backbone": "backbone",
        "ensemble.size": 3,
        "ensemble.diversity": "folds",
        "train.weight_decay": None,
        "self_train.rounds": 1,
    },
    "ggde": _STUDY | {"study.batch_sizes": "(8,)", "study.learning_rates": "(0.1,0.05)"},
    "smoothing": _STUDY | {"study.epsilons": "(0.1,)", "study.repeats": 1, "train.epochs": 1},
    "refinement": _STUDY | {"study.methods": "cross_entropy,crl"},
    "train_size": _STUDY | {"study.train_sizes": "(8,16)", "data.shifted": "vectors.npz"},
}
_FILES = ("data.source", "data.shifted", "model.backbone")
_DIFFERS_BY_RUN = ("config.json", "history.jsonl", "model/model.json", "model/program.bin")
SAME, REMEDIED = "the unbroken result", "exit 2, then the unbroken result by its remedy"


class Failure(AssertionError):
    """A fault ended in neither the unbroken result nor a remedy that works."""


@dataclasses.dataclass
class Job:
    """A command whose run folder and feature cache lie in `disk`, which faults strike."""

    task: str
    root: Path

    def __post_init__(self) -> None:
        self.disk = self.root / "disk"
        self.workdir = self.disk / "run"
        self.root.mkdir(parents=True, exist_ok=True)
        tiny.write_data(self.root / "images.npz")
        tiny.write_vectors(self.root / "vectors.npz")
        tiny_backbone.write(self.root / "backbone", num_hidden_layers=1)
        self.unbroken: dict[str, Any] = {}

    def flags(self, changes: dict[str, Any] | None = None) -> list[str]:
        values = {"task": self.task, "data.source": "images.npz", **_SHORT, **TASKS[self.task]}
        values |= {key: self.root / values[key] for key in _FILES if key in values}
        values |= {"data.dir": self.disk / "cache"} | (changes or {})
        return tiny.flags(values.pop("data.source"), self.workdir, values)

    def run(self, changes: dict[str, Any] | None = None) -> tuple[int, str]:
        return command(self.flags(changes))

    def lay(self, state: Path | None) -> None:
        """Makes the disk a copy of `state`, or empty."""
        shutil.rmtree(self.disk, ignore_errors=True)
        if state:
            shutil.copytree(state, self.disk)

    def result(self) -> dict[str, Any]:
        """Every file but the checkpoint, less timings and what follows from them."""
        files = (path for path in self.workdir.rglob("*") if path.is_file())
        names = {path.relative_to(self.workdir).as_posix(): path for path in files}
        found: dict[str, Any] = {
            name: name in _DIFFERS_BY_RUN or checksums.of_file(path)
            for name, path in names.items()
            if not name.startswith("checkpoints/") and ".altered." not in name and name != ".lock"
        }
        found["temporary files"] = [path.name for path in self.disk.rglob(".*.tmp*")]
        found["finished"] = json.loads(names["config.json"].read_text())["finished"]
        return found | {"history": tiny.history(self.workdir), "model": self.model()}

    def model(self) -> str | None:
        """A digest of the model, or None if it is refused."""
        try:
            stored = model_files.load(self.workdir)
        except InputError:
            return None
        arrays = [*jax.tree.leaves(stored.variables), stored.train_digests, stored.known_features]
        if stored.program:  # Its bytes hold the lines of its callers, so it is run instead.
            network = Exported.deserialise(stored.architecture, stored.program)
            member, images = mesh.take(stored.variables, 0), tiny.examples(3)[0]
            arrays.append(network.program.call(jax.tree.leaves(member), images))
        rest = dataclasses.replace(
            stored, variables={}, program=None, train_digests=None, known_features=None
        )
        content = b"".join(np.asarray(array).tobytes() for array in arrays if array is not None)
        return checksums.of_bytes(content + repr(rest).encode())

    def judge(
        self,
        ending: tuple[int, str],
        struck: Path | None = None,
        restore: Callable[[], object] | None = None,
    ) -> str:
        """Follows the remedy of any message, which must name the file that was `struck`."""
        status, text = ending
        if "Traceback" in text or status not in (0, 2):
            raise Failure(f"status {status}: {text}")
        if status == 2:
            message = text[text.index("agls: error:") :]
            names = (struck.name, f"{struck.parent} ") if struck else (str(self.disk),)
            if not any(name in message for name in names):
                raise Failure(f"the file is not named: {message}")
            self._follow(message, struck, restore)
            if (again := self.run())[0] != 0:
                raise Failure(f"the remedy did not work: {message}\n{again[1]}")
        result = self.result()
        if differing := [
            k for k in result | self.unbroken if result.get(k) != self.unbroken.get(k)
        ]:
            raise Failure(f"another result, in {differing}: {text}")
        return REMEDIED if status else SAME

    def _follow(
        self, message: str, struck: Path | None, restore: Callable[[], object] | None
    ) -> None:
        """Prefers a remedy that needs no copy."""
        if found := re.search(r"delete (\S+) to train from the start", message):
            shutil.rmtree(found[1])
        elif struck and "move it away and run" in message:
            struck.unlink()
        elif restore and "from a copy" in message:
            restore()
        elif not re.search("run again|has room", message):
            raise Failure(f"there is no remedy: {message}")


def command(words: list[str]) -> tuple[int, str]:
    """The status of `agls`, and all that it printed. It raises what would be a traceback."""
    with contextlib.redirect_stdout(text := io.StringIO()), contextlib.redirect_stderr(text):
        return main(words), text.getvalue()


def without_plots() -> contextlib.AbstractContextManager[Any]:
    """Drawing plots would take most of the time, so each holds only its name."""
    return mock.patch("agls_jax.report.drawing.png", lambda plot: plot.name.encode())


if __name__ == "__main__":
    with without_plots():
        main()
