import numpy as np
import pytest
from scipy import stats

from agls_jax.training import randomness
from tests import tiny


@pytest.mark.parametrize(
    ("diversity", "init", "order", "data"),
    [
        ("diff_init", True, False, False),
        ("diff_order", False, True, False),
        ("diff_data", False, False, True),
        ("all_diff", True, True, True),
        ("init_order", True, True, False),
    ],
)
def test_each_source_varies_just_what_it_names(diversity, init, order, data):
    members = tiny.members(ensemble__size=3, ensemble__diversity=diversity)

    def varies(draw):
        distinct = len({tuple(draw(member)) for member in members})
        assert distinct in (1, 3)
        return distinct == 3

    def positions(member):
        rows = list(randomness.share(member, 50))
        return [rows.index(row) for row in randomness.order(member, rows, 0, 1)]

    assert varies(randomness.init_key) == init
    assert varies(lambda member: randomness.epoch_key(member, 0, 1)) == order
    assert varies(positions) == order
    rows = np.concatenate([randomness.share(member, 50) for member in members])
    assert (len(rows), len(set(rows))) == ((48, 48) if data else (150, 50))


def test_orders_are_fresh_for_each_seed_round_and_epoch():
    draws = {
        tuple(randomness.order(tiny.members(seed=seed)[0], np.arange(20), round_index, epoch))
        for seed in (0, 1)
        for round_index in (0, 1, 2)
        for epoch in (1, 2)
    }
    assert len(draws) == 12


def test_the_stop_rule():
    member = tiny.members(train__epochs=9)[0]
    assert [member.stops(*case) for case in ((1, True), (8, False), (9, False))] == [1, 0, 1]
    for never in ({"train__stop_when_fit": False}, {"train__method": "mixup"}):
        assert not tiny.members(train__epochs=9, **never)[0].stops(8, True)


def test_mixup_draws_a_beta_share_for_each_step():
    lambdas = randomness.method_draws(tiny.members(train__method="mixup")[0], 4000, 0, 1)
    assert stats.kstest(lambdas, stats.beta(0.2, 0.2).cdf).statistic < 0.03
