"""Measures how far saved predictions can be trusted, whichever framework made them.

Several files are the members of one ensemble; with --compare they are rivals, and the first is the
one to beat. Exit status: 0 done, 1 a --require failed, 2 bad input.

  agls audit test.npz --out=audit
  agls audit scores.csv --labels=labels.csv --reference=validation.csv --require='ece<0.03'
  agls audit old.npz new.npz --compare --require='accuracy_change.low>-0.01'
"""

import argparse
import json
import sys
from pathlib import Path

from agls_jax import predictions
from agls_jax.auditing import analysis, comparison, requirements
from agls_jax.auditing.sample import Sample
from agls_jax.auditing.verdict import Result
from agls_jax.commands import prediction_files
from agls_jax.errors import InputError
from agls_jax.files.writing import write_csv, write_json
from agls_jax.report.audit import audit_page
from agls_jax.report.comparison import comparison_page
from agls_jax.report.html import write_page
from agls_jax.report.page import Page
from agls_jax.report.text import format_page
from agls_jax.wording import some

REQUIREMENT_FAILED = 1

_PAGE, _DATA, _CHANGES = "report.html", "audit.json", "changes.csv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    prediction_files.add_arguments(parser)
    add = parser.add_argument
    add("--bins", type=int, default=analysis.Options.bins, help="for ECE and its kin (15)")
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
    add("--out", metavar="DIR", help=f"write {_PAGE}, its plots and {_DATA} here")
    add("--json", action="store_true", help="print one JSON object in place of the tables")


def _names(files: list[str]) -> list[str]:
    """Each file's last part, or as much more as it takes to tell them apart."""
    for names in ([Path(file).name for file in files], files):
        if len(set(names)) == len(names):
            return names
    return [f"{file} ({place})" for place, file in enumerate(files, 1)]


def _audit(args: argparse.Namespace, options: analysis.Options) -> Result:
    target = prediction_files.read_target(args)
    reference = prediction_files.read_reference(args, target) if args.reference else None
    return analysis.audit(target, reference, options)


def _compare(args: argparse.Namespace, options: analysis.Options) -> Result:
    if len(args.files) < 2:
        raise InputError("--compare needs two or more files: the old model, then its rivals")
    if args.reference or args.reference_labels or args.agreement_temperature:
        raise InputError(
            "--compare fits nothing, so it takes no --reference or --agreement-temperature: "
            "run 'agls calibrate' on each model first"
        )
    rivals = predictions.read_rivals(args.files, **prediction_files.read_options(args, args.labels))
    return comparison.compare(_names(args.files), list(map(Sample.of, rivals)), options.bins)


def _check_out(args: argparse.Namespace, out: Path) -> None:
    if out.suffix == ".html" or (out.exists() and not out.is_dir()):
        raise InputError(f"--out takes a folder to write {_PAGE} in, not a file such as {out}")
    if (out / "history.jsonl").exists():
        raise InputError(f"{out} is a run's folder, with its own {_PAGE}: choose another --out")
    prediction_files.protect_inputs(args, (out / name for name in (_PAGE, _DATA, _CHANGES)))


def _without_curves(result: Result) -> Result:
    kept = {key: value for key, value in result.items() if key != "curves"}
    if "models" in kept:
        kept["models"] = list(map(_without_curves, kept["models"]))
    return kept


def _write(result: Result, page: Page, out: Path) -> None:
    write_page(page, out / _PAGE, out / "plots")
    write_json(out / _DATA, _without_curves(result))
    if "models" in result:
        columns = ["row", "id", "label", "before", "after"]
        rows = (
            [model["name"], outcome, *(example[column] for column in columns)]
            for model in result["models"][1:]
            for outcome in ("broken", "fixed")
            for example in model["versus_first"][outcome] or ()
        )
        write_csv(out / _CHANGES, ["model", "outcome", *columns], rows)
    print(f"wrote {out / _PAGE}", file=sys.stderr)


def run(args: argparse.Namespace) -> int:
    options = analysis.Options(args.risk, args.coverage, args.bins, args.agreement_temperature)
    required = [requirements.parse(text, args.compare) for text in args.require]
    out = Path(args.out).expanduser() if args.out else None
    if out:
        _check_out(args, out)

    result = (_compare if args.compare else _audit)(args, options)
    result["requirements"] = checks = requirements.check(required, result)
    page = (
        comparison_page(result) if args.compare else audit_page(result, some(_names(args.files), 3))
    )
    if out:
        _write(result, page, out)
    if args.json:
        print(json.dumps(_without_curves(result), indent=2, allow_nan=False))
    else:
        print(format_page(page))
    failed = [check for check in checks if not check["passed"]]
    for check in failed:
        whose = f" for {check['model']}" if check["model"] else ""
        found = check["reason"] or f"it is {check['value']:.6g}"
        print(f"agls: {check['requirement']} failed{whose}: {found}", file=sys.stderr)
    return REQUIREMENT_FAILED if failed else 0
