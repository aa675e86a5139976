"""Times `agls audit` on synthetic logits, as a user runs it: a fresh process that writes the page.

    python benchmarks/audit.py              the three sizes that have a budget
    python benchmarks/audit.py --scaling    how time and memory grow with rows, slices and members

Exits with status 1 if a budget is missed. CPU time is shown beside wall time, which other work on
the machine inflates.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agls_jax.runtime.machine import peak_resident_bytes


class Case(NamedTuple):
    members: int
    examples: int
    classes: int
    seconds: float = np.inf
    gigabytes: float = np.inf
    slices: int = 0


BUDGETED = [
    Case(1, 10_000, 10, 4),
    Case(1, 1_000_000, 10, 30, 4, 1000),
    Case(1, 50_000, 1000, 30, 4),
]
SCALING = [
    *(Case(1, examples, 10) for examples in (500_000, 1_000_000, 2_000_000)),
    *(Case(1, examples, 10, slices=1000) for examples in (250_000, 500_000, 1_000_000)),
    *(Case(members, 100_000, 10) for members in (16, 32, 64)),
]


def write_predictions(case: Case, folder: Path) -> None:
    """An over-confident ensemble, written a block at a time to keep this process small."""
    rng = np.random.default_rng(0)
    shape = (case.members, case.examples, case.classes)
    labels = rng.integers(case.classes, size=case.examples)
    with (folder / "logits.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(case.members):
            for block in np.array_split(labels, 50):
                logits = 4 * rng.standard_normal((len(block), case.classes), np.float32)
                logits[np.arange(len(block)), block] += 9 + np.log(case.classes)
                logits.astype("<f4").tofile(file)
    sites = rng.integers(case.slices or 1, size=case.examples)
    columns = {"site": np.char.add("s", sites.astype("U4"))} if case.slices else {}
    np.savez(folder / "labels.npz", labels=labels, **columns)


def measure(case: Case) -> tuple[float, float, float]:
    """Returns wall seconds, CPU seconds and peak resident gigabytes."""
    with tempfile.TemporaryDirectory() as folder:
        write_predictions(case, Path(folder))
        command = ["audit", "logits.npy", "--labels=labels.npz", "--out=audit"]
        command += ["--by=site"] * bool(case.slices)
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, "-m", "agls_jax.main", *command],
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        errors = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
    if status:
        sys.exit(f"the audit failed: {errors}")
    return wall, usage.ru_utime + usage.ru_stime, peak_resident_bytes(usage) / 1e9


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scaling", action="store_true")
    missed = False
    print("members   examples  classes  slices  wall s   CPU s  peak GB")
    for case in SCALING if parser.parse_args().scaling else BUDGETED:
        wall, cpu, peak = measure(case)
        over = wall > case.seconds or peak > case.gigabytes
        missed |= over
        size = f"{case.members:7} {case.examples:10,} {case.classes:8,} {case.slices:7,}"
        print(f"{size} {wall:7.1f} {cpu:7.1f} {peak:8.2f}{'  over budget' * over}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
