"""Checks and times this package on a GPU, in under 9 minutes and with no download.

It compares every lowering with the CPU, kills and resumes a run, times the training loop beside
PyTorch, and writes a Markdown page that names the best defaults. Run it from the repository's
root, on an idle device. Exit status: 1 if there is no GPU or a check failed, 3 if one ran out of
time, else 0.
"""

import argparse
import dataclasses
import importlib.util
import itertools
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from agls_jax.runtime.machine import cores
from benchmarks.deadline import DIED, NOT_REACHED, OUT_OF_TIME, Missing, Worker
from benchmarks.gpu_report import PYTORCH, Cell, Check, Findings
from benchmarks.workload import Workload, positive

_JAX, _TORCH = "benchmarks.gpu_jobs", "benchmarks.torch_side"
# On the logits and the gradients. Rounding flips a few ReLUs, which moves gradients far more.
_TOLERANCES = {"float32": (1e-3, 5e-2), "bfloat16": (0.1, 0.7)}
_RESUME_TOLERANCE = 0.05  # A GPU's sums may come in any order, so two runs need not be equal.
_RUN_STEPS = 40  # Two dispatches, so that the kill falls within an epoch.
_MOST_COMPILED_TOGETHER = 8
_FEWEST_PYTORCH_STEPS = 16
# No job may take more of the budget than this, so that one that hangs leaves time for the rest.
_LONG_JOB, _SHORT_JOB = 0.25, 0.12
_NO_GPU = (
    "JAX found no GPU. Install the extra [cuda] or [cuda13] and check the driver, or set "
    "JAX_PLATFORMS=cpu to check the CPU."
)


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=Path("gpu-check.md"))
    add("--seconds", type=positive, default=520, help="the budget (default: 520)")
    add("--networks", nargs="+", default=["convnet", "resnet18"], help="most important first")
    add("--members", nargs="+", type=positive, default=[8, 1, 2, 32], help="most important first")
    add("--lowerings", nargs="+", help="(default: all)")
    add("--dtypes", nargs="+", choices=list(_TOLERANCES), default=list(_TOLERANCES))
    add("--batch", type=positive, default=64)
    add("--size", type=positive, default=32, help="the images' height and width")
    add("--steps", type=positive, default=96, help="steps in a timed epoch")
    return parser.parse_args(argv)


