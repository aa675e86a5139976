import numpy as np
import pytest

from agls_jax.metrics import evaluate
from agls_jax.posthoc import fit_agreement_temperature


def independent(sharpness, members=2, examples=3000):
    """Members that each draw their class from the true distribution, as the method assumes."""
    rng = np.random.default_rng(0)
    truth = 3 * rng.normal(size=(examples, 5))
    draws = truth + rng.gumbel(size=(members + 1, examples, 5))
    return sharpness * draws[1:], draws[0].argmax(-1)


@pytest.mark.parametrize("sharpness", [0.2, 4])
def test_it_matches_agreement_and_lowers_ece(sharpness):
    logits, labels = independent(sharpness)
    fitted = fit_agreement_temperature(logits=logits)
    probs, before = fitted.apply(logits=logits), evaluate(labels, logits=logits)
    assert not fitted.declined
    given = probs[np.arange(len(labels)), logits.argmax(-1)].mean()
    assert given == pytest.approx(before["hard_agreement"])
    assert evaluate(labels, probs=probs)["ece"] < before["ece"] / 2


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda x: x[:1], "two or more members"),
        (lambda x: x[:, :499], "needs 500 examples"),
        (lambda x: x[[0, 0]], "never disagree"),
        (lambda x: x * [[[1]], [[0.05]]], "unequal"),
        (lambda x: x[[0, 0, 1, 1]], "as copies of each other would"),
        (lambda x: x * 0.14, "can share enough errors"),
        (lambda x: x * 0.19, "would move by only"),
    ],
)
def test_guards_keep_a_temperature_of_one(change, reason):
    fitted = fit_agreement_temperature(logits=change(independent(4)[0]))
    assert (fitted.declined, fitted.temperature) == (True, 1)
    assert reason in fitted.reason
