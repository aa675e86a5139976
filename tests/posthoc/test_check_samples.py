import numpy as np
import pytest
from scipy import special, stats

from agls_jax.auditing.intervals import wilson
from agls_jax.errors import InputError
from agls_jax.posthoc import checked_accuracy, draw_checks
from agls_jax.posthoc.check_samples import draw_distinct


def pile(size=1000, shift=0.0, slope=1.0):
    rng = np.random.default_rng(0)
    logit = rng.normal(4, 3, size)
    return special.expit(logit), rng.random(size) < special.expit(4 + slope * (logit - 4) - shift)


def trials(confidence, correct, count, repeats, digests=None):
    samples = (draw_distinct(confidence, count, seed, None, digests) for seed in range(repeats))
    return np.array([checked_accuracy(each, correct[each.rows]) for each in samples]).T


@pytest.mark.parametrize(("shift", "slope"), [(3, 1), (3, 0), (1, -1)])
def test_the_estimate_is_unbiased_and_covered_however_wrong_the_confidence(shift, slope):
    confidence, correct = pile(400, shift, slope)
    value, low, high = trials(confidence, correct, 40, 200)
    assert abs(value.mean() - correct.mean()) < 3 * stats.sem(value)
    covered = np.sum((low <= correct.mean()) & (correct.mean() <= high))
    assert covered >= stats.binom.ppf(0.01, 200, 0.95)


def test_an_informative_confidence_narrows_the_interval():
    confidence, correct = pile()
    _, low, high = trials(confidence, correct, 100, 30)
    assert np.mean(high - low) < 0.8 * np.ptp(wilson(round(100 * correct.mean()), 100))


def test_one_stratum_gives_the_hypergeometric_interval():
    sample = draw_checks(np.full(200, 0.9), 15)
    _, low, high = checked_accuracy(sample, np.arange(15) < 12)
    held, tail = np.arange(201), 0.025
    likely = np.minimum(
        stats.hypergeom.cdf(12, 200, held, 15), stats.hypergeom.sf(11, 200, held, 15)
    )
    assert [low, high] == (held[likely >= tail][[0, -1]] / 200).tolist()


@pytest.mark.parametrize("size", [1, 7, 150])
def test_checking_the_whole_pile_leaves_no_doubt(size):
    confidence, correct = pile(size, shift=3)
    sample = draw_checks(confidence, 500)
    assert sorted(sample.rows) == list(range(size))
    assert checked_accuracy(sample, correct[sample.rows]) == pytest.approx([correct.mean()] * 3)


def test_copies_are_asked_for_once_and_count_as_often_as_they_occur():
    confidence, correct = pile(300, shift=2)
    image = np.r_[np.arange(300), np.full(300, correct.argmin()), np.arange(100)]
    sample = draw_distinct(confidence[image], 50, 0, None, image.astype(np.uint64))
    assert len(set(image[sample.rows])) == len(sample.rows) == 50
    assert sample.weights.sum() == pytest.approx(700)
    value, _, _ = trials(confidence[image], correct[image], 50, 40, digests=image)
    assert abs(value.mean() - correct[image].mean()) < 3 * stats.sem(value)


def test_foreign_examples_are_drawn_more_often():
    foreign = np.arange(1000) < 50
    assert (
        foreign[draw_checks(np.full(1000, 0.999), 100, foreign=foreign).rows].mean()
        > 2 * foreign.mean()
    )


def test_the_interval_allows_for_any_answer_to_a_skipped_check():
    confidence, correct = pile(shift=2)
    sample = draw_checks(confidence, 60)
    seen = correct[sample.rows]
    full, skipped = (checked_accuracy(sample, x) for x in (seen, np.where(seen, 1, np.nan)))
    assert (skipped.value, skipped.low, skipped.high) == (1, full.low, 1)


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="between 0 and 1"):
        draw_checks([2.0, 0.5], 1)
    with pytest.raises(InputError, match="count"):
        draw_checks([0.5], 0)
    with pytest.raises(InputError, match="true or false"):
        checked_accuracy(draw_checks([0.5, 0.6], 2), [3, 1])
    with pytest.raises(InputError, match="skipped"):
        checked_accuracy(draw_checks([0.5], 1), [np.nan])
