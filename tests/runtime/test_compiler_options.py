import jax
import pytest

from agls_jax.runtime import compiler_options, machine


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the options are for CPUs")
def test_threads_are_given_up_only_when_every_core_has_a_device():
    assert compiler_options.for_devices(machine.cores())["xla_cpu_multi_thread_eigen"] is False
    assert compiler_options.for_devices(machine.cores() - 1) == {"xla_cpu_prefer_vector_width": 512}


def test_an_option_that_xla_has_dropped_is_left_out():
    assert compiler_options._if_known(xla_no_longer_an_option=True) == {}


def test_without_avx512_a_backbone_keeps_the_default_matrix_products(monkeypatch):
    monkeypatch.setattr(compiler_options, "has_avx512", lambda: False)
    assert compiler_options.for_backbone(1) == compiler_options.for_devices(1)
