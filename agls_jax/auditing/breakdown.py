"""The figures of each class and of each member."""

import numpy as np
from scipy.ndimage import value_indices

from agls_jax.auditing.intervals import wilson
from agls_jax.auditing.sample import Sample
from agls_jax.auditing.slices import lagging
from agls_jax.auditing.verdict import Result
from agls_jax.metrics.checks import UNLABELLED

_LEAST_CLASS_LAG = 0.05  # Classes always differ somewhat.


def _class_row(sample: Sample, index: int, actual: np.ndarray, predicted: np.ndarray) -> Result:
    """One class's figures, from the rows that are labelled (`actual`) and `predicted` as it."""
    outputs = sample.outputs
    answers = outputs.predicted[actual]
    correct = int((answers == index).sum())
    mistakes, counts = np.unique(answers[answers != index], return_counts=True)
    confidence = outputs.confidence if len(predicted) else None
    return {
        "class": sample.class_name(index),
        "examples": len(actual),
        "recall": correct / len(actual) if len(actual) else None,
        "recall_interval": wilson(correct, len(actual)) if len(actual) else None,
        "predicted": len(predicted),
        "precision": correct / len(predicted) if len(predicted) and sample.has_labels else None,
        "confidence": None if confidence is None else float(confidence[predicted].mean()),
        "mistaken_for": sample.class_name(mistakes[counts.argmax()]) if len(counts) else None,
    }


def by_class(sample: Sample) -> list[Result]:
    """A row for each class that occurs. `confidence` is the mean where the class is predicted."""
    if not sample.has_classes:
        return []
    known = sample.labelled if sample.has_labels else sample
    actual = value_indices(known.labels, ignore_value=UNLABELLED)
    predicted = value_indices(known.outputs.predicted)
    none = (np.zeros(0, int),)
    rows = [
        _class_row(known, index, *actual.get(index, none), *predicted.get(index, none))
        for index in sorted({*actual, *predicted})
    ]
    sizes, recalls = (np.array([row[key] or 0 for row in rows]) for key in ("examples", "recall"))
    hits = (sizes * recalls).round().astype(int)
    lags = lagging(hits, sizes, (hits.sum(), sizes.sum()), sample.copies)
    least = known.correct.mean() - _LEAST_CLASS_LAG
    return [
        row | {"lags": bool(lag and row["recall_interval"][1] < least)}
        for row, lag in zip(rows, lags, strict=True)
    ]


def by_member(sample: Sample) -> list[Result]:
    """A row for each member: its accuracy, and how often it predicts as the ensemble does."""
    outputs, labelled = sample.outputs, sample.is_labelled.sum()
    return [
        {
            "name": str(name),
            "accuracy": float((own == sample.labels).sum() / labelled) if labelled else None,
            "agrees_with_ensemble": float((own == outputs.predicted).mean()),
        }
        for name, own in zip(sample.member_names, outputs.member_predicted, strict=True)
    ]
