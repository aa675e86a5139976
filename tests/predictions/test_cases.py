"""The files in tests/cases, with their known answers."""

from pathlib import Path

import numpy as np
import pytest

from agls_jax.predictions import read

CASES = Path(__file__).parents[1] / "cases"


def case(name, labels=None):
    return read([CASES / name], labels=[CASES / labels] if labels else [])


@pytest.mark.parametrize(
    ("name", "labels", "kind", "classes", "accuracy"),
    [
        ("top1_index.csv", "top1_labels.csv", "top1", 2, 0.9333),
        ("topk_lists.csv", "topk_labels.csv", "probs", 3, 0.7667),
        ("class_minus_one.npz", None, "probs", 3, 0.78),
        ("class_named_na.csv", None, "top1", 3, 0.75),
        ("table.parquet", None, "classes", 2, 0.9),
        ("table.jsonl", None, "classes", 2, 0.9),
    ],
)
def test_accuracy(name, labels, kind, classes, accuracy):
    found = case(name, labels)
    assert (found.kind, found.num_classes, found.warnings) == (kind, classes, ())
    assert np.mean(found.predicted == found.labels) == pytest.approx(accuracy, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "confidence"), [("top1_ten_classes.csv", 0.6607), ("confidence_score.csv", 0.6375)]
)
def test_confidence(name, confidence):
    found = case(name)
    assert (found.kind, found.labels, found.warnings) == ("top1", None, ())
    assert found.confidence.mean() == pytest.approx(confidence, abs=5e-5)
    assert "--labels-key" not in " ".join(found.notes)


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("prediction_not_argmax.csv", "'prediction' is not used, and differs in 8 of 40 rows"),
        ("repeated_ids.csv", "300 of 600 rows repeat an earlier id ('i0', 'i1', "),
        ("always_one_class.csv", "right no more often than chance"),
        ("huge_scores.csv", "on a scale of 1e+05"),
    ],
)
def test_warnings(name, warning):
    (text,) = case(name).warnings
    assert warning in text


def test_two_columns_of_predictions_are_two_members():
    found = case("two_predictions.csv")
    assert (found.kind, found.member_names) == ("classes", ("a_pred", "b_pred"))
    assert found.predicted.tolist() == [[1, 0, 1, 0, 0, 0], [0, 1, 0, 1, 1, 2]]
    assert found.labels.tolist() == [0, 1, 1, 0, 1, 2]
