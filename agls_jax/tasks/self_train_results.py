"""What is measured of each round of self-training, which ensemble is kept, and the verdict."""

import dataclasses
from typing import Any

import numpy as np

from agls_jax import posthoc
from agls_jax.config import Config
from agls_jax.inference import reductions
from agls_jax.inference.prediction import score
from agls_jax.networks.network import Outputs, Variables
from agls_jax.posthoc.paired import AccuracyDifference
from agls_jax.runtime import hosts
from agls_jax.tasks import advice, cross_validation, shifted
from agls_jax.tasks.base import Run, Summary
from agls_jax.tasks.calibration import Scored
from agls_jax.tasks.finish import finish, write_predictions
from agls_jax.training.stage import Fit

LABELS_ONLY = "labels only"
NO_PILE = (
    "There is no unlabelled pile, so the run trains on the labels alone. To learn from one, give "
    "data.unlabeled."
)
_TAUGHT_TO_AGREE = "self-training taught the members to agree, right or wrong"
_ACCURACY = {"test": "test", "calibration": "calibration", "train": "cross-validated"}


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """The members after a round.

    Attributes:
      logits: `[members, examples, classes]` of the labelled splits; the pile's would take too
        much memory. Those of `train` are the twins'.
      twins: the variables of the members that cross-validate, if there are folds.
    """

    variables: Variables
    logits: dict[str, np.ndarray]
    twins: Variables | None


@dataclasses.dataclass(frozen=True)
class Rounds:
    """The rounds so far: all that a checkpoint needs. Round 0, the `baseline`, has labels only."""

    rows: list[dict[str, Any]]
    baseline: Ensemble
    last: Ensemble


def measure(
    run: Run, t: int, epsilon: float, fit: Fit, twins: Variables | None
) -> tuple[Ensemble, dict[str, Any]]:
    """The ensemble after round `t`, and its row. The test figures are for the report alone."""
    data, figures = run.data, dict[str, Any]()
    logits = run.logits(fit.variables, "test", "calibration")
    if twins is not None:
        logits |= run.logits(twins, "train")
    ensemble = Ensemble(fit.variables, logits, twins)
    if data.test is not None:
        figures |= reductions.labelled(logits["test"], data.test.labels)
    for name, key in (("train", "cross_validated"), ("calibration", "calibration")):
        if held_out := _held_out(run, ensemble, name):
            figures[f"{key}_accuracy"] = held_out.correct.mean()
    row = {"round": t, "epsilon": epsilon, "epochs": max(fit.epochs), "member_epochs": fit.epochs}
    return ensemble, row | reductions.read(figures) | shifted.of_round(run, fit.variables)


def _held_out(run: Run, ensemble: Ensemble, name: str) -> Scored | None:
    """The predictions of a labelled split that come from members which never learnt from them."""
    if name not in ensemble.logits:
        return None
    outputs = Outputs(ensemble.logits[name])
    if name == "train":
        return cross_validation.out_of_fold(run.data, outputs)
    fresh = run.overlap.fresh[name]
    return Scored(outputs, run.data.parts()[name].labels).take(fresh) if fresh.any() else None


def _change(run: Run, rounds: Rounds, *names: str) -> tuple[str, AccuracyDifference] | None:
    """What the rounds did to the accuracy on the first of these splits that can tell."""
    for name in names:
        before, after = (_held_out(run, each, name) for each in (rounds.baseline, rounds.last))
        if before and after:
            return _ACCURACY[name], posthoc.accuracy_difference(before.correct, after.correct)
    return None


def summarise(run: Run, config: Config, rounds: Rounds) -> Summary:
    """Stores the last ensemble, unless held-out labels show that the pile hurt."""
    selected, kept = len(rounds.rows) - 1, rounds.last
    change = _change(run, rounds, "train", "calibration")
    if undone := bool(change and change[1].verdict == "hurt"):
        selected, kept = 0, rounds.baseline
    else:
        change = _change(run, rounds, "test") or change
    if selected:
        run = dataclasses.replace(run, agreement_flaw=_TAUGHT_TO_AGREE)
    figures, summary, _ = finish(run, kept.variables, config.calibration.risk, kept.twins)
    summary |= {"baseline": None, "selected": {"round": selected} | (figures or {})}
    if (test := run.data.test) is not None:
        baseline = Outputs(rounds.baseline.logits["test"])
        hosts.on_writer(lambda: write_predictions(run, "test_baseline", test, baseline))
        summary["baseline"] = score(baseline, test.labels)
    summary["rounds"] = rounds.rows
    if len(rounds.rows) == 1:
        return summary | {"verdict": _why_no_rounds(run, config)}
    # A linear head that has converged gains nothing from more steps on the same labels.
    longer = not run.trainer.classifier.is_linear or advice.cut_short(run.folder, LABELS_ONLY)
    if change:
        summary["comparison"] = change[1]._asdict() | {"accuracy": change[0]}
    return summary | {"verdict": _verdict(change, undone, longer), "more_training": longer}


def _why_no_rounds(run: Run, config: Config) -> str:
    if run.data.unlabeled is None:
        return NO_PILE
    if not config.self_train.rounds:
        return "With self_train.rounds=0, the run trains on the labels alone."
    return (
        "The pile gave nothing, so the run trains on the labels alone: each of its examples is "
        "foreign, a copy of a labelled one, or one on which the members disagree."
    )


def _verdict(change: tuple[str, AccuracyDifference] | None, undone: bool, longer: bool) -> str:
    """Whether the pile helped, in plain words."""
    if change is None:
        return "The members learnt from the pile. With no held-out labels, its effect is not known."
    name, (difference, low, high, _, _, verdict) = change
    effect = (
        f"self-training changed {name} accuracy by {100 * difference:+z.1f} points (95% interval "
        f"{100 * low:+z.1f} to {100 * high:+z.1f})"
    )
    if undone:
        return f"The pile hurt: {effect}. So the run returns the labels-only ensemble."
    if verdict == "hurt":
        return (
            f"The pile hurt: {effect}. No test label reaches a choice, so the run still returns "
            "that ensemble; self_train.rounds=0 gives the labels-only one."
        )
    opening = "The pile helped" if verdict == "helped" else "It is not clear that the pile helped"
    caveat = " More training is part of the gain: the rounds also train on the labels for longer."
    return f"{opening}: {effect}.{caveat * (longer and difference > 0)}"
