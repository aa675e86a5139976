"""Measures how far saved predictions can be trusted, whichever framework made them.

Several files are the members of one ensemble; with --compare they are rivals, and the first is the
one to beat. Exit status: 0 done, 1 a --require failed, 2 bad input.

  agls audit test.npz --out=audit
  agls audit scores.csv --labels=labels.csv --reference=validation.csv --require='ece<0.03'
  agls audit predictions.csv --labels=check.csv     (a list from 'agls suggest --purpose=check')
  agls audit scores.parquet --by=camera --require='worst_slice_accuracy>0.8'
  agls audit old.npz new.npz --compare --require='accuracy_change.low>-0.01'
"""

import argparse
import json
import sys
from pathlib import Path

from agls_jax.audit_api import DATA, PAGE, audit_inputs, check_folder, write_folder
from agls_jax.auditing.analysis import Options
from agls_jax.commands import prediction_flags
from agls_jax.report.text import printable

REQUIREMENT_FAILED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    prediction_flags.add_arguments(parser)
    add = parser.add_argument
    add(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="give figures for each value of this column or array; may be repeated",
    )
    add("--bins", type=int, default=Options.bins, help="for ECE and its kin (15)")
    add(
        "--agreement-temperature",
        action="store_true",
        help="try calibrating without labels; only for independently trained members",
    )
    add("--compare", action="store_true", help="the files are rival models, not members")
    add(
        "--require",
        action="append",
        default=[],
        metavar="'ece<0.03'",
        help="exit with status 1 unless this holds; may be repeated",
    )
    add("--out", metavar="DIR", help=f"write {PAGE}, its plots, {DATA} and suspects.csv here")
    add("--json", action="store_true", help="print one JSON object in place of the tables")


def run(args: argparse.Namespace) -> int:
    options = Options(args.risk, args.coverage, args.bins, args.agreement_temperature)
    inputs = prediction_flags.inputs(args, args.by)
    if args.out:  # Before the work, as well as when saving.
        check_folder(Path(args.out).expanduser(), inputs)
    audit = audit_inputs(inputs, options, args.compare, args.require)
    if args.out:
        print(f"wrote {write_folder(audit, Path(args.out).expanduser())}", file=sys.stderr)
    print(json.dumps(audit.to_dict(), indent=2, allow_nan=False) if args.json else audit)
    for check in audit.requirements:
        what = check["requirement"] + (" passed" if check["passed"] else " failed")
        whose = f" for {check['model']}" if check["model"] else ""
        found = check["reason"] or f"it is {check['value']:.6g}"
        if not check["passed"] or check["note"]:
            note = f"; {check['note']}" if check["note"] else ""
            print(printable(f"agls: {what}{whose}: {found}{note}"), file=sys.stderr)
    return 0 if audit.passed else REQUIREMENT_FAILED
