"""The stored examples, and the program that writes them for a new format version.

    JAX_TRACEBACK_IN_LOCATIONS_LIMIT=0 JAX_NUM_CPU_DEVICES=4 python -m tests.stored.examples DIR

DIR is tests/stored/formatN. Run it once, when that format is made. If the format gains an optional
part later, add an example that has it: names after DIR write those runs alone. Never replace one.
"""

import contextlib
import json
import os
import shutil
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agls_jax import Stopped, load
from agls_jax.files import checksums
from agls_jax.files.writing import write_json
from agls_jax.main import main
from agls_jax.progress import Advance, Row
from agls_jax.runs.folder import RunFolder
from tests import tiny
from tests.networks import tiny_backbone

CALIBRATORS = (
    *("temperature", "platt", "vector", "matrix", "histogram", "isotonic"),
    *("agreement", "lac", "aps", "abstain", "pnorm"),
)


class Example(NamedTuple):
    """A run of `tiny.Net`, or `model.name` if `built_in`, stopped a step after row `stop_after`.

    A value `:NAME` stands for that name in the folder's idea.py. `model.backbone` is in the folder.
    """

    changes: dict
    built_in: bool = False
    stop_after: int | None = None
    data: str = "data.npz"

    @property
    def module(self):
        return None if self.built_in else tiny.Net()

    def run(self, folder, workdir, progress=lambda event: None):
        idea = folder / "idea.py"
        changes = {k: f"{idea}{v}" if str(v)[0] == ":" else v for k, v in self.changes.items()}
        if backbone := changes.get("model.backbone"):
            changes |= {"model.backbone": folder / backbone, "data.dir": f"{workdir}.cache"}
        if shifted := changes.get("data.shifted"):
            changes |= {"data.shifted": folder / shifted}
        return tiny.run(folder / self.data, workdir, changes, progress, self.module)


ALONE = {"task": "train", "ensemble.size": 1}
TWELVE_BITS = Example({"data.pixel_scale": 4080, "agls.rounds": 1}, data="twelve_bits.npz")
FAST = {  # Spelt out, so that the preset may change.
    "model.name": "fast",
    "model.widths": (4, 8),
    "data.augment": True,
    "data.augmentation": "light",
    "train.stop_when_fit": False,
    "train.batch_size": None,
    "train.optimizer": "muon",
    "train.learning_rate": 0.02,
    "train.schedule": "linear",
    "train.method": "label_smoothing",
    "train.smoothing": 0.2,
    "agls.rounds": 1,
    "agls.max_epochs": None,
}
HEADS = {
    "task": "self_train",
    "model.backbone": "backbone",
    "ensemble.size": 3,
    "ensemble.diversity": "folds",
    "train.weight_decay": None,
    "train.stop_when_fit": False,
    "self_train.rounds": 2,
}
SHIFTED = {"data.shifted": "large.npz"}
FINISHED = {
    "heads": Example(HEADS, built_in=True),
    "foreign": Example({"task": "train"}, built_in=True),
    "foreign_heads": Example(
        HEADS | {"self_train.rounds": 0, "train.weight_decay": 0.01}, built_in=True
    ),
    "finished": Example({}),
    "shifted": Example({"task": "train"} | SHIFTED),
    "checksums": Example({"ensemble.diversity": "folds", "agls.rounds": 1}),
    "exported": Example({"task": "train"}),
    "convnet": Example(
        {"data.calibration_fraction": 0.4, "calibration.risk": 0.3, "agls.rounds": 1},
        built_in=True,
        data="large.npz",
    ),
    "confidnet": Example(
        ALONE | {"train.method": "confidnet", "train.confidnet_epochs": 2}, built_in=True
    ),
    "twelve_bits": TWELVE_BITS,
    "fast": Example(
        FAST | {"task": "train", "data.calibration_fraction": 0.2}, built_in=True, data="large.npz"
    ),
}
STOPPED = {
    "stopped": Example({}, stop_after=6),
    "stopped_checksums": Example({"checkpoint.every_seconds": 0}, stop_after=6),
    "stopped_adam": Example(
        ALONE | {"train.optimizer": "adam", "train.learning_rate": 1e-3, "data.augment": True},
        built_in=True,
        stop_after=1,
    ),
    "stopped_refinement": Example(
        {
            "task": "refinement",
            "study.seeds": 1,
            "study.methods": "cross_entropy,label_smoothing,entropy,mixup,focal,crl",
            "train.lr_drop_epochs": (2,),
        },
        stop_after=1,
    ),
    "stopped_smoothing": Example(
        {"task": "smoothing", "study.seeds": 2, "study.epsilons": (0.1, 0.3)}, stop_after=53
    ),
    "stopped_idea": Example(
        {
            "train.method": ":brier",
            "agls.epsilon": ":doubt",
            "train.optimizer": "muon",
            "train.learning_rate": 0.003,
            "train.schedule": "cosine",
            "train.warmup_epochs": 1,
            "train.balance_classes": True,
        },
        stop_after=10,
    ),
    "stopped_twelve_bits": TWELVE_BITS._replace(stop_after=4),
    "stopped_fast": Example(FAST, built_in=True, stop_after=4),
    "stopped_heads": Example(HEADS, built_in=True, stop_after=10),
    "stopped_train_size": Example(
        {"task": "train_size", "study.seeds": 2, "study.train_sizes": (20, 40)} | SHIFTED,
        stop_after=4,
    ),
    "stopped_ggde": Example(
        {"task": "ggde", "study.batch_sizes": (8, 16), "study.learning_rates": 0.1}
        | {"study.weight_decays": 0},
        stop_after=4,
    ),
    "stopped_shifted": Example(SHIFTED, stop_after=6),
}
REBUILT = "checksums"  # The finished example that keeps its checkpoint.
IDEA = """import jax


def brier(logits, targets):
    return ((jax.nn.softmax(logits) - targets) ** 2).sum(axis=-1)


def doubt(probabilities):
    return 1 - probabilities.mean(axis=0).max(axis=-1).mean()
"""


