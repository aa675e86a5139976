import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from agls_jax.networks.conv import stock
from agls_jax.networks.lowerings import LOWERINGS, default_lowering
from agls_jax.runtime.dispatch import count_flops
from tests.networks.helpers import assert_close, normal


def conv(x, kernel, stride, lowering):
    return LOWERINGS[lowering].conv(x, kernel, stride)


def reference(x, kernel, stride):
    pad = [(len(kernel) // 2,) * 2] * 2
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), pad, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def value_and_gradients(function, x, kernel):
    y, pullback = jax.vjp(function, x, kernel)
    return y, pullback(normal(*y.shape))


@pytest.mark.parametrize(
    ("height", "width", "channels", "size", "stride"),
    [
        (8, 4, 256, 3, 1),  # whole tiles, and long sums
        (7, 9, 8, 3, 1),  # tiles that overhang
        (5, 6, 8, 3, 1),
        (2, 2, 8, 3, 1),
        (2, 3, 8, 3, 1),
        (1, 1, 8, 3, 1),
        (1, 5, 8, 3, 1),
        (5, 6, 1, 3, 1),
        (7, 4, 8, 3, 2),
        (2, 1, 8, 3, 2),
        (9, 2, 3, 7, 2),
        (5, 4, 8, 1, 2),
        (3, 8, 3, 3, 1),  # blocks of four columns
        (5, 15, 3, 7, 2),
    ],
)
def test_cpu_lowering_equals_lax_conv(height, width, channels, size, stride):
    operands = normal(3, height, width, channels), normal(size, size, channels, 5)
    ours = functools.partial(conv, stride=stride, lowering="cpu")
    theirs = functools.partial(reference, stride=stride)
    evaluate = jax.jit(value_and_gradients, static_argnums=0)
    assert_close(evaluate(ours, *operands), evaluate(theirs, *operands))


@pytest.mark.parametrize("batch", [32, 37])
def test_a_batch_in_chunks_equals_lax_conv(batch):
    x, kernels = normal(batch, 30, 28, 8), normal(2, 3, 3, 8, 32)
    ours, theirs = (
        jax.jit(jax.vmap(functools.partial(value_and_gradients, function), (None, 0)))
        for function in (lambda *a: conv(*a, 1, "cpu"), lambda *a: reference(*a, 1))
    )
    assert "stablehlo.while" in ours.lower(x, kernels).as_text()
    assert_close(ours(x, kernels), theirs(x, kernels))


@pytest.mark.parametrize("lowering", LOWERINGS)
@pytest.mark.parametrize(("stride", "shared_input"), [(1, False), (2, True)])
def test_a_stack_equals_its_members_alone(lowering, stride, shared_input):
    x, kernels = normal(2, 4, 5, 3, 8), normal(2, 3, 3, 8, 6)
    ours = functools.partial(conv, stride=stride, lowering=lowering)
    theirs = functools.partial(reference, stride=stride)
    stack = jax.vmap(functools.partial(value_and_gradients, ours), (None if shared_input else 0, 0))
    stacked = jax.jit(stack)(x[0] if shared_input else x, kernels)
    for m in range(2):
        alone = value_and_gradients(theirs, x[0 if shared_input else m], kernels[m])
        assert_close(jax.tree.map(lambda leaf, m=m: leaf[m], stacked), alone)


@pytest.mark.parametrize(("lowering", "grouped"), [("grouped", True), ("per_member", False)])
def test_only_the_grouped_lowering_groups_the_members(lowering, grouped):
    gradients = jax.grad(lambda x, kernel: conv(x, kernel, 1, lowering).var(), (0, 1))
    lowered = jax.jit(jax.vmap(gradients)).lower(normal(3, 4, 4, 2, 5), normal(3, 3, 3, 5, 6))
    assert ("group_count = 3" in lowered.as_text()) == grouped


@pytest.mark.parametrize(("platform", "batch_groups"), [("cuda", 1), ("tpu", 0)])
def test_on_a_gpu_the_kernels_gradient_has_the_form_that_xla_gives_to_cudnn(platform, batch_groups):
    gradients = jax.grad(lambda x, kernel: conv(x, kernel, 1, "grouped").var(), (0, 1))
    traced = jax.jit(jax.vmap(gradients)).trace(normal(3, 4, 4, 2, 5), normal(3, 3, 3, 5, 6))
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert text.count("stablehlo.convolution") == 3
    assert text.count("batch_group_count = 3") == batch_groups


@pytest.mark.parametrize(
    ("size", "stride", "axes"), [(3, 1, (0, 0)), (7, 2, (None, 0)), (1, 2, (0, None))]
)
def test_a_gpus_gradients_equal_lax_convs(size, stride, axes, monkeypatch):
    taken = []

    def as_on_a_gpu(*args, cuda, default):
        taken.append(cuda)
        return cuda(*args)

    monkeypatch.setattr(lax, "platform_dependent", as_on_a_gpu)
    stacks = normal(2, 4, 9, 6, 3), normal(2, size, size, 3, 5)
    operands = [each if axis == 0 else each[0] for each, axis in zip(stacks, axes, strict=True)]
    ours, theirs = (
        jax.jit(jax.vmap(functools.partial(value_and_gradients, function), axes))(*operands)
        for function in (lambda *a: stock.conv(*a, stride), lambda *a: reference(*a, stride))
    )
    assert taken
    assert_close(ours, theirs)


@pytest.mark.parametrize("lowering", ["grouped", "per_member"])
def test_an_accelerators_convolutions_count_towards_the_size_of_a_dispatch(lowering):
    operands = normal(2, 4, 6, 7), normal(3, 3, 7, 5)
    flops = count_flops(lambda *a: conv(*a, 1, lowering), *operands)
    assert flops == 2 * (2 * 4 * 6 * 5) * (3 * 3 * 7)


@pytest.mark.parametrize("lowering", LOWERINGS)
def test_bfloat16_is_rounded_only_once(lowering):
    x, kernel = (a.astype(jnp.bfloat16) for a in (normal(3, 4, 4, 32), normal(3, 3, 32, 5)))
    y = conv(x, kernel, 1, lowering)
    assert y.dtype == jnp.bfloat16
    assert_close(np.float32(y), reference(np.float32(x), np.float32(kernel), 1), 2**-8)


@pytest.mark.parametrize("lowering", LOWERINGS)
def test_stride_two_pads_both_ends(lowering):
    x = np.arange(1, 5, dtype=np.float32).reshape(1, 1, 4, 1)
    assert conv(x, np.ones((3, 3, 1, 1), np.float32), 2, lowering).ravel().tolist() == [3, 9]


def test_default_lowering_follows_the_platform():
    assert default_lowering("cpu") == "cpu"
    assert default_lowering("gpu") == default_lowering("tpu") == "grouped"
