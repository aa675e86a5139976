"""Rebuilds a run's report from its saved files, or sets several runs side by side.

agls report runs/cifar10
agls report runs/a runs/b --out=comparison.html
"""

import argparse
from pathlib import Path

from agls_jax.commands.tables import format_page
from agls_jax.errors import InputError
from agls_jax.report import write_run_report
from agls_jax.report.html import write_page
from agls_jax.report.saved_run import SavedRun
from agls_jax.report.side_by_side import side_by_side_page

_SIDE_BY_SIDE = "comparison.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run's folder")
    parser.add_argument(
        "--out",
        metavar="FILE",
        help=f"an .html file (default: the run's report.html, or {_SIDE_BY_SIDE} for several)",
    )


def run(args: argparse.Namespace) -> int:
    out = Path(args.out).expanduser() if args.out else None
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must be an .html file, not {out}")
    folders = list({Path(name).expanduser().resolve(): name for name in args.runs}.values())
    if len(folders) == 1:
        out = write_run_report(folders[0], out)
    else:
        page = side_by_side_page([SavedRun.read(folder) for folder in folders])
        out = out or Path(_SIDE_BY_SIDE)
        write_page(page, out)
        print(format_page(page), end="\n\n")
    print(f"wrote {out}")
    return 0
