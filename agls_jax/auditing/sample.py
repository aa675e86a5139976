"""A model's predictions on one set of examples, ready for analysis."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from agls_jax.errors import InputError
from agls_jax.metrics.agreement import pair_matches
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.metrics.outputs import Scores, TopClasses, from_classes, from_stack, pick, take
from agls_jax.metrics.summary import NO_CONFIDENCE, NO_LABELS, NO_SCORES
from agls_jax.predictions import Predictions
from agls_jax.predictions.suggested_lists import CheckList
from agls_jax.wording import some

MAX_EXAMPLES = 20_000_000

_FINAL_NOTE = (
    "The figures are of the file's own 'probabilities' and 'confidence', where it has them, and "
    "agreement is of its logits. --scores-key=logits uses the logits alone."
)


class Unavailable(Exception):
    """The input cannot give this part of the analysis. The message says why."""


def has_final(predictions: Predictions) -> bool:
    return predictions.final_probs is not None or predictions.final_confidence is not None


def with_final(raw: Scores, probs: np.ndarray | None, confidence: np.ndarray | None) -> Scores:
    """Puts a run's final outputs in place of its members' mean. The members keep their votes."""
    if probs is not None:
        members: dict = {name: getattr(raw, name) for name in ("member_predicted", "pair_products")}
        raw = dataclasses.replace(from_stack(probs[None], are_logits=False), **members)
    if confidence is not None:
        own = confidence.astype(np.float64)
        raw = dataclasses.replace(raw, confidence=own, rank=own)
    return raw


@dataclasses.dataclass(frozen=True)
class Sample:
    """An ensemble's outputs and their labels, `[examples]`, in which -1 marks a missing one.

    Attributes:
        columns: `[examples]` values to slice by.
        unused_columns: the names of others in the input that could serve so.
        is_final: the outputs are what a run's model gives its user, not its members' raw mean.
        agreement_flaw: as a clause, why the members' agreement says nothing of their accuracy.
        foreign: `[examples]`, whether the model found each unlike all that it learnt from.
        checks: a weighted sample's labels. They are kept out of `labels`, which count as fair.
    """

    kind: str
    outputs: TopClasses
    labels: np.ndarray
    member_names: Sequence[str]
    class_names: Sequence[str] | None = None
    ids: np.ndarray | None = None
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    columns: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    is_final: bool = False
    unused_columns: Sequence[str] = ()
    agreement_flaw: str = ""
    foreign: np.ndarray | None = None
    checks: CheckList | None = None

    @classmethod
    def of(cls, predictions: Predictions) -> "Sample":
        if (examples := predictions.predicted.shape[1]) > MAX_EXAMPLES:
            raise InputError(
                f"an audit takes up to {MAX_EXAMPLES:,} examples, not {examples:,}: "
                "use a random sample of the rows"
            )
        outputs: TopClasses
        if predictions.scores is None:
            outputs = from_classes(
                predictions.predicted, predictions.num_classes, predictions.confidence
            )
        else:
            raw = from_stack(predictions.scores, are_logits=predictions.kind == "logits")
            outputs = with_final(raw, predictions.final_probs, predictions.final_confidence)
        labels = predictions.labels
        return cls(
            kind=predictions.kind,
            outputs=outputs,
            labels=np.full(len(outputs), UNLABELLED) if labels is None else labels.astype(np.int64),
            member_names=predictions.member_names,
            class_names=predictions.class_names,
            ids=predictions.ids,
            notes=(*predictions.notes, *[_FINAL_NOTE] * has_final(predictions)),
            warnings=predictions.warnings,
            columns=predictions.columns,
            is_final=has_final(predictions),
            unused_columns=predictions.unused_columns,
            agreement_flaw=predictions.agreement_flaw,
            foreign=predictions.foreign,
            checks=predictions.checks,
        )

    @property
    def is_labelled(self) -> np.ndarray:
        """Booleans, `[examples]`."""
        return self.labels != UNLABELLED

    @property
    def has_labels(self) -> bool:
        return bool(self.is_labelled.any())

    @property
    def has_classes(self) -> bool:
        """False if the input says only which predictions are correct."""
        return self.kind != "outcomes"

    @property
    def scores(self) -> Scores:
        if not isinstance(self.outputs, Scores):
            raise Unavailable(NO_SCORES)
        return self.outputs

    @property
    def confidence(self) -> np.ndarray:
        if self.outputs.confidence is None:
            raise Unavailable(NO_CONFIDENCE)
        return self.outputs.confidence

    @property
    def rank(self) -> np.ndarray:
        return self.confidence if self.outputs.rank is None else self.outputs.rank

    @property
    def correct(self) -> np.ndarray:
        return self.outputs.predicted == self.labels

    @property
    def true_prob(self) -> np.ndarray:
        return pick(self.scores.probs, self.labels).clip(max=1)

    @functools.cached_property
    def agreement(self) -> np.ndarray:
        """The share of pairs of members that predict the same class, `[examples]`."""
        return pair_matches(self.outputs.member_predicted)

    @functools.cached_property
    def copies(self) -> float:
        """How often the average labelled row occurs, by its id and its confidence."""
        if self.ids is None or self.outputs.rank is None or not self.has_labels:
            return 1.0
        rows = zip(self.ids[self.is_labelled].tolist(), self.labelled.rank.tolist(), strict=True)
        counts = np.array(list(collections.Counter(rows).values()))
        return float(counts @ counts / counts.sum())

    def class_name(self, index: int) -> str:
        return str(index if self.class_names is None else self.class_names[index])

    @property
    def all_class_names(self) -> list[str]:
        return list(map(self.class_name, range(self.outputs.num_classes)))

    def take(self, rows: np.ndarray) -> "Sample":
        outputs, labels = take(self.outputs, rows), self.labels[rows]
        return dataclasses.replace(
            self, outputs=outputs, labels=labels, ids=None, columns={}, foreign=None
        )

    @property
    def labelled(self) -> "Sample":
        """The examples that have a label."""
        if not self.has_labels:
            raise Unavailable(NO_LABELS)
        return self if self.is_labelled.all() else self._labelled_part

    @functools.cached_property
    def _labelled_part(self) -> "Sample":
        return self.take(self.is_labelled)

    @functools.cached_property
    def shuffled(self) -> np.ndarray:
        """A random order of the rows that is the same whatever order they were saved in."""
        keys = [self.correct]
        if self.outputs.members > 1:
            keys.append((self.outputs.member_predicted == self.labels).sum(0))
        if isinstance(self.outputs, Scores):
            keys += [self.outputs.self_products.round(9), self.true_prob]
        if self.outputs.rank is not None:
            keys.append(self.outputs.rank)
        return np.random.default_rng(0).permutation(np.lexsort(keys))


def refuse_checks(found: Predictions | Sample, use: str) -> None:
    if found.checks:
        raise InputError(
            f"{found.checks.path} is a weighted sample, so it would bias {use}: use labels drawn "
            "at random. It gives the pile's accuracy, as --labels of 'agls audit'"
        )


def in_class_order(predictions: Predictions, names: Sequence[str] | None) -> Predictions:
    """Puts score columns that are named after their classes in the order of `names`."""
    own = predictions.class_names
    if predictions.scores is None or not own or not names or list(own) == list(names):
        return predictions
    if sorted(own) != sorted(names):
        raise InputError(
            f"the classes {some(own)} are not the classes {some(names)}: a fit applies only to "
            "the same model, with the same class names"
        )
    order, final = [own.index(name) for name in names], predictions.final_probs
    scores = predictions.scores[..., order]
    renumber = np.array([*map(names.index, own), UNLABELLED])
    return dataclasses.replace(
        predictions,
        scores=scores,
        final_probs=None if final is None else final[:, order],
        predicted=scores.argmax(-1),
        labels=None if predictions.labels is None else renumber[predictions.labels],
        class_names=tuple(names),
        notes=(*predictions.notes, "Its classes were matched by name, as their order differs."),
    )


def check_reference(target: Sample, reference: Sample, needs_labels: bool = True) -> None:
    """Refuses a reference that lacks labels, or is not of the model that gave the target."""
    ours, theirs = target.outputs, reference.outputs
    if ours.members != theirs.members:
        raise InputError(
            f"the predictions have {ours.members} member(s) and the reference {theirs.members}: "
            "give --reference once for each member, in the same order"
        )
    scored = isinstance(ours, Scores) and isinstance(theirs, Scores)
    if scored and ours.num_classes != theirs.num_classes:
        raise InputError(
            f"the predictions have {ours.num_classes} classes and the reference "
            f"{theirs.num_classes}: the reference must come from the same model"
        )
    if needs_labels and not reference.has_labels:
        raise InputError("the reference has no labels: give them with --reference-labels")


def same_examples(first: Sample, second: Sample) -> bool:
    """Whether two samples are one, as when a file is given as its own reference."""
    a, b = first.outputs, second.outputs
    return np.array_equal(a.member_predicted, b.member_predicted) and (
        a.rank is None or b.rank is None or np.array_equal(a.rank, b.rank)
    )
