"""Starts JAX for a command. Only the command line does this: the Python API takes JAX as it is."""

import os
from pathlib import Path
from typing import NamedTuple

import jax
from absl import logging

from agls_jax.errors import InputError
from agls_jax.progress import Message, Progress
from agls_jax.runtime.allocator import keep_freed_memory
from agls_jax.runtime.compiler_options import cores

_LOOPBACK = ("127.0.0.1", "localhost")


class Cluster(NamedTuple):
    """How to find the other processes: `detect` them, or be given the rest."""

    detect: bool
    coordinator: str | None
    num_processes: int | None
    process_id: int | None


def start(members: int | None, progress: Progress, cluster: Cluster | None = None) -> None:
    """Makes a CPU device of each core, up to one for each of `members`, and joins any hosts."""
    logging.set_verbosity(logging.ERROR)  # Orbax and TFDS log every small step through Abseil.
    keep_freed_memory()
    _keep_compiled_programs()
    if jax.config.values["jax_num_cpu_devices"] < 0 and "device_count" not in os.environ.get(
        "XLA_FLAGS", ""
    ):
        try:
            jax.config.update("jax_num_cpu_devices", min(members or cores(), cores()))
        except RuntimeError:
            progress(Message("JAX has started already: using the devices that it has"))
    if cluster is not None:
        _join(*cluster)
    if jax.default_backend() == "cpu" and _has_unused_gpu():
        progress(
            Message(
                "This machine has an NVIDIA GPU, but JAX cannot use it and will run on the CPU. "
                "Install this package's extra [cuda] or [cuda13], and check the driver.",
                "warning",
            )
        )


def _keep_compiled_programs() -> None:
    """Spares a resumed or repeated run its compiling, unless the user has set JAX's own cache."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        jax.config.update("jax_compilation_cache_dir", str(home / "agls_jax" / "compiled"))


def _has_unused_gpu() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    chose_cpu = jax.config.values["jax_platforms"] == "cpu"
    return not (hidden or chose_cpu) and any(Path("/dev").glob("nvidia[0-9]*"))


def _join(detect: bool, coordinator: str | None, processes: int | None, index: int | None) -> None:
    explicit = (coordinator, processes, index)
    if explicit == (None, None, None):
        if detect:
            try:
                jax.distributed.initialize()
            except ValueError as error:
                raise InputError(
                    f"--distributed found no cluster ({error}): start it with srun or on a TPU, or "
                    "give --coordinator, --num-processes and --process-id"
                ) from error
        return
    if coordinator is None or index is None or not 0 <= index < (processes or 0):
        raise InputError(
            "give --coordinator=HOST:PORT, --num-processes=N and --process-id=I together, with I "
            "from 0 to N - 1"
        )
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdigit()):
        raise InputError(f"--coordinator must be HOST:PORT, not '{coordinator}'")
    jax.distributed.initialize(
        *explicit,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator if host in _LOOPBACK else None,
    )
