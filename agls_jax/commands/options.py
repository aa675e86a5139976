"""The flags of the commands that train: `--config`, its overrides, and the hosts."""

import argparse

from agls_jax.config import Config
from agls_jax.config.presets import presets
from agls_jax.config.validation import resolve
from agls_jax.errors import InputError

_PREFIX = "--config."
_OVERRIDE = "--config.KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        metavar="PRESET",
        help=f"a Python file with get_config(), or one of {', '.join(presets())}",
    )
    parser.add_argument(
        _OVERRIDE,
        dest="overrides",
        metavar="VALUE",
        action="append",
        default=[],
        help="override one key, as in --config.train.epochs=20",
    )


def add_host_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts, which must share the workdir")
    group.add_argument(
        "--distributed", action="store_true", help="find the other processes from Slurm or the TPU"
    )
    group.add_argument("--coordinator", metavar="HOST:PORT", help="or name process 0's address,")
    group.add_argument("--num-processes", type=int, metavar="N", help="how many there are,")
    group.add_argument("--process-id", type=int, metavar="I", help="and which this one is")


def gather_overrides(argv: list[str]) -> list[str]:
    """Rewrites each `--config.a.b=VALUE` as the one flag that the parser knows."""
    gathered, words = [], list(argv)
    while words:
        word = words.pop(0)
        if word.startswith(_PREFIX):
            if "=" not in word:  # The value is the next word; a flag on its own is true.
                follows = words and not words[0].startswith("--")
                word += f"={words.pop(0) if follows else True}"
            word = f"{_OVERRIDE}={word.removeprefix(_PREFIX)}"
        gathered.append(word)
    return gathered


def flags(args: argparse.Namespace) -> list[str]:
    """The words that give this config again."""
    preset = [] if args.config is None else [f"--config={args.config}"]
    return [*preset, *(_PREFIX + word for word in args.overrides)]


def read(args: argparse.Namespace) -> Config:
    if args.config is None and not args.overrides:
        raise InputError("say what to run, as in 'agls --config=digits' (see 'agls --help')")
    pairs = [word.split("=", 1) for word in args.overrides]
    overrides = dict(pairs)
    for name in ("data.labels", "data.shifted"):  # Given twice, these mean both paths.
        if len(paths := [value for key, value in pairs if key == name and value]) > 1:
            overrides[name] = ",".join(paths)
    return resolve(args.config, overrides)
