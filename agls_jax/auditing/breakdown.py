"""What the averages hide: the figures of each class and of each member."""

from typing import Any

import numpy as np

from agls_jax.auditing.intervals import wilson
from agls_jax.auditing.sample import Sample


def _class_row(sample: Sample, index: int, holds: np.ndarray, named: np.ndarray) -> dict[str, Any]:
    """`holds` are the rows labelled as the class, and `named` those predicted as it."""
    outputs = sample.outputs
    answers = outputs.predicted[holds]
    hits = int((answers == index).sum())
    mistakes, counts = np.unique(answers[answers != index], return_counts=True)
    confidence = outputs.confidence if len(named) else None
    return {
        "class": sample.class_name(index),
        "examples": len(holds),
        "recall": hits / len(holds) if len(holds) else None,
        "recall_interval": wilson(hits, len(holds)) if len(holds) else None,
        "predicted": len(named),
        "precision": hits / len(named) if len(named) and sample.has_labels else None,
        "confidence": None if confidence is None else float(confidence[named].mean()),
        "mistaken_for": sample.class_name(mistakes[counts.argmax()]) if len(counts) else None,
    }


def _rows_by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))


def by_class(sample: Sample) -> list[dict[str, Any]]:
    """A row for each class that occurs. `confidence` is the mean where the class is predicted."""
    if not sample.has_classes:
        return []
    known = sample.labelled if sample.has_labels else sample
    holds = _rows_by_value(known.labels) if sample.has_labels else {}
    named = _rows_by_value(known.outputs.predicted)
    none = np.zeros(0, int)
    return [
        _class_row(known, index, holds.get(index, none), named.get(index, none))
        for index in sorted({*holds, *named})
    ]


def by_member(sample: Sample) -> list[dict[str, Any]]:
    outputs, labelled = sample.outputs, np.count_nonzero(sample.labels >= 0)
    return [
        {
            "name": str(name),
            "accuracy": float((own == sample.labels).sum() / labelled) if labelled else None,
            "agrees_with_ensemble": float((own == outputs.predicted).mean()),
        }
        for name, own in zip(sample.member_names, outputs.member_predicted, strict=True)
    ]
