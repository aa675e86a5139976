"""What each step buys: every recipe on the same labels and pile, with its CPU time.

    python -m benchmarks.steps DATA.npz --labels 500 --pile 3500 --thesis svhn --out DIR

Each seed divides the first train examples into labels and pile anew. Finished runs are kept in
`--out`, so the same command carries on. Flags that are not listed here go to `agls`. The seeds
share the caches, so only the first one's time includes embedding the images.
"""

import argparse
import json
import math
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

from agls_jax.config.validation import resolve
from agls_jax.files.writing import write_json
from agls_jax.training.train_set import LABELLED_TO_PSEUDO_LABELLED
from benchmarks import few_labels
from benchmarks.workload import positive, table_head, table_row

STEPS = {
    "baseline": "the thesis's baseline",
    "agls": "the thesis's AGLS",
    "fast": "`fast`",
    "fast_agls": "`fast` with AGLS",
    "self_train": "`fast` with `self_train`",
    "control": "its control",
    "few_labels": "`few_labels`",
}
_THESIS_ROUNDS = 4
_COLUMNS = ("step", "seeds", "accuracy, %", "ECE", "CPU minutes", "of the first seed")


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("data", type=Path, help="an .npz data set of images")
    add("--labels", type=positive, required=True, help="in all, equally many of each class")
    add("--pile", type=positive, required=True, help="how many images have no label")
    add("--test", type=positive, help="the most test images")
    add("--thesis", required=True, help="the preset of the thesis's recipe, such as svhn")
    add("--out", type=Path, required=True, help="a folder for the runs")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    args, flags = parser.parse_known_args(argv)
    return argparse.Namespace(**vars(args), flags=flags)


def control_epochs(summary: dict[str, Any]) -> int:
    """How many epochs on the labels alone show a member as many images as self-training did."""
    labelled, seen = summary["data"]["train"]["examples"], 0
    for row in summary["rounds"]:
        taken = row.get("taken", 0)
        repeats = max(math.ceil(LABELLED_TO_PSEUDO_LABELLED * taken / labelled), 1)
        seen += row["epochs"] * (repeats * labelled + taken)
    return round(seen / labelled)


def _flags(step: str, args: argparse.Namespace, seed: int) -> list[str]:
    keys: dict[str, Any] = {"data.flip": resolve(args.thesis).data.flip}
    preset = "fast"
    if step in ("baseline", "agls"):
        preset, keys = args.thesis, {"data.train_size": None, "data.transductive": False}
        rounds = {
            "agls.rounds": _THESIS_ROUNDS,
            "agls.start_from": _workdir("baseline", args, seed),
        }
        keys |= {"task": "train"} if step == "baseline" else rounds
    elif step in ("fast_agls", "self_train"):
        keys["task"] = step.removeprefix("fast_")
    elif step == "control":
        keys["train.epochs"] = control_epochs(_result("self_train", args, seed)["summary"])
        keys |= {"train.batch_size": 64, "data.augmentation": "strong"}
    elif step == "few_labels":
        preset, keys = step, {}
    return [f"--config={preset}", *(f"--config.{key}={value}" for key, value in keys.items())]


def _workdir(step: str, args: argparse.Namespace, seed: int) -> Path:
    return args.out / step / f"seed{seed}"


def _result(step: str, args: argparse.Namespace, seed: int) -> dict[str, Any]:
    """Runs the step, unless that has been done. One that was stopped starts again, for its time."""
    workdir = _workdir(step, args, seed)
    if not (kept := workdir.with_suffix(".json")).exists():
        before = _result("baseline", args, seed)["cpu_seconds"] if step == "agls" else 0
        flags = [*_flags(step, args, seed), *args.flags, f"--config.seed={seed}"]
        flags.append(f"--config.data.dir={args.out / 'cache'}")
        shutil.rmtree(workdir, ignore_errors=True)
        drawn = few_labels.draw(
            args.data, args.labels, seed, test=args.test, pool=args.labels + args.pile
        )
        summary, _, usage = few_labels.run_agls(drawn, flags, workdir)
        seconds = before + usage.ru_utime + usage.ru_stime
        write_json(kept, {"cpu_seconds": seconds, "summary": summary})
    return json.loads(kept.read_text())


def _claim(args: argparse.Namespace) -> None:
    """Refuses a folder whose runs were made with other arguments."""
    given = {k: str(v) for k, v in vars(args).items() if k not in ("out", "seeds", "steps")}
    if not (kept := args.out / "arguments.json").exists():
        write_json(kept, given)
    elif json.loads(kept.read_text()) != given:
        sys.exit(
            f"{args.out} holds runs with other arguments, as {kept} says: choose another --out"
        )


def _spread(values: Any, digits: int) -> str:
    spread = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{spread}"


def main(argv: list[str] | None = None) -> None:
    args = _parse(argv)
    _claim(args)
    print(table_head(*_COLUMNS))
    for step in args.steps:
        results = [_result(step, args, seed) for seed in args.seeds]
        saved = [each["summary"]["calibrated"] for each in results]
        minutes = [each["cpu_seconds"] / 60 for each in results]
        cells = (
            _spread([100 * each["accuracy"] for each in saved], 1),
            f"{np.mean([each['ece'] for each in saved]):.3f}",
            f"{np.mean(minutes):.1f}",
            f"{minutes[0]:.1f}",
        )
        print(table_row(STEPS[step], len(results), *cells), flush=True)


if __name__ == "__main__":
    main()
