"""Compiler options that were measured to help on a CPU. They change results only in rounding."""

import functools
import platform
from typing import Any

import jax

from agls_jax.runtime.machine import cores

Options = dict[str, Any]


def for_devices(devices: int) -> Options:
    """Once each core has a device, splitting an operation over threads only adds waiting."""
    vectors = _if_known(xla_cpu_prefer_vector_width=512)  # XLA leaves half of AVX-512 unused.
    if devices < cores():
        return vectors
    return vectors | _if_known(
        xla_disable_hlo_passes="cpu-parallel-task-assigner", xla_cpu_multi_thread_eigen=False
    )


def for_backbone(threads: int) -> Options:
    """On x86, XLA's older matrix products are a tenth faster at its shapes than YNNPACK's."""
    options = for_devices(threads)
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return options
    return options | _if_known(xla_cpu_experimental_ynn_fusion_type="LIBRARY_FUSION_TYPE_REDUCE")


def for_few_calls() -> Options:
    """Optimising ResNet-18's initialiser takes several times as long as it saves."""
    return _if_known(xla_backend_optimization_level=0)


@functools.cache
def _if_known(**options: Any) -> Options:
    """XLA may drop an option in any release, and must not then stop a run."""
    if jax.default_backend() != "cpu":
        return {}
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return options
