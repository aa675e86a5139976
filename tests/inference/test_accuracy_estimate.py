from dataclasses import replace

import numpy as np
import pytest

from agls_jax.inference.accuracy_estimate import estimate_accuracy, why_none_for_unlabeled
from agls_jax.runs.model_files import Reference


def votes(examples, agreement):
    first = np.arange(examples) % 5
    return np.stack([first, np.where(np.arange(examples) < agreement * examples, first, 5)])


def reference(examples=360, agreement=0.8, member=0.8, ensemble=0.83, gap=0.15):
    return Reference(True, 0.1, "", "test", examples, agreement, member, ensemble, gap)


def estimate(classes, labels=None, **measured):
    return estimate_accuracy(classes, classes[0], labels, reference(**measured))


def test_the_interval_includes_the_error_of_a_correction_from_few_images():
    measured = {"agreement": 0.75, "member": 0.8, "ensemble": 0.875, "gap": 0.225}
    few = estimate(votes(2000, 0.743), examples=40, **measured).ensemble
    many = estimate(votes(2000, 0.743), examples=4000, **measured).ensemble
    assert few.value == many.value == pytest.approx(0.868)
    assert few.interval[0] < 0.765 < many.interval[0]


@pytest.mark.parametrize(
    ("agreement", "measured", "reason"),
    [
        (0.8, {"examples": 29}, "only 29 labelled images"),
        (0.8, {"member": None, "ensemble": None}, "no labelled images"),
        (0.6, {}, "need not hold here"),
        (0.97, {}, "need not hold here"),
    ],
)
def test_a_correction_needs_enough_images_like_these(agreement, measured, reason):
    found = estimate(votes(1000, agreement), **measured)
    assert reason in found.ensemble and found.member.value == agreement


@pytest.mark.parametrize(
    ("classes", "reason"),
    [
        (votes(1, 1), "only 1"),
        (votes(0, 1), "only 0"),
        (np.zeros((2, 500), int), "always names one class"),
    ],
)
def test_too_little_gives_no_estimate(classes, reason):
    found = estimate(classes)
    assert reason in found.member and found.ensemble == found.member
    assert why_none_for_unlabeled(classes, reference()) == found.member


def test_labels_refute_an_estimate():
    classes = votes(1000, 0.8)
    biased = estimate(classes, member=0.6, ensemble=0.62)
    assert "60.0% right" in biased.member and biased.ensemble.value == pytest.approx(0.62)
    here = estimate(classes, np.where(np.arange(1000) < 200, 0, -1))
    assert "200 labels here show 20.0%" in here.member and "83.0%" in here.ensemble


@pytest.mark.parametrize(("on_test", "unlike"), [(0.975, False), (0.66, True)])
def test_the_test_labels_refute_a_runs_estimate(on_test, unlike):
    reason = why_none_for_unlabeled(votes(1000, 0.979), reference(360, on_test, 0.668))
    assert "97.9%" in reason and "66.8%" in reason and ("not alike" in reason) == unlike
    assert why_none_for_unlabeled(votes(1000, 0.82), reference()) is None


@pytest.mark.parametrize(
    ("shared", "measured", "warned"),
    [
        (200, {"member": None, "ensemble": None}, True),
        (1599, {"examples": 40}, True),  # So few labels can neither refute it nor bear it out.
        (1599, {"examples": 2000}, False),
        (1600, {"examples": 40}, False),
        (0, {"examples": 40}, False),
        (None, {"examples": 40}, False),
    ],
)
def test_a_small_shared_train_set_is_warned_of_unless_labels_clear_it(shared, measured, warned):
    classes, known = votes(1000, 0.8), replace(reference(**measured), shared_examples=shared)
    found = estimate_accuracy(classes, classes[0], None, known)
    assert found.member.value == 0.8
    assert [f"same {shared:,} examples" in text for text in found.warnings] == [True] * warned
