import numpy as np
import pytest

from agls_jax.auditing import requirements
from agls_jax.auditing.comparison import compare
from agls_jax.errors import InputError
from tests.auditing.samples import headlines, sample_of
from tests.metrics.samples import ensemble


@pytest.fixture(scope="module")
def worse():
    """A rival that has lost class 2."""
    logits, labels = ensemble(members=1, examples=600)
    rivals = [sample_of(x, labels) for x in (logits, logits - 9 * np.eye(5)[2])]
    return compare(["old", "new"], rivals, 15), *rivals


def test_examples_fixed_and_broken(worse):
    result, old, new = worse
    versus = result["models"][1]["versus_first"]
    assert [e["row"] for e in versus["broken"]] == np.flatnonzero(
        old.correct > new.correct
    ).tolist()
    change = (len(versus["fixed"]) - len(versus["broken"])) / 600
    assert versus["changes"]["accuracy"] == pytest.approx(change)
    assert [row["class"] for row in versus["classes_hurt"]] == ["2"]
    assert headlines(result)["accuracy"] == "new is less accurate than old."


def test_intervals_are_paired():
    same = sample_of(*ensemble())
    result = compare(["a", "b"], [same, same], 15)
    assert result["models"][1]["versus_first"]["intervals"]["ece"] == [0, 0]
    assert "not clearly" in headlines(result)["accuracy"]


@pytest.mark.parametrize(
    ("text", "passed"),
    [
        ("accuracy > 50%", True),
        ("ACCURACY>=0.9", False),
        ("accuracy_change.high<0", True),
        ("worst_class_recall>0.1", False),
        ("broken<=1e3", True),
        ("hard_agreement>0", False),
    ],
)
def test_requirements_apply_to_the_rival_and_fail_when_undefined(worse, text, passed):
    (check,) = requirements.check([requirements.parse(text, True)], worse[0])
    assert (check["model"], check["passed"]) == ("new", passed)
    assert bool(check["reason"]) == text.startswith("hard")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ece", "Quote it"),
        ("ece<nan", "a number"),
        ("acuracy>0.9", "did you mean 'accuracy'"),
        ("ece<3", r"write 0\.03 or 3%"),
        ("broken<5", "only with --compare"),
    ],
)
def test_a_requirement_that_cannot_be_meant_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        requirements.parse(text, False)
