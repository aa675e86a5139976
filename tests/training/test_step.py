"""One step against values worked out in NumPy."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy import special

from agls_jax.runtime import mesh
from agls_jax.training.batch import Plan, Steps
from agls_jax.training.methods import crl
from agls_jax.training.optimizers.base import Hyperparameters
from agls_jax.training.step import State, train_steps
from tests import tiny

IMAGES, LABELS = tiny.examples(6)
METHODS = ("crl", "cross_entropy", "label_smoothing", "entropy", "mixup", "focal")
ORDER = np.array([3, 0, 5, 1, 4, 2, 3, 0], np.int32)


class Linear(nn.Module):
    @nn.compact
    def __call__(self, images):
        return nn.Dense(tiny.CLASSES, use_bias=False, name="layer")(images.reshape(len(images), -1))


def step(method, *, at=0, epsilon=0.0, counts=(0,) * 6, weights=(1,) * 6, steps=1):
    network = tiny.classifier(Linear())
    recipe = tiny.recipe(network, 4, METHODS)
    variables = network.init(jax.random.key(0))
    optimizer = recipe.optimizer.init(variables["params"], Hyperparameters(0, 0))
    record = recipe.methods[0].start_epoch(crl.CorrectCounts(np.int32(counts)), ORDER)
    state = State(variables, optimizer, [record, *[None] * 5], at, 0.0, np.int32(0))
    plan = Plan(5, np.uint32([1, 2]), 0.01, epsilon, augment=False, method=METHODS.index(method))
    rows, taken = np.resize(ORDER, (3, 4)), np.s_[at : at + steps]
    epoch = Steps(
        rows, np.float32(weights)[rows], np.int32([4, 2, 0]), np.full(3, 0.1), np.full(3, 0.7)
    )
    flat = IMAGES.reshape(len(IMAGES), -1)
    state, losses = compiled(recipe, None, state, plan, mesh.take(epoch, taken), flat, LABELS)
    return kernel(variables), state, float(losses[-1])


compiled = jax.jit(train_steps, static_argnums=(0, 1))


def kernel(variables):
    return np.asarray(variables["params"]["layer"]["kernel"], float)


def forward(weights, rows):
    inputs = (IMAGES[rows].reshape(len(rows), -1) / 255 - 0.5) / 0.25
    probs = special.softmax(inputs @ weights, axis=1)
    return inputs, probs, probs[np.arange(len(rows)), LABELS[rows]]


def test_two_updates_add_decay_before_momentum_and_ignore_fillers():
    weights, state, _ = step("label_smoothing", epsilon=0.1, steps=2)
    velocity, correct = 0, 0
    for rows in (ORDER[:4], ORDER[4:6]):
        inputs, probs, _ = forward(weights, rows)
        targets = 0.9 * np.eye(tiny.CLASSES)[LABELS[rows]] + 0.1 / tiny.CLASSES
        velocity = 0.9 * velocity + inputs.T @ (probs - targets) / len(rows) + 0.01 * weights
        weights = weights - 0.1 * velocity
        correct += (probs.argmax(1) == LABELS[rows]).sum()
    np.testing.assert_allclose(kernel(state.variables), weights, atol=1e-6)
    assert state.correct == correct == state.method_states[0].counts.sum()


def test_entropy_and_focal_members_use_their_own_loss():
    weights, _, plain = step("cross_entropy")
    _, probs, true = forward(weights, ORDER[:4])
    assert plain == pytest.approx(-np.log(true).mean(), rel=1e-5)
    entropy = special.entr(probs).sum(1).mean()
    assert step("entropy")[2] == pytest.approx(plain - 0.1 * entropy, rel=1e-5)
    focal = -((1 - true) ** np.where(true < 0.2, 5, 3)) * np.log(true)
    assert step("focal")[2] == pytest.approx(focal.mean(), rel=1e-5)


@pytest.mark.parametrize(("at", "rows"), [(0, ORDER[:4]), (1, ORDER[4:6])])
def test_crl_pairs_each_real_example_with_the_next(at, rows):
    counts = np.array([1, 4, 2, 3, 4, 1])
    weights, _, loss = step("crl", at=at, counts=counts)
    _, probs, true = forward(weights, rows)
    gap, lead = (each - np.roll(each, -1) for each in ((counts[rows] - 1) / 3, probs.max(1)))
    expected = -np.log(true) + np.maximum(0, -np.sign(gap) * lead + np.abs(gap))
    assert loss == pytest.approx(expected.mean(), rel=1e-5)


def test_an_examples_weight_scales_its_loss():
    each = np.array([0.5, 2, 1, 3, 1, 0.25])
    weights, _, loss = step("cross_entropy", weights=each)
    true = forward(weights, ORDER[:4])[2]
    assert loss == pytest.approx(-(each[ORDER[:4]] * np.log(true)).mean(), rel=1e-5)


@pytest.mark.parametrize("each", [np.ones(6), np.array([0.5, 2, 1, 3, 1, 0.25])])
def test_mixup_mixes_images_and_labels_by_one_share_and_one_permutation(each):
    weights, _, loss = step("mixup", weights=each)
    batch_key, _ = jax.random.split(
        jax.random.fold_in(jax.random.wrap_key_data(np.uint32([1, 2])), 0)
    )
    share, partner_key = 0.7, jax.random.split(batch_key)[1]
    rows = ORDER[:4]
    partners = rows[np.argsort(jax.random.uniform(partner_key, (4,)))]
    mixed = share * forward(weights, rows)[0] + (1 - share) * forward(weights, partners)[0]
    logs = special.log_softmax(mixed @ weights, axis=1)
    own, other = (each[r] * logs[np.arange(4), LABELS[r]] for r in (rows, partners))
    assert loss == pytest.approx(-(share * own + (1 - share) * other).mean(), rel=1e-5)
    assert loss != pytest.approx(step("cross_entropy")[2], rel=1e-4)


def test_a_member_past_its_last_example_is_frozen():
    weights, state, _ = step("cross_entropy", at=2)
    np.testing.assert_array_equal(kernel(state.variables), weights)
    assert state.step == 2
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(state.optimizer_state))