@dataclasses.dataclass
class _Survey:
    args: argparse.Namespace
    worker: Worker
    platform: str
    findings: Findings

    def run(self, folder: Path) -> None:
        """The order is that of importance, since the budget may end anywhere."""
        lowerings = self.findings.lowerings
        likely = [name for name in lowerings if name != "cpu" or self.platform == "cpu"]
        for index, network in enumerate(self.args.networks):
            self.check_numbers(network, likely)
            if index == 0:
                self.check_resume(network, folder)
            self.time_ours(network, likely)
            self.time_pytorch(network)
        if rest := [name for name in lowerings if name not in likely]:
            for network in self.args.networks:
                self.check_numbers(network, rest)
                self.time_ours(network, rest)

    def check_numbers(self, network: str, lowerings: list[str]) -> None:
        cases = list(itertools.product(lowerings, self.args.dtypes))
        found = self._call(_LONG_JOB, _JAX, "errors", self._work(network), cases)
        for index, (lowering, dtype) in enumerate(cases):
            name = f"`{network}`, `{lowering}`, {dtype}, against the CPU"
            errors = found if isinstance(found, Missing) else found[index]
            if isinstance(errors, Missing):
                check = _unfinished(name, errors)
            elif isinstance(errors, str):
                self.worker.stop()
                print(errors, file=sys.stderr)
                check = Check(name, False, errors.splitlines()[0][:100].replace("|", " "))
            else:
                (logits, gradients), limits = errors, _TOLERANCES[dtype]
                text = (
                    "errors of {:.1e} in the logits and {:.1e} in the gradients; at most {} and {}"
                )
                passed = logits <= limits[0] and gradients <= limits[1]
                check = Check(name, passed, text.format(*errors, *limits))
            self._note(check)
            if not check.passed:
                self.findings.doubtful.add((network, lowering, dtype))

    def check_resume(self, network: str, folder: Path) -> None:
        name = "a run killed and resumed, against an unbroken one"
        work = dataclasses.replace(self._work(network), steps=min(_RUN_STEPS, self.args.steps))
        found = self._call(_LONG_JOB, _JAX, "run_until_killed", work, folder)
        if found == DIED:
            found = self._call(_LONG_JOB, _JAX, "resume", work, folder)
        if found is None or isinstance(found, Missing):
            self._note(_unfinished(name, found or Missing("it was never killed")))
        else:
            text = (
                f"the weights differ by {found:.1e} of their movement; at most {_RESUME_TOLERANCE}"
            )
            self._note(Check(name, found <= _RESUME_TOLERANCE, text if found else "bit for bit"))

    def time_ours(self, network: str, lowerings: list[str]) -> None:
        product = itertools.product(self.args.members, self.args.dtypes, lowerings)
        cells = [Cell(network, lowering, dtype, members) for members, dtype, lowering in product]
        together = min(cores(), _MOST_COMPILED_TOGETHER)
        for start in range(0, len(cells), together):
            jobs = {
                cell: (self._work(network, cell.members, cell.dtype), cell.lowering)
                for cell in cells[start : start + together]
            }
            # If this fails, each cell compiles its own program.
            self._call(_LONG_JOB, _JAX, "compile_together", list(jobs.values()))
            for cell, job in jobs.items():
                self._time(cell, self._call(_SHORT_JOB, _JAX, "step_seconds", *job))

    def time_pytorch(self, network: str) -> None:
        usable = bool(importlib.util.find_spec("torch")) and self._call(
            _SHORT_JOB, _TORCH, "can_use", self.platform
        )
        for members, dtype in itertools.product(self.args.members, self.args.dtypes):
            found = usable or Missing("unavailable")
            if usable is True:
                work = self._work(network, members, dtype)
                steps = min(max(work.steps // members, _FEWEST_PYTORCH_STEPS), work.steps)
                work = dataclasses.replace(work, steps=steps)
                found = self._call(_SHORT_JOB, _TORCH, "measure_here", work, self.platform)
            seconds = found if isinstance(found, Missing) else found.step_seconds
            self._time(Cell(network, PYTORCH, dtype, members), seconds)

    def _work(self, network: str, members: int = 2, dtype: str = "float32") -> Workload:
        args = self.args
        return Workload(network, members, args.batch, args.size, dtype, args.steps, repeats=3)

    def _call(self, share: float, *job: Any) -> Any:
        found = self.worker.call(share * self.args.seconds, *job)
        if isinstance(found, Missing) and found.detail:
            print(found.detail, file=sys.stderr)
        return found

    def _note(self, check: Check) -> None:
        self.findings.checks.append(check)
        print(f"{check.name}: {check.found}", file=sys.stderr)

    def _time(self, cell: Cell, seconds: float | Missing) -> None:
        self.findings.seconds[cell] = seconds
        if seconds != NOT_REACHED:
            found = seconds.reason if isinstance(seconds, Missing) else f"{1000 * seconds:.2f} ms"
            print(f"{', '.join(map(str, cell))} members: {found}", file=sys.stderr)


def _unfinished(name: str, missing: Missing) -> Check:
    return Check(name, None if missing in (NOT_REACHED, OUT_OF_TIME) else False, missing.reason)


def main(argv: list[str] | None = None) -> int:
    args = _parse(argv)
    args.out.touch()  # A path that cannot be written should not cost the whole budget.
    with tempfile.TemporaryDirectory() as folder, Worker(args.seconds) as worker:
        # Workers share their programs; and they need the CPU, which is the reference.
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(folder, "compiled")))
        if "cpu" not in (os.environ.get("JAX_PLATFORMS") or "cpu"):
            os.environ["JAX_PLATFORMS"] += ",cpu"
        machine = worker.call(args.seconds, _JAX, "describe")
        if isinstance(machine, Missing):
            sys.exit(f"JAX did not start: {machine.detail or machine.reason}")
        platform, device, lowerings = machine
        heading = f"{device}. Batch {args.batch} of {args.size}x{args.size} RGB images, augmented."
        if platform == "cpu":
            if os.environ.get("JAX_PLATFORMS") != "cpu":
                sys.exit(_NO_GPU)
            heading += " **No GPU was used: these are a CPU's figures.**"
        print(heading, file=sys.stderr)
        lowerings, members = args.lowerings or lowerings, sorted(args.members)
        findings = Findings(heading, args.networks, lowerings, args.dtypes, members)
        try:
            _Survey(args, worker, platform, findings).run(Path(folder))
        finally:
            args.out.write_text(findings.page())
    print(findings.page(), end="")
    return findings.exit_status


if __name__ == "__main__":
    sys.exit(main())
