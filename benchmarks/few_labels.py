"""Draws a few labels from a data set several times, and runs `agls` on each draw.

    python -m benchmarks.few_labels DATA.npz --labels 40 --config=few_labels

The rest of the train set is the pile. Flags that are not listed here go to `agls`. Each draw
starts with empty feature and decode caches, so its time is that of a first run.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.workload import positive, table_row

_COLUMNS = ("draw", "labels only", "returned", "cross-validated", "seconds", "peak memory, GB")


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


def draw(args: argparse.Namespace, seed: int) -> dict[str, np.ndarray]:
    """The arrays of one draw's data set."""
    with np.load(args.data) as data:
        kind = "features" if "train_features" in data else "images"
        inputs, labels = data[f"train_{kind}"], data["train_labels"]
        test = data[f"test_{kind}"][: args.test], data["test_labels"][: args.test]
    if args.tune:
        test = inputs[-args.tune :], labels[-args.tune :]
        labels = labels[: -args.tune]
    rng = np.random.default_rng(seed)
    classes = [rng.permutation(np.flatnonzero(labels == each)) for each in np.unique(labels)]
    each = args.labels // len(classes)
    labelled = np.sort(np.concatenate([rows[:each] for rows in classes]))
    shares = rng.permutation(np.geomspace(1, 1 / args.skew, len(classes)))
    rest = [
        rows[each : each + round(share * (len(rows) - each))]
        for rows, share in zip(classes, shares, strict=True)
    ]
    pile = inputs[rng.permutation(np.concatenate(rest))[: args.pile]]
    if args.foreign:
        pile = rng.permutation(np.concatenate([pile, np.load(args.foreign)]))
    arrays = {f"train_{kind}": inputs[labelled], "train_labels": labels[labelled]}
    arrays |= {f"test_{kind}": test[0], "test_labels": test[1]}
    return arrays | ({f"unlabeled_{kind}": pile} if len(pile) else {})


def _run(arrays: dict[str, Any], flags: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / "data.npz", **arrays)
        own = [f"--config.data.source={folder}/data.npz", f"--config.data.dir={folder}/cache"]
        command = [sys.executable, "-m", "agls_jax.main", *flags, *own, f"--workdir={folder}/run"]
        with open(folder / "log", "w") as log:
            start = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=log, stderr=log).pid, 0)
            seconds = time.perf_counter() - start
        if status:
            sys.exit((folder / "log").read_text())
        summary = json.loads((folder / "run/summary.json").read_text())
    parts = summary["baseline"], summary.get("selected", summary["baseline"])
    accuracies = [
        (part or {}).get("accuracy", np.nan) for part in (*parts, summary.get("cross_validated"))
    ]
    return [*accuracies, seconds, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)]


def main(argv: list[str] | None = None) -> None:
    args, flags = _parse(argv)
    print(table_row(*_COLUMNS), table_row(*["---"] * len(_COLUMNS)), sep="\n")

    def show(name: object, figures: Any) -> None:
        cells = (f"{value:.{n}f}" for value, n in zip(figures, (3, 3, 3, 1, 2), strict=True))
        print(table_row(str(name), *cells), flush=True)

    rows = []
    for seed in args.draws:
        rows.append(_run(draw(args, seed), [*flags, f"--config.seed={seed}"]))
        show(seed, rows[-1])
    show("mean", np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
