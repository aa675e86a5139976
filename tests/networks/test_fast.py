import functools

import jax
import numpy as np
import pytest

from agls_jax import networks
from agls_jax.networks import fast
from agls_jax.networks.lowerings import LOWERINGS
from agls_jax.runtime import compiler_options
from tests.networks.helpers import assert_close, normal
from tests.networks.test_networks import train_pass

build = functools.partial(networks.build, "fast", 5, lowering="grouped", widths=(4,))


def variables_for(images):
    """With random filters: identities would give a max-pool ties, which rounding breaks."""
    shapes = jax.eval_shape(build().init, jax.random.key(0), images)
    params = jax.tree.map(lambda leaf: normal(*leaf.shape) / 4, shapes["params"])
    stats = jax.tree.map(lambda leaf: np.full(leaf.shape, 0.5, np.float32), shapes["batch_stats"])
    return {"params": params, "batch_stats": stats} | fast.whitening(images)


@pytest.mark.parametrize("channels", [1, 3])
def test_whitening_gives_patches_uncorrelated_parts_of_equal_size(channels):
    images = normal(20, 9, 7, channels).cumsum(1).cumsum(2).cumsum(3)
    filters = fast.whitening(images)["whitening"]["filters"]
    kernel = filters.reshape(2, 2, channels, -1)
    layout = ("NHWC", "HWIO", "NHWC")
    parts = jax.lax.conv_general_dilated(images, kernel, (1, 1), "VALID", dimension_numbers=layout)
    parts = np.reshape(parts, (-1, filters.shape[1]))
    np.testing.assert_allclose(parts.T @ parts / len(parts), np.eye(parts.shape[1]), atol=0.02)


@pytest.mark.parametrize(
    "images",
    [normal(4, 9, 7, 1), normal(4, 2, 2, 3), np.zeros((4, 9, 7, 1), np.float32)],
    ids=["grey and odd", "tiny", "constant"],
)
def test_any_images_give_finite_logits_and_gradients(images):
    step = jax.jit(train_pass, static_argnums=0)
    results = step(build(), variables_for(images), images, np.arange(4))
    assert results[0].shape == (4, 5)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


@pytest.mark.parametrize(
    "options", [{}, compiler_options.for_few_calls()], ids=["optimised", "rounded otherwise"]
)
def test_the_lowerings_agree(options):
    images, labels = normal(6, 10, 9, 3), np.arange(6) % 5
    variables = variables_for(images)
    step = jax.jit(train_pass, static_argnums=0, compiler_options=options)
    first, *others = (step(build(lowering=name), variables, images, labels) for name in LOWERINGS)
    for other in others:
        assert_close(other, first, 1e-3)


def test_evaluation_alone_averages_over_the_mirror_image():
    images = normal(4, 9, 7, 1)
    variables = variables_for(images)

    @functools.partial(jax.jit, static_argnums=(1, 2))
    def logits(x, mirror, train=False):
        return build(mirror=mirror).apply(variables, x, train, mutable="batch_stats")[0]

    plain, mirrored = logits(images, False), logits(images[:, :, ::-1], False)
    assert not np.allclose(plain, mirrored, atol=1e-3)
    assert_close(logits(images, True), (plain + mirrored) / 2)
    assert_close(logits(images, True, True), logits(images, False, True))
