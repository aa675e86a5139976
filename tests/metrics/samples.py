"""Seeded predictions for the tests of everything that reads predictions."""

import numpy as np
from scipy.special import softmax


def marked(text):
    """'.9+ .8-' is a right prediction at confidence 0.9 and a wrong one at 0.8."""
    items = text.split()
    return np.array([float(i[:-1]) for i in items]), np.array([i[-1] == "+" for i in items])


def ensemble(seed=0, members=3, examples=200, classes=5, sharpen=1.0, noise=0.7):
    """Logits `[members, examples, classes]` and labels, calibrated when `sharpen` is 1."""
    rng = np.random.default_rng(seed)
    truth = 2 * rng.normal(size=(examples, classes))
    labels = (truth + rng.gumbel(size=truth.shape)).argmax(-1)
    spread = noise * rng.normal(size=(members, examples, classes)) if members > 1 else 0
    return sharpen * (truth[None] + spread), labels


def probabilities(**options):
    logits, labels = ensemble(**options)
    return softmax(logits, axis=-1), labels
