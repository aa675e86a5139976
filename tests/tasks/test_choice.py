import numpy as np
import pytest

from agls_jax.networks.network import Outputs
from agls_jax.tasks.calibration import Scored
from agls_jax.tasks.studies import choice

LABELS = np.repeat(np.arange(4), 100)


def pair(first, second):
    logits = 5 * np.eye(4)[np.stack([first, second])] * np.array([1.1, 1])[:, None, None]
    return {"halves": choice.halves(Scored(Outputs(logits), LABELS))}


def wrong_at(period, by):
    return np.where(np.arange(400) % period == 0, (LABELS + by) % 4, LABELS)


def test_members_that_name_one_class_are_never_chosen():
    constant, good = np.zeros(400, int), pair(wrong_at(10, 1), wrong_at(10, 2))
    pairs = [pair(constant, constant), good, pair(wrong_at(2, 1), wrong_at(2, 2))]
    assert [half["hard_agreement"] for half in pairs[0]["halves"]] == [1, 1]
    row, mean = choice.summarise({"diff_init": pairs})["choice"]
    assert row == pytest.approx(
        {"diversity": "diff_init", "settings": 3, "collapsed": 1, "best_accuracy": 0.9}
        | {"lost_by_hard_agreement": 0, "lost_by_soft_agreement": 0, "lost_by_100_labels": 0}
        | {"lost_at_random": (0.65 + 0.4) / 3}
    )
    assert mean["lost_at_random"] == row["lost_at_random"]


def test_agreement_is_misled_by_shared_errors_and_labels_are_not():
    pairs = [pair(wrong_at(10, 1), wrong_at(10, 2)), pair(wrong_at(2, 1), wrong_at(2, 1))]
    row = choice.summarise({"diff_order": pairs})["choice"][0]
    assert (row["lost_by_hard_agreement"], row["lost_by_100_labels"]) == pytest.approx((0.4, 0))


def test_a_choice_is_judged_on_the_other_half_and_ties_are_averaged():
    def half(accuracy):
        agreement = {"hard_agreement": accuracy, "soft_agreement": 0.5}
        return agreement | {"accuracy": accuracy, "collapsed": False, "correct_by_draw": []}

    pairs = [{"halves": [half(0.9), half(0.7)]}, {"halves": [half(0.7), half(0.9)]}]
    row = choice.summarise({"diff_data": pairs})["choice"][0]
    assert (row["lost_by_hard_agreement"], row["lost_by_soft_agreement"]) == pytest.approx(
        (0.2, 0.1)
    )
    assert row["lost_by_100_labels"] is None
    assert choice.summarise({"diff_data": [{}, *pairs]}) == {}
