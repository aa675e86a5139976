"""The flags with which `audit` and `calibrate` read predictions."""

import argparse
import os
from collections.abc import Sequence
from typing import Any

from agls_jax.auditing.analysis import Options
from agls_jax.auditing.inputs import Inputs
from agls_jax.files.table_layout import split_names
from agls_jax.predictions import ReadOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    many: dict[str, Any] = {"action": "append", "default": [], "metavar": "FILE"}
    many["type"] = os.path.expanduser  # A shell leaves the ~ of --labels=~/y.npy as it is.
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help=".npy, .npz, .pt, CSV, Parquet, JSON Lines or text; one a member",
    )
    add("--labels", **many, help="true classes, if not in FILE: once, or once for each FILE")
    add("--scores", choices=("logits", "probs"), help="what the scores are (default: detected)")
    add(
        "--scores-key", metavar="K", help="the scores' array, column or prefix; or CLASS,CONFIDENCE"
    )
    add("--labels-key", metavar="K", help="the array or column of the labels")
    names = "what the score columns or class indices stand for, in order"
    add("--class-names", metavar="a,b,c", type=split_names, help=names)
    add("--reference", **many, help="the same model on other, labelled data; once for each member")
    add("--reference-labels", **many, help="the reference's true classes, if not in its files")
    add("--risk", type=float, default=Options.risk, help="errors allowed among the answers (0.05)")
    add("--coverage", type=float, default=Options.coverage, help="of prediction sets (0.95)")


def inputs(args: argparse.Namespace, by: Sequence[str] = ()) -> Inputs:
    options = ReadOptions(
        scores=args.scores,
        scores_key=args.scores_key,
        labels_key=args.labels_key,
        class_names=args.class_names,
    )
    return Inputs(args.files, args.labels, args.reference, args.reference_labels, options, by)
