"""Fits a calibrator to saved predictions, or applies a saved one, and writes the new scores.

A fit is saved beside --out, as NAME.calibrator.json.

  agls calibrate test.npz --reference=validation.npz --method=temperature --out=test_calibrated.npz
  agls calibrate new.npz --calibrator=test_calibrated.calibrator.json --out=new_calibrated.csv

methods:
  temperature, platt, vector, matrix, histogram, isotonic   new probabilities
  agreement   a temperature without labels or --reference, for independently trained members
  lac, aps    sets of classes that hold the true one at --coverage
  abstain     whether to abstain, to keep within --risk
  pnorm       a score that may rank errors better than the confidence
"""

import argparse
import os
import sys
from pathlib import Path

from agls_jax.auditing import calibrator_files, posthoc_methods
from agls_jax.auditing.analysis import input_warnings
from agls_jax.auditing.inputs import Inputs
from agls_jax.auditing.posthoc_methods import METHODS
from agls_jax.auditing.sample import (
    Sample,
    Unavailable,
    check_reference,
    refuse_checks,
    same_examples,
)
from agls_jax.commands import prediction_flags
from agls_jax.errors import InputError, suggest
from agls_jax.posthoc.fitted import Fitted
from agls_jax.report.page import Page, Section, Table, number
from agls_jax.report.text import format_page
from agls_jax.runs import ownership


def add_arguments(parser: argparse.ArgumentParser) -> None:
    prediction_flags.add_arguments(parser)
    add = parser.add_argument
    add("--method", metavar="NAME", help="what to fit on the reference (default: temperature)")
    add("--calibrator", metavar="FILE", type=os.path.expanduser, help="a saved fit to apply")
    add("--out", required=True, help="an .npz, .npy or .csv file, or a folder for calibrated.npz")


def _paths(out: Path) -> tuple[Path, Path]:
    """Where the results go, and where a new fit does."""
    if out.is_dir() or not (out.suffix or out.exists()):
        return out / "calibrated.npz", out / "calibrator.json"
    if out.suffix.lower() not in calibrator_files.SUFFIXES:
        raise InputError(f"--out must end in .npz, .npy or .csv, or be a folder, not {out}")
    return out, out.with_suffix(".calibrator.json")


def _warn(text: str) -> None:
    print(f"agls: warning: {text}", file=sys.stderr)


def _fit(args: argparse.Namespace, inputs: Inputs) -> tuple[Fitted, list[Sample]]:
    method = args.method or "temperature"
    if method not in METHODS:
        raise InputError(f"there is no method '{method}': {suggest(method, METHODS)}")
    if not args.reference and method != "agreement":
        raise InputError(
            "give --reference, the same model's predictions on other labelled data, to fit on; "
            "or --calibrator to apply a saved fit"
        )
    target, reference = inputs.read()
    source = reference or target
    check_reference(target, source, needs_labels=method != "agreement")
    if method != "agreement" and same_examples(target, source):
        _warn("the reference is the scored data itself, so the figures flatter the fit")
    fitted = posthoc_methods.fit(source, method, risk=args.risk, coverage=args.coverage)
    return fitted, [target, source]


def _load(args: argparse.Namespace, inputs: Inputs) -> tuple[Fitted, list[Sample]]:
    if args.reference or args.method:
        raise InputError("--calibrator applies a saved fit: leave out --reference and --method")
    fitted, members, class_names, scale = calibrator_files.load_fit(Path(args.calibrator))
    target, _ = inputs.read(
        class_names, "the saved fit is for logits" if scale == "logits" else None
    )
    if scale == "final" and target.kind == "logits" and not target.is_final:
        _warn(
            "this was fitted on a file's 'probabilities' or 'confidence', and the input has "
            "only logits, so it may not hold: fit it again with --scores-key=logits"
        )
    if members not in (None, target.outputs.members):
        _warn(f"this was fitted on {members} member(s), and there are {target.outputs.members}")
    return fitted, [target]


def run(args: argparse.Namespace) -> int:
    results, saved = _paths(Path(args.out).expanduser())
    outputs = [results] if args.calibrator else [results, saved]
    inputs = prediction_flags.inputs(args)
    inputs.protect(outputs, *filter(None, [args.calibrator]))
    ownership.protect(outputs)
    try:
        fitted, samples = (_load if args.calibrator else _fit)(args, inputs)
        target = samples[0]
        refuse_checks(target, "the figures of a calibration")
        applied = posthoc_methods.apply(fitted, target)
    except Unavailable as reason:
        raise InputError(f"this method cannot be used: {reason}") from None
    for warning in (*input_warnings(*samples), *fitted.warnings):
        _warn(warning)
    calibrator_files.write_results(results, target, applied.arrays)
    if not args.calibrator:
        calibrator_files.save_fit(saved, fitted, target, samples[-1])

    rows = [[name, *map(number, values)] for name, values in applied.effects.items()]
    notes = list(dict.fromkeys(note for sample in samples for note in sample.notes))
    sections = [
        Section("Effect", tables=[Table(["figure", "before", "after"], rows)]),
        Section("How the input was read", notes),
    ]
    wrote = f"Wrote {' and '.join(map(str, outputs))}."
    print(format_page(Page(applied.summary, wrote, sections=sections)))
    return 0
