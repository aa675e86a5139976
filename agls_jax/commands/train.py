"""Runs a config's task: trains an ensemble, with or without AGLS, or runs a study.

Run the same command again to resume. Exit status: 0 done, 2 bad input, 75 stopped by a signal or
the time limit, with any training saved.
"""

import argparse
import contextlib
import os
from pathlib import Path
from typing import NoReturn

from agls_jax.commands import options
from agls_jax.config import StudyConfig
from agls_jax.errors import ending
from agls_jax.progress import Event, Progress
from agls_jax.runtime import signals

rewrite_arguments = options.gather_overrides


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_arguments(parser)
    parser.add_argument("--workdir", metavar="DIR", help="the run folder (default: runs/PRESET)")
    parser.add_argument(
        "--tensorboard", action="store_true", help="also log to the run's tensorboard folder"
    )
    options.add_host_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with signals.stopping(_exit_now):
        _train(args)
    return 0


def _train(args: argparse.Namespace) -> None:
    config = options.read(args)
    workdir = Path(args.workdir or _default_workdir(args.config, config.study)).expanduser()

    # These import JAX, which --help and a misspelt key should not wait for.
    from agls_jax import tasks
    from agls_jax.commands import next_steps, tensorboard
    from agls_jax.commands.display import Display
    from agls_jax.report import terminal_summary
    from agls_jax.runtime import devices, hosts, peers
    from agls_jax.tasks import runner

    members = None if tasks.lookup(config).is_study else config.ensemble.size
    cluster = peers.Cluster(args.distributed, args.coordinator, args.num_processes, args.process_id)
    with contextlib.ExitStack() as held:
        held.enter_context(peers.joined(cluster, _exit_now))
        display = held.enter_context(Display())
        listeners: list[Progress] = [display]
        devices.start(members, display)
        if args.tensorboard and hosts.is_writer():
            listeners.append(held.enter_context(tensorboard.logger(workdir / "tensorboard")))

        def progress(event: Event) -> None:
            for listener in listeners:
                listener(event)

        summary = runner.run(config, workdir, progress, flags=options.flags(args))
    if hosts.is_writer():
        print(terminal_summary.describe(summary, workdir, display.warnings))
        if "table" not in summary and (
            steps := next_steps.after_training(workdir, vars(config.data), summary)
        ):
            print(steps)


def _exit_now(cause: BaseException) -> NoReturn:
    """Exits at once as `main` would on `cause`. A signal handler or a thread cannot raise it."""
    status, line = ending(cause)
    with contextlib.suppress(OSError):
        os.write(2, f"{line}\n".encode(errors="backslashreplace"))
    os._exit(status)


def _default_workdir(preset: str | None, study: StudyConfig) -> Path:
    name = Path(preset or "default").name.replace(".py", "").replace(":", "_")
    return Path("runs", name, f"shard{study.shard}" if study.num_shards > 1 else "")
