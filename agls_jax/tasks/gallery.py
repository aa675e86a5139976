"""Stores the few thumbnails that a run's page shows, so that the page never needs the data."""

import base64
import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from agls_jax.auditing.suspect_lists import ranking
from agls_jax.datasets import thumbnails
from agls_jax.datasets.dataset import Split
from agls_jax.files.writing import write_json
from agls_jax.posthoc.suspects import Suspects
from agls_jax.report.galleries import FORMAT_VERSION
from agls_jax.runs.folder import RunFolder

_SIDE = 144
_ROW = 6  # Pictures across a page.
_MOST_SUSPECTS, _MOST_CONFUSIONS, _MOST_FOREIGN = 3 * _ROW, 4, 3 * _ROW

_Record = dict[str, Any]


def store(
    folder: RunFolder,
    class_names: Sequence[str],
    labelled: Split | None,
    suspects: Suspects | None,
    pile: Split | None,
    familiarity: np.ndarray | None,
    foreign: np.ndarray | None,
    *,
    with_suspects: bool = True,
) -> None:
    """Writes `folder.gallery`, unless there is no image to show.

    Args:
      folder: the run's.
      class_names: what labels and predictions index.
      labelled: examples that were predicted by members that had not learnt from them.
      suspects: the verdicts on those, `[labelled]`.
      pile: the unlabelled examples.
      familiarity: lower for more foreign examples, `[pile]`.
      foreign: whether each is marked so, `[pile]`.
      with_suspects: whether the run lists its suspects. If not, only confusions are shown.
    """
    groups = []
    if labelled is not None and labelled.labels is not None and suspects is not None:
        groups += _mistakes(labelled, labelled.labels, suspects, class_names, with_suspects)
    if pile is not None and familiarity is not None and foreign is not None:
        marked = int(foreign.sum())
        rows = np.argsort(familiarity, kind="stable")[: np.clip(marked, _ROW, _MOST_FOREIGN)]
        examples = _examples(pile, rows, lambda row: {"foreign": foreign[row]})
        groups.append({"kind": "foreign", "count": marked, "of": len(pile), "examples": examples})
    if shown := [group for group in groups if group["examples"]]:
        write_json(folder.gallery, {"format_version": FORMAT_VERSION, "groups": shown})


def _mistakes(
    split: Split,
    labels: np.ndarray,
    suspects: Suspects,
    class_names: Sequence[str],
    with_suspects: bool,
) -> list[_Record]:
    """The flagged suspects as one group, then a group for each of the commonest confusions."""

    def verdict(row: int) -> _Record:
        return {
            "label": class_names[labels[row]],
            "predicted": class_names[suspects.suggested[row]],
            "label_probability": 1 - suspects.score[row],
        }

    def group(kind: str, rows: np.ndarray, of: np.ndarray, most: int) -> _Record:
        examples = _examples(split, rows[:most], verdict)
        return {"kind": kind, "count": len(rows), "of": len(of), "examples": examples}

    judged = ranking(suspects)[: np.count_nonzero(~np.isnan(suspects.score))]
    flagged = judged[suspects.flagged[judged] & with_suspects]
    groups = [group("suspects", flagged, judged, _MOST_SUSPECTS)]
    wrong = judged[suspects.suggested[judged] != labels[judged]]
    wrong = wrong[np.argsort(np.isin(wrong, flagged[:_MOST_SUSPECTS]), kind="stable")]  # New first.
    pairs = collections.Counter(zip(labels[wrong], suspects.suggested[wrong], strict=True))
    for (label, predicted), _ in pairs.most_common(_MOST_CONFUSIONS):
        rows = wrong[(labels[wrong] == label) & (suspects.suggested[wrong] == predicted)]
        groups.append(group("confusion", rows, judged[labels[judged] == label], _ROW))
    return groups


def _examples(split: Split, rows: np.ndarray, facts: Callable[[int], _Record]) -> list[_Record]:
    """Those of `rows` that have a picture."""
    return [
        {
            "path": "" if split.paths is None else split.paths[row],
            **facts(row),
            "jpeg": base64.b64encode(jpeg).decode(),
        }
        for row, jpeg in zip(rows, thumbnails.of(split, rows, _SIDE), strict=True)
        if jpeg
    ]
