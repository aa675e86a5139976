"""Draws a few labels from a data set several times, and runs `agls` on each draw.

    python -m benchmarks.few_labels DATA.npz --labels 40 --config=few_labels

The rest of the train set is the pile. Flags that are not listed here go to `agls`. Each draw
starts with empty feature and decode caches, so its time is that of a first run.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from agls_jax.runtime.machine import peak_resident_bytes
from benchmarks.workload import positive, table_head, table_row

_COLUMNS = ("draw", "labels only", "returned", "cross-validated", "seconds", "peak memory, GB")
_OPTIONS = ("pile", "test", "skew", "foreign", "tune")


def _parse(argv: list[str] | None) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("data", type=Path, help="an .npz data set of images or feature vectors")
    add("--labels", type=positive, required=True, help="in all, equally many of each class")
    add("--pile", type=int, help="the most examples that the pile has")
    add("--test", type=positive, help="the most test examples")
    add("--skew", type=float, default=1, help="the pile's largest class over its smallest")
    add("--foreign", type=Path, help="an .npy of other examples, to mix into the pile")
    add("--draws", nargs="+", type=int, default=[0, 1, 2], help="their seeds")
    add("--tune", type=positive, help="score on so many train examples, and not on the test set")
    return parser.parse_known_args(argv)


def draw(
    path: Path,
    labels: int,
    seed: int,
    *,
    pool: int | None = None,
    pile: int | None = None,
    test: int | None = None,
    skew: float = 1,
    foreign: Path | None = None,
    tune: int | None = None,
) -> dict[str, np.ndarray]:
    """The arrays of one draw's data set, from the first `pool` train examples."""
    with np.load(path) as data:
        kind = "features" if "train_features" in data else "images"
        inputs, truth = data[f"train_{kind}"][:pool], data["train_labels"][:pool]
        scored = data[f"test_{kind}"][:test], data["test_labels"][:test]
    if tune:
        scored = inputs[-tune:], truth[-tune:]
        truth = truth[:-tune]
    rng = np.random.default_rng(seed)
    classes = [rng.permutation(np.flatnonzero(truth == each)) for each in np.unique(truth)]
    each = labels // len(classes)
    labelled = np.sort(np.concatenate([rows[:each] for rows in classes]))
    shares = rng.permutation(np.geomspace(1, 1 / skew, len(classes)))
    rest = [
        rows[each : each + round(share * (len(rows) - each))]
        for rows, share in zip(classes, shares, strict=True)
    ]
    unlabeled = inputs[rng.permutation(np.concatenate(rest))[:pile]]
    if foreign:
        unlabeled = rng.permutation(np.concatenate([unlabeled, np.load(foreign)]))
    arrays = {f"train_{kind}": inputs[labelled], "train_labels": truth[labelled]}
    arrays |= {f"test_{kind}": scored[0], "test_labels": scored[1]}
    return arrays | ({f"unlabeled_{kind}": unlabeled} if len(unlabeled) else {})


def run_agls(
    arrays: dict[str, Any], flags: list[str], workdir: Path
) -> tuple[dict[str, Any], float, resource.struct_rusage]:
    """The run's summary, the command's seconds by the clock, and what it used."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / "data.npz", **arrays)
        own = [f"--config.data.source={folder}/data.npz", f"--workdir={workdir}"]
        command = [sys.executable, "-m", "agls_jax.main", *flags, *own]
        with open(folder / "log", "w") as log:
            start = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=log, stderr=log).pid, 0)
            seconds = time.perf_counter() - start
        if status:
            sys.exit((folder / "log").read_text())
    return json.loads((workdir / "summary.json").read_text()), seconds, usage


def _run(arrays: dict[str, Any], flags: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as name:
        flags = [*flags, f"--config.data.dir={name}/cache"]
        summary, seconds, usage = run_agls(arrays, flags, Path(name) / "run")
    parts = summary["baseline"], summary.get("selected", summary["baseline"])
    accuracies = [
        (part or {}).get("accuracy", np.nan) for part in (*parts, summary.get("cross_validated"))
    ]
    return [*accuracies, seconds, peak_resident_bytes(usage) / 1e9]


def main(argv: list[str] | None = None) -> None:
    args, flags = _parse(argv)
    print(table_head(*_COLUMNS))

    def show(name: object, figures: Any) -> None:
        cells = (f"{value:.{n}f}" for value, n in zip(figures, (3, 3, 3, 1, 2), strict=True))
        print(table_row(str(name), *cells), flush=True)

    rows, options = [], {key: getattr(args, key) for key in _OPTIONS}
    for seed in args.draws:
        rows.append(
            _run(draw(args.data, args.labels, seed, **options), [*flags, f"--config.seed={seed}"])
        )
        show(seed, rows[-1])
    show("mean", np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
