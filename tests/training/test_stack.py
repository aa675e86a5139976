from dataclasses import replace

import chex
import flax.linen as nn
import jax
import numpy as np
import pytest

from agls_jax.datasets.dataset import Split
from agls_jax.inference.predictor import Predictor
from agls_jax.runtime import mesh
from agls_jax.runtime.mesh import Layout
from agls_jax.training.stack import Stack
from agls_jax.training.step import METHODS
from tests import tiny

NET = tiny.classifier(tiny.Net())


@pytest.fixture(scope="module")
def alone():
    return tiny.trainer(NET, Layout(1, 1, 1), methods=METHODS)


def grid():
    """Members that differ in everything that may differ."""
    base = tiny.members(ensemble__size=5)
    return [
        replace(base[0], learning_rate=0.1, augment=True, method="mixup"),
        replace(base[1], epsilon=0.3, weight_decay=0.05, max_epochs=1),
        replace(base[2], shares=2, share=1, method="crl"),
        replace(base[3], lr_drop_epochs=(1,), method="focal"),
        replace(base[4], max_epochs=3, method="entropy"),
    ]


@pytest.mark.parametrize(
    ("layout", "stream"),
    [(Layout(1, 1, 5), False), (Layout(2, 1, 1), True), (Layout(2, 1, 2), False)],
)
def test_a_stacked_member_equals_the_same_member_alone(alone, layout, stream):
    stack = tiny.train(tiny.trainer(NET, layout, methods=METHODS, stream=stream), grid())
    expected = mesh.stack([mesh.take(tiny.train(alone, [each]).variables(), 0) for each in grid()])
    chex.assert_trees_all_close(stack.variables(), expected, atol=1e-5)
    assert stack.standing.epochs.tolist() == [2, 1, 2, 2, 3]


def test_streaming_changes_no_bit(alone):
    streamed = tiny.trainer(NET, Layout(1, 1, 1), methods=METHODS, stream=True)
    chex.assert_trees_all_equal(
        *(tiny.train(each, grid()).variables() for each in (alone, streamed))
    )


def test_a_new_epsilon_or_rate_does_not_recompile(alone):
    results = [
        tiny.train(alone, [replace(tiny.members()[0], **change)]).variables()
        for change in ({}, {"epsilon": 0.2}, {"learning_rate": 0.3}, {"augment": True})
    ]
    assert alone.step._cache_size() == 1
    assert len({result["params"]["Dense_0"]["kernel"].tobytes() for result in results}) == 4


def test_a_member_stops_at_the_end_of_the_first_epoch_that_it_gets_right():
    network = tiny.classifier(tiny.Net(dropout=0.0))
    members = tiny.members(ensemble__size=3, train__epochs=60)
    members[2] = replace(members[2], min_epochs=30)
    trainer = tiny.trainer(network, Layout(3, 1, 1))
    stack, first_fit, frozen = Stack(trainer, tiny.initial(network, members), members, 0), {}, {}
    while not stack.finished:
        list(stack.train_epoch())
        for index in set(np.flatnonzero(stack.standing.accuracy == 1)) - set(first_fit):
            first_fit[index] = stack.epoch
            frozen[index] = jax.tree.map(np.array, mesh.take(stack.save()["state"], index))
    assert stack.standing.epochs[:2].tolist() == [first_fit[0], first_fit[1]]
    assert first_fit[2] < 30 <= stack.standing.epochs[2] < 60
    chex.assert_trees_all_equal(mesh.take(stack.save()["state"], 0), frozen[0])


def test_batch_statistics_are_never_shared():
    class Offset(nn.Module):
        @nn.compact
        def __call__(self, images, train):
            x = 0 * images[:, 0, : tiny.CLASSES, 0] + self.param("mean", nn.initializers.zeros, ())
            return nn.BatchNorm(not train, momentum=0.9)(x)

    network, members = tiny.classifier(Offset()), tiny.members(train__epochs=1)
    variables = tiny.initial(network, members)
    variables["params"]["mean"] = np.float32([2, 10])
    stack = tiny.train(tiny.trainer(network, Layout(1, 1, 2), count=8), members, variables)
    means = stack.variables()["batch_stats"]["BatchNorm_0"]["mean"]
    np.testing.assert_allclose(means[:, 0], [0.2, 1.0], rtol=1e-5)


def test_a_stack_saved_in_mid_epoch_carries_on_under_another_layout(alone):
    start = tiny.initial(NET, grid())
    stack = Stack(tiny.trainer(NET, Layout(2, 1, 1), methods=METHODS), start, grid(), 0)
    steps = stack.train_epoch()
    for _ in range(4):
        next(steps)
    other = Stack(
        tiny.trainer(NET, Layout(3, 1, 1), methods=METHODS, stream=True), start, grid(), 0
    )
    other.restore(stack.save())
    while not other.finished:
        list(other.train_epoch())
    chex.assert_trees_all_close(other.variables(), tiny.train(alone, grid()).variables(), atol=1e-5)


def test_a_member_that_diverges_leaves_the_others_alone(alone):
    members = tiny.members()
    members[0] = replace(members[0], learning_rate=1e30)
    stack = tiny.train(tiny.trainer(NET, Layout(1, 1, 2), methods=METHODS), members)
    assert stack.diverged().tolist() == [True, False]
    expected = mesh.take(tiny.train(alone, members[1:]).variables(), 0)
    chex.assert_trees_all_close(mesh.take(stack.variables(), 1), expected, atol=1e-5)


@pytest.mark.parametrize("count", [5, 1100])
def test_prediction_keeps_every_member_and_every_image(count):
    variables, images = tiny.initial(NET, tiny.members(ensemble__size=3)), tiny.examples(count)[0]
    logits = Predictor(NET, Layout(2, 2, 1))(variables, Split.from_arrays(images)).logits
    expected = jax.vmap(lambda member: NET.forward(member, images)[0].logits)(variables)
    np.testing.assert_allclose(logits, expected, atol=1e-5)
