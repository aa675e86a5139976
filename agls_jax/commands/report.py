"""Rebuilds a run's report, merges a study's shards, or sets several runs side by side.

agls report runs/cifar10
agls report runs/pass1 --no-images --out=shared.html
agls report runs/ggde/shard* --out=runs/ggde/merged
agls report runs/a runs/b --out=comparison.html
agls report runs/lr/* --out=lr.html

Runs that differ only in seed are one setting. Each setting's means and standard deviations
also go into a CSV beside the page: lr.csv for lr.html.
"""

import argparse
import shlex
import sys
from pathlib import Path

from agls_jax.errors import InputError
from agls_jax.report import sweep, sweep_figures, terminal_summary, write_run_report
from agls_jax.report.html import write_page
from agls_jax.report.saved_run import SavedRun
from agls_jax.report.side_by_side import side_by_side_page
from agls_jax.report.text import format_page, printable
from agls_jax.runs import ownership
from agls_jax.runs.folder import RunFolder
from agls_jax.wording import some

_SIDE_BY_SIDE = "comparison.html"
_MERGED = "merged"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run's folder")
    parser.add_argument(
        "--out",
        metavar="PATH",
        help=f"an .html file (default: the run's report.html, or {_SIDE_BY_SIDE} for several); "
        f"for shards, the folder to merge them into (default: {_MERGED}, beside them)",
    )
    parser.add_argument(
        "--no-images",
        action="store_true",
        help="leave out the thumbnails of your images and their file names, for a page to share",
    )


def run(args: argparse.Namespace) -> int:
    out = Path(args.out).expanduser() if args.out else None
    to_folder = out is not None and out.suffix.lower() not in (".html", ".htm")
    folders = {Path(name).expanduser().resolve(): name for name in args.runs}.values()
    runs, unreadable = _read(_without_strays(list(folders)))
    for run in (run for run in runs if run.lacking):
        print(f"warning: {run.folder.path}: {run.lacking}", file=sys.stderr)
    paths = [run.folder.path for run in runs]
    shards = [run.folder for run in runs if _is_shard(run)]
    if len(shards) > 1 or (shards and to_folder):
        beside = shards[0].path.resolve().parent / _MERGED
        merged, html = (out, None) if out and to_folder else (beside, out)
        ownership.protect(filter(None, [merged, html]), paths, page_of=merged)
        _merge(shards, RunFolder(merged), html)
        merging = {merged.resolve(), *(shard.path.resolve() for shard in shards)}
        _skipping([str(path) for path in paths if path.resolve() not in merging], "a shard")
        return 0
    if to_folder:
        raise InputError(f"--out must be an .html file, not {out}")
    if len(runs) == 1 and not unreadable:
        ownership.protect([out or runs[0].folder.report], paths, page_of=paths[0])
        print(f"wrote {write_run_report(paths[0], out, images=not args.no_images)}")
    else:
        _side_by_side(runs, unreadable, out or Path(_SIDE_BY_SIDE))
    return 0


def _is_shard(run: SavedRun) -> bool:
    return run.settings.get("study.num_shards", 1) > 1


def _read(names: list[str]) -> tuple[list[SavedRun], list[str]]:
    """Returns the readable runs, and why the others are not.

    A path that does not exist is refused, and so is any unreadable folder among shards.
    """
    runs, reasons = [], []
    for folder in map(RunFolder, names):
        try:
            runs.append(SavedRun.read(folder.path))
        except InputError as error:
            if not folder.path.exists():
                raise
            reasons.append(f"{error}{_runs_inside(folder)}")
    if reasons and (not runs or any(map(_is_shard, runs))):
        raise InputError(reasons[0])
    for reason in reasons:
        print(printable(f"warning: left out, since {reason}"), file=sys.stderr)
    return runs, reasons


def _runs_inside(folder: RunFolder) -> str:
    if folder.config.exists() or not any(folder.path.glob(f"*/{folder.config.name}")):
        return ""
    return f". For the runs inside it, give {shlex.quote(str(folder.path))}/*"


def _skipping(names: list[str], kind: str) -> None:
    if names:
        print(printable(f"skipped, as not {kind}: {some(names)}"), file=sys.stderr)


def _without_strays(names: list[str]) -> list[str]:
    """Leaves out what else a glob catches: files, and folders that hold no file of a run's."""
    folders = {name: RunFolder(name) for name in names}
    strays = [name for name, each in folders.items() if each.path.exists() and not each.existing()]
    if len(strays) == len(names):
        return names
    _skipping(strays, "a run folder")
    return [name for name in names if name not in strays]


def _why_kept(table: Path, runs: list[Path]) -> str:
    """Why the table of settings may not be written there, if it may not."""
    try:
        ownership.protect([table], runs)
    except InputError:
        return "belongs to a run"
    return "" if sweep_figures.may_replace(table) else "holds something else"


def _side_by_side(runs: list[SavedRun], unreadable: list[str], out: Path) -> None:
    table, paths = out.with_suffix(".csv"), [run.folder.path for run in runs]
    ownership.protect([out], paths)
    settings = sweep.group(runs)
    page = side_by_side_page(runs, settings, unreadable)
    write_page(page, out)
    kept = _why_kept(table, paths)
    if not kept:
        sweep_figures.write(settings, table)
    print(format_page(page), end="\n\n")
    print(f"wrote {out}", *[f"wrote {table}"] * (not kept), sep="\n")
    if kept:
        remedy = "For the table of settings, choose another --out"
        print(f"warning: {table} {kept}, and is not written. {remedy}", file=sys.stderr)


def _merge(shards: list[RunFolder], merged: RunFolder, page: Path | None) -> None:
    from agls_jax.tasks.studies.merge import merge  # Imports JAX, which reports need not wait for.

    merge(shards, merged)
    write_run_report(merged.path)
    if page:
        write_run_report(merged.path, page)
    print(terminal_summary.describe(merged.read_summary(), merged.path))
