"""The labels that an audit finds suspect, and the list of them in its folder."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from agls_jax import posthoc
from agls_jax.auditing import label_findings, suspect_lists
from agls_jax.auditing.pile_accuracy import WEIGHTED
from agls_jax.auditing.posthoc_trials import FEWEST_EXAMPLES, MAX_TRIAL_EXAMPLES
from agls_jax.auditing.sample import Sample, Unavailable
from agls_jax.auditing.verdict import Result
from agls_jax.errors import InputError
from agls_jax.files import checksums
from agls_jax.metrics.outputs import Scores, blocks
from agls_jax.posthoc.suspects import Suspects

_CHECKSUM = ".suspects.sha256"  # Of the list as it was written, by which an edit shows.


class Judged(NamedTuple):
    """The labelled `rows` of `file`, with their `labels` and `suspects`; `ids` are of all rows."""

    file: str
    ids: np.ndarray | None
    rows: np.ndarray
    labels: np.ndarray
    suspects: Suspects
    class_names: list[str]


def _from_scores(known: Sample, temperature: float) -> Suspects:
    logs = known.scores.log_probs
    parts = (
        posthoc.suspect_labels(known.labels[rows], special.softmax(logs[rows] / temperature, -1))
        for rows in blocks(*logs.shape)
    )
    return Suspects(*map(np.concatenate, zip(*parts, strict=True)))


def _from_confidence(known: Sample) -> Suspects:
    """Suspects from the top class alone. Any other label gets all the remaining probability."""
    top, wrong = known.confidence.clip(0, 1), (~known.correct).astype(int)
    probs, rows = np.column_stack([top, 1 - top]), known.shuffled[:MAX_TRIAL_EXAMPLES]
    if len(rows) >= FEWEST_EXAMPLES and np.ptp(wrong[rows]):
        fitted = posthoc.fit_calibrator(wrong[rows], probs=probs[rows], method="platt")
        probs = fitted.apply(probs=probs)
    found = posthoc.suspect_labels(wrong, probs)
    return Suspects(known.outputs.predicted, found.score, found.flagged & ~known.correct)


def _judge(sample: Sample, calibrators: Result | None) -> Suspects:
    if sample.checks:
        raise Unavailable(WEIGHTED)
    known = sample.labelled
    if not sample.has_classes:
        raise Unavailable("the input names no classes")
    if not isinstance(known.outputs, Scores):
        return _from_confidence(known)
    return _from_scores(known, (calibrators or {}).get("temperature") or 1.0)


def add_to_audit(result: Result, sample: Sample, file: str) -> Judged | None:
    """Gives the audit of `sample` its `suspects` and their finding. Returns what `save` takes."""
    try:
        found = _judge(sample, result["calibrators"])
    except Unavailable as reason:
        result["suspects"], result["left_out"]["suspects"] = None, str(reason)
        return None
    result["suspects"] = {"flagged": int(found.flagged.sum())}
    place = sum(each["topic"] != "columns" for each in result["verdict"])  # That hint stays last.
    result["verdict"].insert(place, label_findings.suspects(result))
    rows = np.flatnonzero(sample.is_labelled)
    return Judged(file, sample.ids, rows, sample.labels[rows], found, sample.all_class_names)


def save(judged: Judged | None, out: Path) -> None:
    """Replaces the list of an earlier audit, or removes it, unless it has been edited."""
    path, record = out / suspect_lists.NAME, out / _CHECKSUM
    as_written = record.read_text("ascii", "replace") if record.is_file() else None
    if path.is_file() and checksums.of_file(path) == as_written:
        path.unlink()
        record.unlink()
    if judged is None:
        return
    if path.exists():
        raise InputError(
            f"{path} is not as an audit wrote it, and may hold your corrections: move it, or "
            "choose another --out"
        )
    file, ids, rows = judged.file, judged.ids, judged.rows
    names = [f"{file}[{row}]" for row in rows.tolist()] if ids is None else ids[rows]
    suspect_lists.write(path, names, judged.labels, judged.suspects, judged.class_names)
    record.write_text(checksums.of_file(path), "ascii")
