from dataclasses import replace

import chex
import numpy as np
import pytest

from agls_jax import settings
from agls_jax.runtime import mesh
from agls_jax.runtime.mesh import Layout
from agls_jax.training import optimizers
from agls_jax.training.optimizers.base import Hyperparameters
from agls_jax.training.schedules import Schedule
from tests import tiny


def first_update(name, params, gradients, weight_decay=0.0):
    optimizer = optimizers.build(settings.resolve({"train.optimizer": name}).train)
    rates = Hyperparameters(np.float32(0.1), np.float32(weight_decay))
    return optimizer.update(gradients, optimizer.init(params, rates), params, rates, True)[0]


def test_adams_first_step_follows_the_sign_of_the_gradient_with_its_decay():
    moved = first_update("adam", np.float32([2, 2]), np.float32([-0.5, -3]), weight_decay=0.5)
    np.testing.assert_allclose(moved, [1.9, 2.1], atol=1e-5)


@pytest.mark.parametrize("name", ["adamw", "muon"])
def test_weight_decay_is_apart_from_the_gradient(name):
    params = {"kernel": np.full((3, 2), 2, np.float32), "bias": np.full(2, 2, np.float32)}
    moved = first_update(name, params, {k: 0 * v for k, v in params.items()}, weight_decay=0.5)
    chex.assert_trees_all_close(moved, {k: 0.95 * v for k, v in params.items()})


def test_muon_evens_out_the_singular_values_of_a_filter():
    gradient = np.random.default_rng(0).normal(size=(3, 3, 4, 8)) * np.geomspace(1, 30, 8)
    params = {"kernel": np.zeros(gradient.shape, np.float32)}
    moved = first_update("muon", params, {"kernel": gradient.astype(np.float32)})["kernel"]
    left, _, right = np.linalg.svd(gradient.reshape(36, 8), full_matrices=False)
    # Newton-Schulz leaves them near 1; the update is then scaled by 0.2 sqrt(36).
    singular = left.T @ moved.reshape(36, 8) @ right.T / (-0.1 * 0.2 * 6)
    np.testing.assert_allclose(singular, np.eye(8), atol=0.35)


@pytest.mark.parametrize("name", ["adamw", "muon"])
def test_a_grid_of_rates_and_schedules_is_one_stack(name):
    network, base = tiny.classifier(tiny.Net()), tiny.members()
    members = [
        replace(base[0], learning_rate=0.01, schedule=Schedule("cosine", 2, 0.5)),
        replace(base[1], learning_rate=0.003, weight_decay=0.1, max_epochs=1),
    ]
    stacked = tiny.train(tiny.step(network, Layout(1, 1, 2), optimizer=name), members)
    alone = tiny.step(network, Layout(1, 1, 1), optimizer=name)
    expected = mesh.stack([mesh.take(tiny.trained(alone, [each]), 0) for each in members])
    # The bias before a batch norm has only rounding for a gradient, which Adam magnifies.
    kernels = [v["params"]["Dense_0"]["kernel"] for v in (stacked.state().variables, expected)]
    np.testing.assert_allclose(*kernels, atol=1e-5)
    assert alone.run._cache_size() == 1
