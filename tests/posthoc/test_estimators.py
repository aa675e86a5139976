import numpy as np
import pytest

from agls_jax import metrics, posthoc
from agls_jax.posthoc.estimators import labels_refute, why_no_estimate
from tests.metrics.samples import ensemble, marked


def test_atc_threshold_leaves_the_errors_below_it():
    source = marked(".9+ .8- .7+ .6+ .5-")
    assert posthoc.atc(*source, [0.69, 0.7, 0.95, 0.1]) == 0.5
    assert posthoc.atc(*marked(".9- .8-"), [1.0]) == 0


def test_the_line_is_the_identity_without_shift():
    logits, labels = ensemble(members=4)
    predicted = logits.argmax(-1)
    found = posthoc.agreement_on_the_line(predicted, labels, predicted)
    np.testing.assert_allclose(found, (predicted == labels).mean(-1))
    assert posthoc.agreement_on_the_line(predicted[:2], labels, predicted[:2]) is None


def test_only_a_clear_fall_in_agreement_warns():
    assert "shifted" in posthoc.shift_warning(0.9, 2000, 0.8, 500)
    assert posthoc.shift_warning(0.9, 2000, 0.8, 25) is None
    assert posthoc.shift_warning(0.9, 10**6, 0.89, 10**6) is None
    assert posthoc.shift_warning(0.9, 2000, 0.0, 1) is None


def votes(members=3, examples=400, error=0.1, classes=5):
    """Members that err independently."""
    rng = np.random.default_rng(0)
    return (np.arange(examples) + (rng.random((members, examples)) < error)) % classes


@pytest.mark.parametrize(
    ("predicted", "reason"),
    [
        (votes(members=1), "two or more members"),
        (votes(examples=29), "takes 30 examples, and has only 29"),
        (votes()[[0, 0]], "never disagree on these 400"),
        (votes()[[0, 1, 2, 1]], "members 1 and 3 never disagree"),
        (np.full((3, 400), 2), "every member always names one class"),
        (votes() * [[1], [0], [1]], "member 1 always names one class"),
        (votes(error=0.01) != np.arange(400) % 5, "name one class 9"),
    ],
)
def test_agreement_that_says_nothing_gives_no_estimate(predicted, reason):
    assert reason in why_no_estimate(predicted.astype(int))


def test_nearly_perfect_members_and_rare_classes_get_an_estimate():
    perfect = votes(members=4, examples=60, error=0)
    assert "err too rarely" in why_no_estimate(perfect)
    assert why_no_estimate(perfect, known_to_differ=True) is None
    perfect[0, 0] += 1  # The other three are equal, as chance allows.
    assert why_no_estimate(perfect) is None
    rare = np.zeros((2, 1000), int)
    rare[0, :10] = rare[1, 3:13] = 1
    assert why_no_estimate(rare) is None and why_no_estimate(votes()) is None


def test_labels_refute_only_a_large_and_clear_error():
    assert labels_refute(0.979, 900, 0.668, 360) and labels_refute(0.6, 900, 0.9, 360)
    assert not labels_refute(0.9, 10**6, 0.86, 10**6)
    assert not labels_refute(0.9, 900, 0.75, 20)


def test_pnorm_repairs_a_ranking_that_scale_has_spoilt():
    logits, labels = ensemble(members=1, examples=2000, classes=10)
    logits = logits[0] * np.random.default_rng(0).lognormal(0, 1.5, (2000, 1))
    fitted = posthoc.from_dict(posthoc.fit_pnorm(labels[:1000], logits=logits[:1000]).to_dict())
    new, correct = logits[1000:], (logits.argmax(-1) == labels)[1000:]
    centred = new - new.mean(-1, keepdims=True)
    score = fitted.apply(logits=new)
    np.testing.assert_allclose(score, centred.max(-1) / np.linalg.norm(centred, fitted.p, axis=-1))
    assert metrics.aurc(score, correct) < metrics.evaluate(labels[1000:], logits=new)["aurc"]


def test_pnorm_falls_back_to_the_confidence():
    logits, labels = ensemble(members=1, classes=2)
    assert posthoc.fit_pnorm(labels, logits=logits).p is None


@pytest.mark.parametrize(
    ("fixed", "broken", "verdict"), [(6, 0, "helped"), (3, 0, "cannot tell"), (10, 30, "hurt")]
)
def test_paired_verdicts(fixed, broken, verdict):
    before = np.repeat([False, True, True], [fixed, broken, 500])
    after = np.repeat([True, False, True], [fixed, broken, 500])
    found = posthoc.accuracy_difference(before, after)
    assert (found.fixed, found.broken, found.verdict) == (fixed, broken, verdict)
    assert found.low < found.difference == pytest.approx(after.mean() - before.mean())


def test_the_paired_interval_covers_the_truth():
    outcomes = np.random.default_rng(0).choice(3, size=(500, 200), p=[0.05, 0.02, 0.93])
    found = [posthoc.accuracy_difference(row != 0, row != 1) for row in outcomes]
    assert 0.93 < np.mean([f.low <= 0.03 <= f.high for f in found]) < 0.99
