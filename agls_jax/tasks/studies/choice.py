"""Can agreement choose a setting in place of labels? What each way of choosing loses.

The test set is cut in two. A rule chooses on one half and is judged on the other, both ways round,
so no choice is scored on the examples that made it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agls_jax.posthoc.estimators import why_collapsed
from agls_jax.tasks.base import Summary
from agls_jax.tasks.calibration import Scored
from agls_jax.tasks.studies import equality
from agls_jax.tasks.studies.base import StudyRow

LABELS = 100
_MOST_DRAWS = 25  # Of so many labels, from each half.


def halves(pair: Scored) -> list[StudyRow]:
    """All that the rules read of one pair, on each half of the examples."""
    order = np.random.RandomState(0).permutation(pair.examples)  # They may be sorted by class.
    return [_measure(pair.take(rows)) for rows in np.array_split(order, 2) if pair.examples > 1]


def _measure(half: Scored) -> StudyRow:
    assert half.labels is not None
    kinds, correct = equality.by_example(half.outputs.logits, half.labels), half.correct
    draws = min(half.examples // LABELS, _MOST_DRAWS)
    return {
        "accuracy": correct.mean(),
        **{f"{kind}_agreement": 1 - each.mean() for kind, (_, each) in kinds.items()},
        "collapsed": bool(why_collapsed(half.member_predicted)),
        "correct_by_draw": correct[: draws * LABELS].reshape(draws, LABELS).sum(axis=1).tolist(),
    }


def summarise(by_source: Mapping[Any, Sequence[StudyRow]]) -> Summary:
    """The summary's `choice`: a row for each source's pairs, and their mean.

    It has the best setting's accuracy, and how far short of that each rule falls.
    """
    rows, found = [], []
    for source, pairs in by_source.items():
        if len(pairs) > 1 and all(pair.get("halves") for pair in pairs):  # Older runs have none.
            first, second = zip(*(pair["halves"] for pair in pairs), strict=True)
            found.append(_mean([_choose(first, second), _choose(second, first)]))
            collapsed = sum(any(half["collapsed"] for half in pair["halves"]) for pair in pairs)
            about = {"diversity": source, "settings": len(pairs), "collapsed": collapsed}
            rows.append(about | found[-1])
    return {"choice": [*rows, {"diversity": "mean"} | _mean(found)]} if rows else {}


def _mean(rows: Sequence[StudyRow]) -> StudyRow:
    """Of each column, or None where any row has none."""
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    return {key: None if None in each else float(np.mean(each)) for key, each in columns.items()}


def _choose(choosing: Sequence[StudyRow], judging: Sequence[StudyRow]) -> StudyRow:
    accuracy = np.array([each["accuracy"] for each in judging])

    def lost(merit: Sequence[float] | np.ndarray) -> float:
        """By taking the setting of most merit, or any one of those that tie."""
        return float(accuracy.max() - accuracy[np.equal(merit, np.max(merit))].mean())

    row: StudyRow = {"best_accuracy": accuracy.max()}
    for kind in equality.KINDS:
        # Members that name one class agree perfectly, so they come last.
        merit = [-1 if each["collapsed"] else each[f"{kind}_agreement"] for each in choosing]
        row[f"lost_by_{kind}_agreement"] = lost(merit)
    draws = np.array([each["correct_by_draw"] for each in choosing]).T
    row[f"lost_by_{LABELS}_labels"] = np.mean(list(map(lost, draws))) if len(draws) else None
    return row | {"lost_at_random": lost(np.zeros(len(accuracy)))}
