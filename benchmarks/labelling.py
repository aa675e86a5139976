"""Measures the labelling loop's steps through the commands, with true labels for the person.

python -m benchmarks.labelling suspects vectors.npz --noisy labels.npz
python -m benchmarks.labelling suggest vectors.npz --labels 0 --count 20
python -m benchmarks.labelling foreign data.npz --labels 200 --foreign other.npy
python -m benchmarks.labelling junk vectors.npz --labels 200 --count 5
"""

import argparse
import contextlib
import csv
import io
import json
import tempfile
from pathlib import Path

import numpy as np

import agls_jax
from agls_jax.files.writing import write_csv
from agls_jax.main import main as run_command

Figures = dict[str, float]


def agls(*words: object) -> None:
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        if run_command(list(map(str, words))):
            raise SystemExit(log.getvalue())


def listed(path: str, flagged: bool = False) -> np.ndarray:
    """The array rows that a list names."""
    with open(path, newline="") as file:
        rows = [row for row in csv.DictReader(file) if not flagged or row["flagged"] == "True"]
    return np.array([int(row["path"].rpartition("[")[2][:-1]) for row in rows], int)


def train(args: argparse.Namespace, name: str, inputs: np.ndarray, labels: np.ndarray) -> None:
    kind = "features" if inputs.ndim == 2 else "images"
    np.savez(f"{name}.npz", **{f"train_{kind}": inputs, "train_labels": labels})
    agls(f"--config={args.config}", f"--config.data.source={name}.npz", f"--workdir={name}")


def suspects(args: argparse.Namespace, data: dict, order: np.ndarray) -> Figures:
    figures, truth = {}, data["labels"][order]
    for name, noisy in np.load(args.noisy).items():
        train(args, name, data["inputs"][order], noisy[order])
        flagged, wrong = listed(f"{name}/suspects.csv", flagged=True), noisy[order] != truth
        figures[f"{name}: share wrong"] = wrong.mean()
        figures[f"{name}: precision"] = wrong[flagged].mean()
        figures[f"{name}: F1"] = 2 * wrong[flagged].sum() / (len(flagged) + wrong.sum())
    return figures


def suggest(args: argparse.Namespace, data: dict, order: np.ndarray) -> Figures:
    """Test accuracy from the labels alone, after `count` more, chosen or at random."""
    first, pile = order[: args.labels], order[args.labels :][: args.pile]
    np.save("pile.npy", data["inputs"][pile])
    run = ["before"] if args.labels else []
    figures, source = {}, [f"--config.data.source={name}.npz" for name in run]
    if run:
        train(args, "before", data["inputs"][first], data["labels"][first])
    agls("suggest", *run, "pile.npy", f"--count={args.count}", "--out=list.csv")
    for name, rows in (("chosen", listed("list.csv")), ("random", range(args.count))):
        answers = [(f"pile.npy[{row}]", data["labels"][pile[row]]) for row in rows]
        write_csv(f"{name}.csv", ("path", "label"), answers)
        flags = ["--config.data.unlabeled=pile.npy", f"--config.data.labels={name}.csv"]
        flags += ["--config.self_train.rounds=0", f"--workdir={name}"]
        agls(f"--config={args.config}", *source, *flags)
        run.append(name)
    for name in run:
        model = agls_jax.load(name)
        predicted = np.array(model.class_names, int)[model.predict(data["test"]).labels]
        figures[name] = (predicted == data["test_labels"]).mean()
    return figures


def foreign(args: argparse.Namespace, data: dict, order: np.ndarray) -> Figures:
    """The share that is marked: of the test set, and of each foreign array."""
    train(args, "run", data["inputs"][order[: args.labels]], data["labels"][order[: args.labels]])
    model = agls_jax.load("run")
    own = model.predict(data["test"])
    rate = json.loads(Path("run/summary.json").read_text())["foreign"]["rate"]
    figures = {"stated rate": rate, "false alarms": own.foreign.mean()}
    for path in args.foreign:
        other = model.predict(np.load(path))
        figures[f"{path.stem}: marked"] = other.foreign.mean()
        figures[f"{path.stem}: AUROC"] = (own.familiarity[:, None] > other.familiarity).mean()
    return figures


def junk(args: argparse.Namespace, data: dict, order: np.ndarray) -> Figures:
    """A class is junk in the pile. Its share that is marked, without and with `count` answers."""
    odd = data["labels"][order[0]]
    others, own = order[data["labels"][order] == odd], order[data["labels"][order] != odd]
    first, pile = own[: args.labels], np.concatenate([others[:50], own[args.labels :][:950]])
    labels = data["labels"][first].astype(str)
    np.savez("data.npz", train_features=data["inputs"][first], train_labels=labels)
    np.save("pile.npy", data["inputs"][pile])
    answers = [(f"pile.npy[{row}]", "(none)") for row in range(args.count)]
    write_csv("none.csv", ("path", "label"), answers)
    figures, flags = {}, ["--config.data.source=data.npz", "--config.data.unlabeled=pile.npy"]
    for name, lists in (("before", ""), ("after", "none.csv")):
        agls(
            f"--config={args.config}", *flags, f"--config.data.labels={lists}", f"--workdir={name}"
        )
        marked = agls_jax.load(name).predict(data["test"]).foreign
        figures[f"{name}: marked"] = marked[data["test_labels"] == odd].mean()
        figures[f"{name}: false alarms"] = marked[data["test_labels"] != odd].mean()
    return figures


def main(argv: list[str] | None = None) -> Figures:
    steps = {step.__name__: step for step in (suspects, suggest, foreign, junk)}
    parser = argparse.ArgumentParser(description=__doc__)
    absolute = {"type": lambda name: Path(name).absolute()}
    parser.add_argument("step", choices=steps)
    parser.add_argument("data", help="an .npz data set with a test set")
    parser.add_argument("--config", default="few_labels")
    parser.add_argument("--noisy", **absolute, help="an .npz of other labels for the train set")
    parser.add_argument("--foreign", **absolute, nargs="*", default=[], help=".npy files")
    for name, default in {"labels": 200, "count": 20, "pile": 3000, "draws": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args(argv)
    arrays = np.load(args.data)
    kind = "features" if "train_features" in arrays else "images"
    data = {"inputs": arrays[f"train_{kind}"], "labels": arrays["train_labels"]}
    data |= {"test": arrays[f"test_{kind}"], "test_labels": arrays["test_labels"]}
    draws = []
    for seed in range(args.draws):
        order = np.random.default_rng(seed).permutation(len(data["labels"]))
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            draws.append(steps[args.step](args, data, order))
    means = {}
    for name in draws[0]:
        values = [each[name] for each in draws]
        means[name] = float(np.mean(values))
        print(f"{name}: {means[name]:.3f} ({min(values):.3f} to {max(values):.3f})")
    return means


if __name__ == "__main__":
    main()
