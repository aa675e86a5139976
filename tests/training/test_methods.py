import jax
import jax.numpy as jnp
import numpy as np
import pytest

from agls_jax.networks.network import Outputs
from agls_jax.training.batch import Batch
from agls_jax.training.methods import crl
from tests import tiny

LOGITS = np.log([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]).astype(np.float32)
FIRST = np.float32([[1, 0, 0], [1, 0, 0]])


def test_smoothed_cross_entropy():
    loss = tiny.method("cross_entropy").loss
    assert loss(LOGITS, 0.9 * FIRST + 0.1 / 3)[0] == pytest.approx(0.463297, abs=1e-6)
    assert loss(LOGITS, FIRST)[0] == pytest.approx(-np.log(0.7))


def test_entropy():
    expected = -np.log(0.7) - 0.1 * 0.801819
    assert tiny.method("entropy").loss(LOGITS, FIRST)[0] == pytest.approx(expected, abs=1e-6)


def test_focal_raises_gamma_where_the_true_class_is_unlikely():
    expected = [0.3**3 * -np.log(0.7), 0.9**5 * -np.log(0.1)]
    np.testing.assert_allclose(tiny.method("focal").loss(LOGITS, FIRST), expected, rtol=1e-5)


def test_focal_has_finite_gradients_at_certainty():
    certain = jnp.array([[200.0, 0, 0], [0, 200.0, 0]])
    assert np.isfinite(
        jax.grad(lambda logits: tiny.method("focal").loss(logits, FIRST).sum())(certain)
    ).all()


@pytest.mark.parametrize(
    ("fewest", "epoch", "expected"), [(1, 6, [0, 0.5, 1]), (0, 1, [1, 3, 5]), (1, 2, [0, 2, 4])]
)
def test_correctness_is_scaled_and_never_divides_by_zero(fewest, epoch, expected):
    np.testing.assert_allclose(crl.correctness(np.array([1, 3, 5]), fewest, epoch), expected)


def test_the_fewest_of_a_members_own_counts_is_followed_exactly():
    method, random, own = tiny.method("crl"), np.random.default_rng(0), np.arange(2, 11)
    record, seen = method.init_state(12), set()
    for _ in range(40):
        batches = random.permutation(own).reshape(3, 3)
        starts = (0, random.integers(3))  # The second is a resume.
        for step, rows in enumerate(batches):
            if step in starts:
                record = method.start_epoch(method.checkpointed(record), np.resize(batches, 12))
            correct = jnp.array(random.random(3) < 0.6)
            record = jax.tree.map(jnp.array, record)
            record = jax.device_get(method.update_state(record, Batch(rows, *[None] * 5), correct))
            assert record.fewest + (record.holders == 0) == record.counts[own].min()
            seen.add((step, bool(record.holders == 0)))
    assert {(1, True), (2, False)} <= seen


def test_correctness_ranking():
    # Confidences are 0.7 and 0.6.
    partners = np.array([1, 0])
    for scaled, expected in (([0.2, 0.5], 0.4), ([0.5, 0.2], 0.2), ([0.55, 0.5], 0.0)):
        ranking = crl.ranking_loss(LOGITS, np.array(scaled), partners)
        np.testing.assert_allclose(ranking, [expected] * 2, atol=1e-6)


def test_confidnet_aims_at_the_true_class_probability():
    outputs, batch = Outputs(LOGITS, np.array([0.9, 0.6])), Batch(*[None] * 3, FIRST, None, None)
    error = tiny.method("confidnet").batch_loss(outputs, batch, None, None)
    np.testing.assert_allclose(error, [0.04, 0.25], rtol=1e-5)
