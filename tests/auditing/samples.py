"""Samples to audit, made from arrays."""

import numpy as np

from agls_jax.auditing.sample import Sample
from agls_jax.metrics.outputs import as_scores


def sample_of(logits, labels=None, **fields):
    scores = as_scores(logits, None)
    labels = np.full(len(scores), -1) if labels is None else np.asarray(labels)
    return Sample("logits", scores, labels, [f"m{i}" for i in range(scores.members)], **fields)


def headlines(result):
    return {finding["topic"]: finding["headline"] for finding in result["verdict"]}
