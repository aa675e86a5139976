"""The figures of each class and of each member."""

import numpy as np

from agls_jax.auditing.intervals import wilson
from agls_jax.auditing.sample import Sample
from agls_jax.auditing.verdict import Result


def _class_row(sample: Sample, index: int, actual: np.ndarray, predicted: np.ndarray) -> Result:
    """`actual` are the rows labelled as the class, and `predicted` those predicted as it."""
    outputs = sample.outputs
    answers = outputs.predicted[actual]
    hits = int((answers == index).sum())
    mistakes, counts = np.unique(answers[answers != index], return_counts=True)
    confidence = outputs.confidence if len(predicted) else None
    return {
        "class": sample.class_name(index),
        "examples": len(actual),
        "recall": hits / len(actual) if len(actual) else None,
        "recall_interval": wilson(hits, len(actual)) if len(actual) else None,
        "predicted": len(predicted),
        "precision": hits / len(predicted) if len(predicted) and sample.has_labels else None,
        "confidence": None if confidence is None else float(confidence[predicted].mean()),
        "mistaken_for": sample.class_name(mistakes[counts.argmax()]) if len(counts) else None,
    }


def _rows_by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))


def by_class(sample: Sample) -> list[Result]:
    """A row for each class that occurs. `confidence` is the mean where the class is predicted."""
    if not sample.has_classes:
        return []
    known = sample.labelled if sample.has_labels else sample
    actual = _rows_by_value(known.labels) if sample.has_labels else {}
    predicted = _rows_by_value(known.outputs.predicted)
    none = np.zeros(0, int)
    return [
        _class_row(known, index, actual.get(index, none), predicted.get(index, none))
        for index in sorted({*actual, *predicted})
    ]


def by_member(sample: Sample) -> list[Result]:
    outputs, labelled = sample.outputs, np.count_nonzero(sample.labels >= 0)
    return [
        {
            "name": str(name),
            "accuracy": float((own == sample.labels).sum() / labelled) if labelled else None,
            "agrees_with_ensemble": float((own == outputs.predicted).mean()),
        }
        for name, own in zip(sample.member_names, outputs.member_predicted, strict=True)
    ]
