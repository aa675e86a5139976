"""The numbers behind the plots, thinned so that their size does not grow with the input's."""

import contextlib

import numpy as np

from agls_jax import metrics
from agls_jax.auditing.intervals import wilson
from agls_jax.auditing.sample import Sample, Unavailable
from agls_jax.auditing.verdict import Result

_CURVE_POINTS = 250
_SCATTER_POINTS = 2500
_HISTOGRAM_BINS = 25
_MATRIX_CLASSES = 16
_CONFUSED_PAIRS = 20


def _histogram(sample: Sample) -> Result:
    edges = np.linspace(0, 1, _HISTOGRAM_BINS + 1)
    groups = {"all": sample.confidence}
    if sample.has_labels:
        known = sample.labelled
        groups = {
            "right": known.confidence[known.correct],
            "wrong": known.confidence[~known.correct],
        }
    counts = {name: np.histogram(values.clip(max=1), edges)[0] for name, values in groups.items()}
    return {"edges": edges, "counts": counts}


def _reliability(known: Sample, bins: int) -> Result:
    table = metrics.reliability(known.confidence.clip(max=1), known.correct, bins=bins)
    correct = (table.accuracy * table.examples).round()
    return table._asdict() | {"interval": list(map(wilson, correct, table.examples))}


def _risk(known: Sample, gain: np.ndarray) -> Result:
    orders = {"confidence": known.rank}
    with contextlib.suppress(Unavailable):
        orders["agreement"] = known.scores.self_products
    orders["ideal"] = gain
    points = np.unique(np.linspace(0, len(gain) - 1, _CURVE_POINTS + 1).astype(int))
    points = points[1:] if len(gain) > _CURVE_POINTS else points  # One example's risk is noise.
    risks = {name: metrics.risk_coverage(order, gain) for name, order in orders.items()}
    return {
        "coverage": (points + 1) / len(gain),
        "risk": {name: risk[points] for name, risk in risks.items()},
        "aurc": {name: risk.mean() for name, risk in risks.items()},
    }


def _agreement_cloud(known: Sample) -> Result:
    rows = known.shuffled[:_SCATTER_POINTS]
    return {
        "classes": known.scores.num_classes,
        "true_prob": known.true_prob[rows],
        "agreement": known.scores.self_products[rows],
        "correct": known.correct[rows],
    }


def _confusion(known: Sample) -> Result:
    """The confusion matrix, whose rows are true classes; of many classes, its largest errors."""
    both = np.concatenate([known.labels, known.outputs.predicted])
    classes, codes = np.unique(both, return_inverse=True)
    names, size = list(map(known.class_name, classes)), len(classes)
    cells = [size, 1] @ codes.reshape(2, -1)
    if size <= _MATRIX_CLASSES:
        counts = np.bincount(cells, minlength=size**2).reshape(size, size)
        return {"confusion": {"classes": names, "counts": counts}}
    pairs, counts = np.unique(cells[~known.correct], return_counts=True)
    largest = np.argsort(-counts, kind="stable")[:_CONFUSED_PAIRS]
    sizes = np.bincount(cells // size)
    rows = [
        {"label": names[a], "predicted": names[b], "examples": n, "share": n / sizes[a]}
        for a, b, n in zip(*np.divmod(pairs[largest], size), counts[largest], strict=True)
    ]
    return {"confused_pairs": rows}


def curves(sample: Sample, bins: int) -> Result:
    """The data of each plot that the input allows; each needs more than the one before it."""
    found = _confusion(sample.labelled) if sample.has_labels and sample.has_classes else {}
    with contextlib.suppress(Unavailable):
        found["confidence"] = _histogram(sample)
        known = sample.labelled
        found["reliability"] = _reliability(known, bins)
        found["hard_risk"] = _risk(known, known.correct)
        found["soft_risk"] = _risk(known, known.true_prob)
        found["agreement"] = _agreement_cloud(known)
    return found
