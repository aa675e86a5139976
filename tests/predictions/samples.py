"""One small set of predictions, and ways to save it."""

import csv

import numpy as np
from scipy.special import softmax

MEMBERS, ROWS, CLASSES = 2, 60, 3
NAMES = np.array(["plum", "ant", "sea lion"])

_rng = np.random.default_rng(0)
LABELS = _rng.integers(CLASSES, size=ROWS)
_shared = 2 * np.eye(CLASSES)[LABELS] + _rng.normal(size=(ROWS, CLASSES))
STACK = (_shared + 0.3 * _rng.normal(size=(MEMBERS, ROWS, CLASSES))).astype(np.float32)
LOGITS = STACK[0]
PROBS = softmax(LOGITS.astype(np.float64), axis=-1)
PREDICTED, CONFIDENCE = PROBS.argmax(-1), PROBS.max(-1)
IDS = np.array([f"img{i}.png" for i in range(ROWS)])
SHUFFLE = _rng.permutation(ROWS)


def table(header, *columns, name="p.csv", delimiter=","):
    """Writes arrays side by side, under a comma-separated header or none."""
    parts = [np.asarray(part).reshape(len(part), -1).astype(str) for part in columns]
    with open(name, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerows([header.split(",")] if header else [])
        writer.writerows(np.hstack(parts).tolist())
    return name


def npy(array, name="p.npy"):
    np.save(name, array)
    return name


def npz(*unnamed, name="p.npz", **arrays):
    np.savez(name, *unnamed, **arrays)
    return name


def changed(array, index, value):
    """Returns a copy with one entry changed."""
    array = array.astype(object)
    array[index] = value
    return np.array(array.tolist())