def _stop_after(row):
    seen = []

    def progress(event):
        if isinstance(event, Row):
            seen.append(event.index)
        elif isinstance(event, Advance) and row in seen:
            signal.raise_signal(signal.SIGTERM)

    return progress


def _write_inputs():
    images, labels = tiny.examples(400)
    deep = {"train_images": tiny.examples(70)[0], "test_images": tiny.examples(45, seed=1)[0]}
    for name, changes in {
        "data.npz": {},
        "large.npz": {"train_images": images, "train_labels": labels},
        "twelve_bits.npz": {key: 16 * each.astype(np.uint16) for key, each in deep.items()},
    }.items():
        if not Path(name).exists():
            tiny.write_data(name, **changes)
    Path("idea.py").write_text(IDEA)
    if not Path("backbone").exists():
        tiny_backbone.write("backbone", num_hidden_layers=1)


def _write_runs(here, names):
    finished, stopped = ({k: each[k] for k in names if k in each} for each in (FINISHED, STOPPED))
    for name, example in (finished | stopped).items():
        if not Path(name).exists():
            with contextlib.suppress(Stopped):
                example.run(here, name, _stop_after(example.stop_after))
    for name, example in finished.items():
        if "model.backbone" in example.changes:  # As a user does who moves the model.
            shutil.copytree("backbone", here / name / "model/backbone", dirs_exist_ok=True)
        prediction = load(name, example.module).predict(np.load("data.npz")["test_images"])
        arrays = {key: each for key, each in vars(prediction).items() if np.ndim(each)}
        np.savez(f"{name}.predicted.npz", **arrays)
    for name, example in stopped.items():
        summary = example.run(here, "unbroken")
        ending = {"history": tiny.history(Path("unbroken")), "summary": summary}
        Path(f"{name}.unbroken.json").write_text(json.dumps(ending) + "\n")
        shutil.rmtree("unbroken")
    for pattern in ("*/plots", "*.cache", *(f"{n}/checkpoints" for n in FINISHED if n != REBUILT)):
        for folder in here.glob(pattern):
            shutil.rmtree(folder)
    for path in (*here.glob("*/report.html"), *here.glob("*/.lock")):
        path.unlink()
    for path in here.glob("**/*.json"):  # A backbone's folder is recorded in full.
        if (text := path.read_text().replace(f"{here.absolute()}/", "")) != path.read_text():
            stored = json.loads(text)
            write_json(path, checksums.sealed(stored) if "checksum" in stored else stored)
    for folder in map(RunFolder, finished):
        if (record := folder.read_record()).checksums:
            folder.mark_finished(record)


def _write_calibrators():
    """Each fit, with what it made of the first rows of its reference."""
    Path("calibrators").mkdir()
    for method in CALIBRATORS:
        rng, classes = np.random.default_rng(0), 2 if method == "platt" else 4
        labels = rng.integers(classes, size=700)
        logits = 2 * np.eye(classes)[labels] + rng.normal(size=(2, 700, classes))
        logits = (logits * rng.uniform(1, 8, (700, 1))).astype(np.float32)
        np.savez("reference.npz", logits=logits, labels=labels)
        scores, out = f"calibrators/{method}.input.npz", f"calibrators/{method}.npz"
        np.savez(scores, logits=logits[:, :30], labels=labels[:30])
        flags = ["--reference=reference.npz", f"--method={method}", "--risk=0.04"]
        assert main(["calibrate", scores, *flags, f"--out={out}"]) == 0
    Path("reference.npz").unlink()


if __name__ == "__main__":
    os.makedirs(sys.argv[1], exist_ok=True)
    os.chdir(sys.argv[1])  # So that no path of this machine is stored.
    _write_inputs()
    _write_runs(Path(), sys.argv[2:] or [*FINISHED, *STOPPED])
    if not sys.argv[2:]:
        _write_calibrators()
