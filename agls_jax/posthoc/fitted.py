"""The base class of calibrators, prediction sets and thresholds: plain, versioned data."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from agls_jax.errors import InputError
from agls_jax.metrics.outputs import Scores, as_scores

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fitted:
    """The result of a fit on `examples` examples; `warnings` are for the user to read."""

    kind: ClassVar[str]
    examples: int
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Returns data for strict JSON, which `from_dict` reads back."""
        header = {"format_version": FORMAT_VERSION, "kind": self.kind}
        return header | dataclasses.asdict(self) | {"warnings": list(self.warnings)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Rebuilds what `to_dict` saved, and refuses a newer format or damaged data."""
        check_format(data)
        if data["kind"] != cls.kind:
            raise InputError(f"this holds a fitted '{data['kind']}', not a '{cls.kind}'")
        try:
            values = {field.name: data[field.name] for field in dataclasses.fields(cls)}
            values["warnings"] = tuple(values["warnings"])
            fitted = cls(**values)
            with np.errstate(all="ignore"):
                usable = fitted._usable()
        except (ArithmeticError, LookupError, TypeError, ValueError):
            usable = False
        if not usable:
            raise InputError(f"the saved {cls.kind} is damaged or incomplete: fit it again")
        return fitted

    def _usable(self) -> bool:
        """Whether values that came from a file make sense; may also raise if they do not."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True, kw_only=True)
class FittedOnScores(Fitted):
    """A fit that applies only to scores over the same classes."""

    num_classes: int

    def _scores(self, logits: ArrayLike | None, probs: ArrayLike | Scores | None) -> Scores:
        scores = as_scores(logits, probs)
        if scores.num_classes != self.num_classes:
            raise InputError(
                f"this was fitted on {self.num_classes} classes, "
                f"but the scores have {scores.num_classes}"
            )
        return scores


def check_format(data: object) -> None:
    version = data.get("format_version") if isinstance(data, Mapping) and "kind" in data else None
    if not isinstance(version, int):
        raise InputError("this is not a saved calibrator: it has no 'format_version' and 'kind'")
    if version > FORMAT_VERSION:
        raise InputError(
            f"this was saved in format {version}, and this agls_jax reads up to "
            f"{FORMAT_VERSION}: upgrade agls_jax"
        )


def log_floor(scores: Scores) -> float:
    """What to take for log 0: the log of half the least probability seen, and 0.01 at most."""
    least = scores.log_probs.min(initial=0, where=np.isfinite(scores.log_probs))
    return float(min(least - np.log(2), np.log(0.01)))


def finite_logs(scores: Scores, floor: float) -> np.ndarray:
    """`[examples, classes]` log probabilities, with `floor` for log 0."""
    zeros = np.isneginf(scores.log_probs)
    return np.where(zeros, floor, scores.log_probs) if zeros.any() else scores.log_probs
