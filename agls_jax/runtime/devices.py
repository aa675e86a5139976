"""Starts JAX for a command. Only the command line does this: the Python API takes JAX as it is."""

import os
import tempfile
import warnings
from pathlib import Path

import jax
from absl import logging

from agls_jax.progress import Message, Progress
from agls_jax.runtime.allocator import keep_freed_memory
from agls_jax.runtime.machine import cores


def start(members: int | None, progress: Progress) -> None:
    """Makes a CPU device of each core, up to one for each of `members`."""
    logging.set_verbosity(logging.ERROR)  # TFDS logs every small step through Abseil.
    keep_freed_memory()
    if jax.config.values["jax_num_cpu_devices"] < 0 and "device_count" not in os.environ.get(
        "XLA_FLAGS", ""
    ):
        try:
            jax.config.update("jax_num_cpu_devices", min(members or cores(), cores()))
        except RuntimeError:
            progress(Message("JAX has started already: using the devices that it has"))
    _keep_compiled_programs(progress)
    if jax.default_backend() == "cpu" and _has_unused_gpu():
        progress(
            Message(
                "This machine has an NVIDIA GPU, but JAX cannot use it and will run on the CPU. "
                "Install this package's extra [cuda] or [cuda13], and check the driver.",
                "warning",
            )
        )


def _keep_compiled_programs(progress: Progress) -> None:
    """Spares a resumed or repeated run its compiling, unless the user has set JAX's own cache."""
    # JAX only warns of an entry that it cannot read or write. XLA's autotuning folder would fail.
    warnings.filterwarnings("default", "Error (reading|writing) persistent compilation cache")
    if "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES" not in os.environ:
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
    # Only process 0 writes entries. Where it alone finds one, the others wait for its autotuning.
    if jax.config.values["jax_compilation_cache_dir"] is not None or jax.process_count() > 1:
        return
    try:
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        folder = home / "agls_jax" / "compiled"
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(b"room")
    except (OSError, RuntimeError) as error:  # The latter: this user has no home.
        progress(
            Message(f"compiled steps will not be kept ({error}): set JAX_COMPILATION_CACHE_DIR")
        )
    else:
        jax.config.update("jax_compilation_cache_dir", str(folder))


def _has_unused_gpu() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    chose_cpu = jax.config.values["jax_platforms"] == "cpu"
    return not (hidden or chose_cpu) and any(Path("/dev").glob("nvidia[0-9]*"))
