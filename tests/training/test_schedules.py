import numpy as np

from tests import tiny


def test_the_rate_drops_after_each_named_epoch():
    schedule = tiny.members()[0].schedule
    factors = [schedule.factors(epoch, 2) for epoch in (1, 50, 51, 101)]
    np.testing.assert_allclose(factors, [[1, 1], [1, 1], [0.1, 0.1], [0.01, 0.01]])
