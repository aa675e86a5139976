"""The flags with which `audit` and `calibrate` read predictions, and the guard on --out."""

import argparse
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from agls_jax import predictions
from agls_jax.auditing.analysis import Options
from agls_jax.auditing.sample import Sample, in_class_order
from agls_jax.errors import InputError
from agls_jax.predictions import ReadOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    many: dict[str, Any] = {"action": "append", "default": [], "metavar": "FILE"}
    many["type"] = os.path.expanduser  # A shell leaves the ~ of --labels=~/y.npy as it is.
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help=".npy, .npz, .pt, CSV or text; one a member")
    add("--labels", **many, help="true classes, if not in FILE: once, or once for each FILE")
    add("--scores", choices=("logits", "probs"), help="what the scores are (default: detected)")
    add("--scores-key", metavar="K", help="the array, column or column prefix of the scores")
    add("--labels-key", metavar="K", help="the array or column of the labels")
    add("--reference", **many, help="the same model on other, labelled data; once for each member")
    add("--reference-labels", **many, help="the reference's true classes, if not in its files")
    add("--risk", type=float, default=Options.risk, help="errors allowed among the answers (0.05)")
    add("--coverage", type=float, default=Options.coverage, help="of prediction sets (0.95)")


def read_options(args: argparse.Namespace, labels: list[str]) -> ReadOptions:
    return ReadOptions(
        labels=labels, scores=args.scores, scores_key=args.scores_key, labels_key=args.labels_key
    )


def read_target(args: argparse.Namespace, class_names: Sequence[str] | None = None) -> Sample:
    """Reads the FILE arguments, with their classes in the order of `class_names` if given."""
    if args.reference_labels and not args.reference:
        raise InputError("--reference-labels needs --reference, the predictions that they label")
    found = predictions.read(args.files, **read_options(args, args.labels))
    return Sample.of(in_class_order(found, class_names))


def read_reference(args: argparse.Namespace, target: Sample) -> Sample:
    found = predictions.read(args.reference, **read_options(args, args.reference_labels))
    return Sample.of(in_class_order(found, target.class_names))


def protect_inputs(args: argparse.Namespace, outputs: Iterable[Path], *others: str) -> None:
    """Refuses to write over any file that the command reads."""
    inputs = (*args.files, *args.labels, *args.reference, *args.reference_labels, *others)
    for output in filter(Path.exists, outputs):
        if any(Path(name).exists() and output.samefile(name) for name in inputs):
            raise InputError(f"{output} is one of the inputs: choose another --out")
