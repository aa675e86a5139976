import numpy as np
import pytest

from agls_jax.training.schedules import Schedule
from tests import tiny


def test_the_rate_drops_after_each_named_epoch():
    schedule = tiny.members()[0].schedule
    factors = [schedule.factors(epoch, 2) for epoch in (1, 50, 51, 101)]
    np.testing.assert_allclose(factors, [[1, 1], [1, 1], [0.1, 0.1], [0.01, 0.01]])


def factors(schedule, steps=2):
    return np.concatenate([schedule.factors(e + 1, steps) for e in range(schedule.epochs)])


@pytest.mark.parametrize(
    ("name", "warmup", "expected"),
    [
        ("linear", 0, [1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6]),
        ("linear", 1, [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ("cosine", 1, [0.5, 1, 1, 0.853553, 0.5, 0.146447]),
        ("steps", 1.5, [1 / 3, 2 / 3, 1, 1, 0.1, 0.1]),
        ("cosine", 3, np.arange(1, 7) / 6),
    ],
)
def test_a_schedule_changes_with_every_step_after_its_warm_up(name, warmup, expected):
    np.testing.assert_allclose(factors(Schedule(name, 3, warmup, (2,))), expected, atol=1e-6)


def test_a_round_restarts_the_schedule_over_its_own_epochs():
    schedule = Schedule("linear", 200, 10).restarted(2, None)
    np.testing.assert_allclose(factors(schedule), [0.5, 1, 1, 0.5])
