"""Time to accuracy: the whole `agls --config=fast` command against the same recipe in PyTorch.

Run `python -m benchmarks.race DATA.npz` from the repository's root, on an otherwise idle machine.
Both sides are timed from the start of Python to their test accuracy.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import special

from agls_jax.runtime.machine import cores
from benchmarks.workload import positive, table_head, table_row


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", help="an .npz of uint8 train_images and test_images, with their labels")
    add("--images", type=positive, default=3663, help="how many of the first train images to use")
    add("--seeds", type=positive, default=1)
    add("--set", nargs="+", default=[], metavar="KEY=VALUE", help="overrides, as train.epochs=2")
    return parser.parse_args(argv)


def _timed(*commands: list[str]) -> float:
    """Runs these arguments of Python side by side."""
    start = time.perf_counter()
    running = [subprocess.Popen([sys.executable, *c], stdout=subprocess.DEVNULL) for c in commands]
    if sum(process.wait() != 0 for process in running):
        sys.exit("a side of the race failed")
    return time.perf_counter() - start


def ours(data: Path, run: Path, overrides: list[str]) -> tuple[float, np.ndarray]:
    """Returns the seconds, and the test logits `[members, examples, classes]`."""
    flags = [f"--config.{each}" for each in (f"data.source={data}", *overrides)]
    seconds = _timed(["-m", "agls_jax.main", "--config=fast", f"--workdir={run}", *flags])
    return seconds, np.load(run / "predictions" / "test.npz")["logits"]


def pytorch(data: Path, run: Path, processes: int) -> tuple[float, np.ndarray]:
    """Follows the settings of our finished `run`, with its members shared among the processes."""
    members = json.loads((run / "config.json").read_text())["config"]["ensemble"]["size"]
    program = ["-m", "benchmarks.torch_recipe", str(data), str(run), str(cores() // processes)]
    seconds = _timed(
        *([*program, *map(str, range(i, members, processes))] for i in range(processes))
    )
    return seconds, np.stack([np.load(run / f"torch{member}.npy") for member in range(members)])


def main(argv: list[str] | None = None) -> None:
    args = _parse(argv)
    arrays = dict(np.load(args.data))
    arrays |= {name: arrays[name][: args.images] for name in ("train_images", "train_labels")}

    def show(seed: int, name: str, seconds: float, logits: np.ndarray) -> None:
        together = special.softmax(logits, axis=-1).mean(axis=0)
        scores = (
            (each.argmax(axis=-1) == arrays["test_labels"]).mean() for each in (logits, together)
        )
        print(table_row(seed, name, f"{seconds:.1f}", *(f"{s:.3f}" for s in scores)), flush=True)

    print(table_head("seed", "side", "seconds", "a member's accuracy", "the ensemble's"))
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.npz")
        np.savez(data, **arrays)
        ours(data, Path(folder, "warm-up"), [*args.set, "train.epochs=1"])  # Fills the cache.
        for seed in range(args.seeds):
            run = Path(folder, f"seed{seed}")
            seconds, logits = ours(data, run, [*args.set, f"seed={seed}"])
            show(seed, "ours", seconds, logits)
            for processes in sorted({1, min(len(logits), cores())}, reverse=True):
                name = f"PyTorch, {processes} processes" if processes > 1 else "PyTorch, threads"
                show(seed, name, *pytorch(data, run, processes))


if __name__ == "__main__":
    main()
