"""What an ensemble says about each example, in float64: the form that every metric starts from."""

import dataclasses
from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.errors import InputError
from agls_jax.metrics import agreement, checks

_BLOCK = 2**17  # Scores converted at a time: scratch space stays in the processor's cache.
# Sums that are equal on paper differ in their last bits with the order of their terms. Rounding
# keeps them tied, so that the order of the classes or the members changes no figure.
DECIMALS = 12


@dataclasses.dataclass(frozen=True)
class TopClasses:
    """The classes that an ensemble predicts, and how sure it is where that is known.

    Attributes:
        member_predicted: `[members, examples]`.
        predicted: `[examples]`.
        confidence: `[examples]`.
        rank: `[examples]`; orders the examples as the confidence does, but does not saturate.
    """

    num_classes: int
    member_predicted: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray | None
    rank: np.ndarray | None

    @property
    def members(self) -> int:
        return len(self.member_predicted)

    def __len__(self) -> int:
        return len(self.predicted)


@dataclasses.dataclass(frozen=True)
class Scores(TopClasses):
    """The predicted classes, with a probability for every class.

    Attributes:
        probs: `[examples, classes]`, the members' mean.
        log_probs: its logarithm, exact even where a probability underflows.
        self_products: `[examples]`, <p, p>.
        pair_products: `[examples]`, the mean <p_i, p_j> of distinct members; None for one member.
    """

    confidence: np.ndarray
    rank: np.ndarray
    probs: np.ndarray
    log_probs: np.ndarray
    self_products: np.ndarray
    pair_products: np.ndarray | None


AnyTopClasses = TypeVar("AnyTopClasses", bound=TopClasses)


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Splits rows of `width` values into slices that are cheap to hold."""
    step = max(1, _BLOCK // width)
    return (slice(start, start + step) for start in range(0, rows, step))


def logsumexp(x: np.ndarray, axis: int = -1) -> np.ndarray:
    """As SciPy's with `keepdims`, which takes several times as long on these shapes."""
    top = x.max(axis, keepdims=True)
    top[np.isneginf(top)] = 0
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(x - top).sum(axis, keepdims=True))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def pick(table: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """One entry from each row of `[examples, classes]`."""
    return table[np.arange(len(table)), columns]


def _log_odds(log_probs: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    others = log_probs.copy()
    others[np.arange(len(others)), predicted] = -np.inf
    return (pick(log_probs, predicted) - logsumexp(others)[:, 0]).round(DECIMALS - 2)


def _block_scores(stack: np.ndarray, are_logits: bool) -> dict[str, np.ndarray]:
    members = len(stack)
    if are_logits:
        logs = log_softmax(stack)
        member_probs = np.exp(logs)
        probs = member_probs.mean(0)
        log_probs = logs[0] if members == 1 else logsumexp(logs, 0)[0] - np.log(members)
    else:
        member_probs, probs = stack, stack.mean(0)
        with np.errstate(divide="ignore"):
            log_probs = np.log(probs)
    if are_logits or members > 1:
        probs = np.where(probs > 1e-6, probs.round(DECIMALS), probs)
    predicted = (stack[0] if members == 1 else probs).argmax(-1)
    confidence = pick(probs, predicted)
    fields = {
        "predicted": predicted,
        "confidence": confidence,
        "rank": _log_odds(log_probs, predicted) if are_logits else confidence,
        "probs": probs,
        "log_probs": log_probs,
        "self_products": agreement.self_products(member_probs),
    }
    if members > 1:
        fields["pair_products"] = agreement.pair_products(member_probs)
    return fields


def from_stack(stack: np.ndarray, *, are_logits: bool) -> Scores:
    """Summarises checked `[members, examples, classes]`, a block of examples at a time."""
    members, examples, classes = stack.shape
    fields: dict = {"pair_products": None}
    for rows in blocks(examples, members * classes):
        for name, part in _block_scores(stack[:, rows].astype(np.float64), are_logits).items():
            if rows.start == 0:
                fields[name] = np.empty((examples, *part.shape[1:]), part.dtype)
            fields[name][rows] = part
    return Scores(num_classes=classes, member_predicted=stack.argmax(-1), **fields)


def from_classes(
    member_predicted: np.ndarray, num_classes: int, confidence: np.ndarray | None = None
) -> TopClasses:
    """Summarises `[members, examples]` classes by their vote; ties go to the lowest class.

    `confidence`, of the same shape, is kept for one member. Those of several cannot be combined.
    """
    member_predicted = member_predicted.astype(np.int64, copy=False)
    votes, earlier = agreement.tally(member_predicted)
    predicted = pick(votes.T, earlier.argmax(0))
    own = None if confidence is None or len(votes) > 1 else confidence[0].astype(np.float64)
    return TopClasses(num_classes, member_predicted, predicted, confidence=own, rank=own)


def as_scores(logits: ArrayLike | None, probs: ArrayLike | Scores | None) -> Scores:
    """Checks and summarises whichever of the two a user gave."""
    if logits is not None and probs is None:
        return from_stack(checks.as_logits(logits), are_logits=True)
    if logits is not None or probs is None:
        raise InputError("give either logits= or probs=, and not both")
    if isinstance(probs, Scores):
        return probs
    return from_stack(checks.as_probs(probs), are_logits=False)


def take(outputs: AnyTopClasses, rows: np.ndarray) -> AnyTopClasses:
    """The outputs for some of the examples."""
    changes: dict = {
        name: value[:, rows] if name == "member_predicted" else value[rows]
        for name, value in vars(outputs).items()
        if isinstance(value, np.ndarray)
    }
    return dataclasses.replace(outputs, **changes)


def labelled(outputs: AnyTopClasses, labels: ArrayLike) -> tuple[AnyTopClasses, np.ndarray]:
    """Checks the labels, and leaves out the examples that have none."""
    labels = checks.as_labels(labels, len(outputs), outputs.num_classes)
    known = labels != checks.UNLABELLED
    if not known.any():
        raise InputError("every label is -1 (unlabelled), and this needs labels")
    return (outputs, labels) if known.all() else (take(outputs, known), labels[known])
