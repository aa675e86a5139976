"""The `agls` program: picks the command, and turns its ending into an exit status."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from agls_jax import __version__
from agls_jax.errors import BAD_INPUT, InputError, Stopped, ending, suggest
from agls_jax.errors import INTERRUPTED as INTERRUPTED  # Version 0.1.0 had these two here.
from agls_jax.errors import STOPPED as STOPPED
from agls_jax.files import locations, memory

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

_PATHS = {
    "run": "RUN",
    "runs": "RUN",
    "input": "INPUT",
    "files": "FILE",
    **{name: f"--{name}" for name in ("workdir", "out", "module", "calibrator", "labels")},
    "reference": "--reference",
    "reference_labels": "--reference-labels",
}
_FEWER_ROWS = "give a random sample of the rows, or save the scores as float32 in an .npz"
_TO_SPARE_MEMORY = {
    "train": memory.SMALLER_RUN,
    "check": "lower data.image_size, train.batch_size or ensemble.members_per_device",
    "predict": "give the input in several parts",
    "suggest": "give a random part of the pile",
    "audit": _FEWER_ROWS,
    "calibrate": _FEWER_ROWS,
    "report": "give fewer runs at a time",
    "export": "export on another machine, to which the run's model folder can be copied",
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
    args = parser.parse_intermixed_args(rewrite(argv))
    for dest, flag in _PATHS.items():
        locations.require_local(flag, getattr(args, dest, None))
    return command.run(args)


def _out_of_memory(error: Exception, argv: list[str]) -> str:
    if isinstance(error, memory.OutOfMemory):
        return str(error)
    advice = _TO_SPARE_MEMORY[argv[0] if argv and argv[0] in _COMMANDS else "train"]
    detail = memory.detail(error)
    if "while reading the image" in detail:
        advice = "shrink or remove that image"
    limits = "ulimit -v or -u" if "thread" in detail else "ulimit -v"
    return (
        f"ran out of memory{f' ({detail})' if detail else ''}. Allow it more (see Slurm's --mem, "
        f"or {limits}), or {advice}"
    )


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the program and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A path that the locale cannot spell.
        sys.stdout.reconfigure(errors="backslashreplace")
    argv = list(sys.argv[1:] if argv is None else argv)
    try:
        return _run(argv.copy())
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (Stopped, KeyboardInterrupt) as cause:
        status, line = ending(cause)
        print(line, file=sys.stderr)
        return status
    except Exception as error:
        if memory.ran_out(error):  # First, since even an import may fail now.
            print(f"agls: error: {_out_of_memory(error, argv)}", file=sys.stderr)
            return BAD_INPUT
        from agls_jax.config.user_imports import user_traceback  # An audit needs no config.

        if traceback := user_traceback(error):
            print(f"{traceback}agls: error: your own code raised the above", file=sys.stderr)
        elif isinstance(error, InputError | OSError):
            notes = getattr(error, "__notes__", ()) if isinstance(error, OSError) else ()
            print(f"agls: error: {error}", *notes, sep=". ", file=sys.stderr)
        else:
            raise
        return BAD_INPUT


if __name__ == "__main__":
    sys.exit(main())
