"""Compiler options that were measured to help on a CPU. They change results only in rounding."""

import functools
from typing import Any

import jax

from agls_jax.runtime.machine import cores, has_avx512

Options = dict[str, Any]


def for_devices(devices: int) -> Options:
    """Options for a program on so many devices. With one for each core, it uses no threads."""
    vectors = _if_known(xla_cpu_prefer_vector_width=512)  # XLA leaves half of AVX-512 unused.
    if devices < cores():
        return vectors
    return vectors | _if_known(
        xla_disable_hlo_passes="cpu-parallel-task-assigner", xla_cpu_multi_thread_eigen=False
    )


def for_backbone(threads: int) -> Options:
    """Options for a backbone. With AVX-512 it is faster without YNNPACK's matrix products.

    With AVX2 it is not, and XLA's other products round an image by its place in the batch.
    """
    options = for_devices(threads)
    if not has_avx512():
        return options
    return options | _if_known(xla_cpu_experimental_ynn_fusion_type="LIBRARY_FUSION_TYPE_REDUCE")


def for_few_calls() -> Options:
    """No optimisation, for programs such as initialisers, where it costs more than it saves."""
    return _if_known(xla_backend_optimization_level=0)


@functools.cache
def _if_known(**options: Any) -> Options:
    """The options, or none off a CPU or if this XLA refuses them: any release may drop one."""
    if jax.default_backend() != "cpu":
        return {}
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return options
