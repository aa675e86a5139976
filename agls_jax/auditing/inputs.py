"""What `audit` and `calibrate` read: predictions, their labels, and a labelled reference."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from agls_jax import predictions
from agls_jax.auditing.sample import Sample, has_final, in_class_order, refuse_checks
from agls_jax.errors import InputError
from agls_jax.metrics.outputs import from_stack
from agls_jax.predictions import InMemory, Predictions, ReadOptions
from agls_jax.predictions.in_memory import pandas_index
from agls_jax.predictions.row_ids import check_indexes

Sources = Sequence[str | Path | InMemory]

_PROBES, _CLOSE = 1000, 1e-5  # Rows from which a temperature is recovered, and to what error.


class GivenColumn(NamedTuple):
    """Values to slice by that come apart from the predictions, with their pandas index, if any."""

    values: np.ndarray
    pandas_index: Any

    def aligned(self, name: str, found: Predictions, sources: Sources) -> np.ndarray:
        """Row for row with the predictions: by id where both have them, and else in order."""
        index = self.pandas_index
        has_ids = index is not None and (index.name or index.dtype.kind not in "iu")
        if has_ids and found.ids is not None:
            rows, wanted = {str(key): row for row, key in enumerate(index)}, found.ids.tolist()
            if len(rows) == len(index) and rows.keys() >= set(wanted):
                return self.values[[rows[key] for key in wanted]]
        if found.reordered:
            raise InputError(
                f"the inputs order their rows differently, and '{name}' could follow either: "
                "make it a column of one of the tables, and give by= that column's name"
            )
        for source in sources:
            check_indexes(source, pandas_index(source), f"'{name}'", index)
        if len(self.values) != (examples := found.predicted.shape[1]):
            raise InputError(
                f"by= needs one value for each of {examples:,} examples, and '{name}' has "
                f"{len(self.values):,}"
            )
        return self.values


def without_final(found: Predictions, why: str) -> Predictions:
    """Drops a run's calibrated probabilities and confidence, leaving its members' logits."""
    if not has_final(found):
        return found
    warning = f"the raw logits were used, not the file's final probabilities or confidence: {why}"
    return dataclasses.replace(
        found, final_probs=None, final_confidence=None, warnings=(*found.warnings, warning)
    )


def _tempered_like(target: Predictions, reference: Predictions) -> Predictions:
    """Gives a reference's logits the temperature that made the target's final probabilities."""
    final, logits = target.final_probs, target.scores
    if final is None or logits is None or reference.scores is None or reference.kind != "logits":
        return reference
    own = target.final_confidence
    has_head = own is not None and not np.allclose(own, final.max(-1), atol=_CLOSE)
    if reference.final_probs is not None or has_head != (reference.final_confidence is not None):
        return reference
    final, logs = final[:_PROBES], from_stack(logits[:, :_PROBES], are_logits=True).log_probs
    exact = final > 1e-30  # Smaller ones lost digits when they were saved.
    before = (logs - logs.max(-1, keepdims=True))[exact].sum()
    after = np.log((final / final.max(-1, keepdims=True))[exact]).sum()
    temperature = before / after if before and after else 1.0
    if not np.allclose(special.softmax(logs / temperature, -1), final, atol=_CLOSE):
        return reference
    seen = from_stack(reference.scores, are_logits=True).log_probs
    note = f"Its logits were given the predictions' own temperature, {temperature:.4g}."
    return dataclasses.replace(
        reference,
        final_probs=special.softmax(seen / temperature, -1),
        notes=(*reference.notes, note),
    )


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Files or values in memory, and what the user has stated about them.

    Attributes:
        by: the names of the input's columns to slice by.
        columns: more to slice by.
        titles: what to call each of `files`, if not by its name.
        reference_labels_key: the reference's column of labels, if not that of `options`.
    """

    files: Sources
    labels: Sources = ()
    reference: Sources = ()
    reference_labels: Sources = ()
    options: ReadOptions = dataclasses.field(default_factory=ReadOptions)
    by: Sequence[str] = ()
    columns: Mapping[str, GivenColumn] = dataclasses.field(default_factory=dict)
    titles: Sequence[str] = ()
    reference_labels_key: str | None = None

    def __post_init__(self) -> None:
        if (self.reference_labels or self.reference_labels_key) and not self.reference:
            raise InputError(
                "--reference-labels needs --reference, the predictions that they label"
            )

    @property
    def names(self) -> list[str]:
        """Each file's last part, or as much more as it takes to tell them apart."""
        short = [f.name if isinstance(f, InMemory) else Path(f).name for f in self.files]
        for names in (list(self.titles), short, list(map(str, self.files))):
            if len(set(names)) == len(self.files):
                return names
        return [f"{file} ({place})" for place, file in enumerate(self.files, 1)]

    def _sample(self, found: Predictions) -> Sample:
        sources = (*self.files, *self.labels)
        given = {
            name: column.aligned(name, found, sources) for name, column in self.columns.items()
        }
        return Sample.of(dataclasses.replace(found, columns=found.columns | given))

    @property
    def _target_options(self) -> ReadOptions:
        return {**self.options, "labels": self.labels, "by": self.by}

    def read(
        self, class_names: Sequence[str] | None = None, raw_because: str | None = None
    ) -> tuple[Sample, Sample | None]:
        """Returns the ensemble and its reference, with the classes in one order.

        Args:
            class_names: that order, if it is not to be the ensemble's own.
            raw_because: a reason to pass over a run's final probabilities and confidence.
        """
        target = in_class_order(predictions.read(self.files, **self._target_options), class_names)
        if raw_because:
            target = without_final(target, raw_because)
        if not self.reference:
            return self._sample(target), None
        options: ReadOptions = {**self.options, "labels": self.reference_labels}
        if self.reference_labels_key:
            options["labels_key"] = self.reference_labels_key
        reference = in_class_order(predictions.read(self.reference, **options), target.class_names)
        refuse_checks(reference, "whatever is fitted on it")
        reference = _tempered_like(target, reference)
        raw = [each.kind == "logits" and not has_final(each) for each in (target, reference)]
        if any(raw):  # A fit on the one scale does not hold on the other.
            why = "of the predictions and the reference, one has only logits"
            target, reference = without_final(target, why), without_final(reference, why)
        return self._sample(target), Sample.of(reference)

    def read_rivals(self) -> list[Sample]:
        return list(map(self._sample, predictions.read_rivals(self.files, **self._target_options)))

    def protect(self, outputs: Iterable[Path], *others: str) -> None:
        """Refuses to write over any file that is read."""
        sources = (*self.files, *self.labels, *self.reference, *self.reference_labels, *others)
        paths = [Path(source) for source in sources if not isinstance(source, InMemory)]
        for output in filter(Path.exists, outputs):
            if any(path.exists() and output.samefile(path) for path in paths):
                raise InputError(f"{output} is one of the inputs: choose another --out")
