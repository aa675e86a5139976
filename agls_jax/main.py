"""The `agls` program: picks the command, and turns its ending into an exit status."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from agls_jax import __version__
from agls_jax.errors import InputError, Stopped, suggest

BAD_INPUT = 2
STOPPED = 75  # EX_TEMPFAIL: try again later.
INTERRUPTED = 130
BROKEN_PIPE = 141

_COMMANDS = {
    "check": "look at a config's data and estimate its cost; trains nothing",
    "predict": "label new images with a finished run",
    "suggest": "list the images most worth labelling, or a sample that proves the accuracy",
    "export": "write a finished run's model as one ONNX file",
    "audit": "measure how far saved predictions can be trusted",
    "calibrate": "fit a calibrator to saved predictions, or apply one",
    "report": "rebuild a report, merge a study's shards, or set runs side by side",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see '{self.prog} --help')")


def _run(argv: list[str]) -> int:
    """Runs a module of `commands`, imported only now so that an audit never waits for JAX."""
    if argv and not argv[0].startswith("-"):
        name = argv.pop(0)
        if name not in _COMMANDS:
            raise InputError(f"there is no command '{name}': {suggest(name, _COMMANDS)}")
        parser = _Parser(prog=f"agls {name}", allow_abbrev=False)
    else:
        name = "train"
        rows = "".join(f"\n  agls {command:<11}{text}" for command, text in _COMMANDS.items())
        parser = _Parser(prog="agls", allow_abbrev=False, epilog=f"other commands:{rows}")
        parser.add_argument("--version", action="version", version=f"agls_jax {__version__}")
    command = importlib.import_module(f"agls_jax.commands.{name}")
    parser.description = command.__doc__
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    command.add_arguments(parser)
    rewrite = getattr(command, "rewrite_arguments", list)
    return command.run(parser.parse_intermixed_args(rewrite(argv)))


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the program and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A path that the locale cannot spell.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except Stopped as stopped:
        print(f"agls: {stopped}", file=sys.stderr)
        return STOPPED
    except KeyboardInterrupt:
        print("agls: interrupted", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        from agls_jax.config.user_imports import user_traceback  # An audit needs no config.

        if traceback := user_traceback(error):
            print(f"{traceback}agls: error: your own code raised the above", file=sys.stderr)
        elif isinstance(error, InputError | OSError):
            print(f"agls: error: {error}", file=sys.stderr)
        else:
            raise
        return BAD_INPUT


if __name__ == "__main__":
    sys.exit(main())
