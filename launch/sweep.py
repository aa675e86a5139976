#!/usr/bin/env python3
"""Prints an agls command for each point of a grid and each shard, one a line. Runs nothing.

    launch/sweep.py --workdir=runs/rates --vary seed 0 1 2 --vary train.learning_rate 0.1 0.05 \\
        -- agls --config=cifar100 > jobs.txt

Give the file to launch/local.sh or launch/slurm_array.sh. Then `agls report runs/rates/*`
gives each setting's mean and spread over its seeds.
"""

import argparse
import hashlib
import itertools
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from agls_jax import tasks
from agls_jax.commands import options, train
from agls_jax.config.user_imports import user_traceback
from agls_jax.errors import InputError
from agls_jax.files.locations import require_local


def expand(
    command: list[str], grid: dict[str, list[str]], shards: int, root: Path
) -> Iterator[str]:
    """Yields the lines: commands, and after a study's shards a comment on how to merge them."""
    program = list(itertools.takewhile(lambda word: not word.startswith("--"), command))
    for values in itertools.product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        workdir = root / ",".join(f"{key}={_folder_name(value)}" for key, value in point.items())
        folders = [workdir / f"shard{i}" for i in range(shards)] if shards > 1 else [workdir]
        for shard, folder in enumerate(folders):
            part = {"study.shard": shard, "study.num_shards": shards} if shards > 1 else {}
            flags = [f"--config.{key}={value}" for key, value in {**point, **part}.items()]
            _check([*command[len(program) :], *flags])
            yield _line([*command, *flags, f"--workdir={folder}"])
        if shards > 1:
            merge = [*program, "report", *map(str, folders), f"--out={workdir / 'merged'}"]
            yield f"# then: {_line(merge)}"


def _check(flags: list[str]) -> None:
    """Finds a misspelt key or a bad value now, rather than after hours in a queue."""
    parser = argparse.ArgumentParser(prog="agls", allow_abbrev=False)
    train.add_arguments(parser)
    args = parser.parse_args(options.gather_overrides(flags))
    if args.workdir:
        raise InputError("put --workdir before the --, so that each job gets a folder inside it")
    config = options.read(args)
    tasks.lookup(config)(config)


def _folder_name(value: str) -> str:
    """Returns a safe name that no other value has, and that stays the same as the sweep grows."""
    if re.fullmatch(r"[\w.+-]{1,40}", value):
        return value
    digest = hashlib.sha256(value.encode(errors="replace")).hexdigest()[:8]
    return "-".join([*re.findall(r"[\w.]+", value[-30:]), digest])


def _line(words: list[str]) -> str:
    return shlex.join(words).replace("\n", "'$'\\n''")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--workdir", type=Path, required=True, help="gets a folder for each job")
    parser.add_argument(
        "--vary",
        nargs="+",
        action="append",
        default=[],
        metavar=("KEY", "VALUE"),
        help="a config key and its values; repeat it for a grid",
    )
    parser.add_argument("--shards", type=int, default=1, help="divide a study into this many jobs")
    parser.add_argument("command", nargs="+", help="after --: agls and the flags that jobs share")
    args = parser.parse_args()
    grid = {key: list(dict.fromkeys(values)) for key, *values in args.vary}
    if len(grid) < len(args.vary) or not all(grid.values()):
        parser.error("give each key once, with its values after spaces: --vary seed 0 1 2")
    if args.command[0].startswith("-") or args.shards < 1:
        parser.error("the command starts with the program, agls, and --shards is at least 1")
    try:
        require_local("--workdir", args.workdir)
        print(*expand(args.command, grid, args.shards, args.workdir.expanduser()), sep="\n")
    except InputError as error:
        parser.exit(2, f"{Path(sys.argv[0]).name}: error: {error}\n")
    except Exception as error:
        if traceback := user_traceback(error):
            parser.exit(2, traceback)
        raise


if __name__ == "__main__":
    main()
