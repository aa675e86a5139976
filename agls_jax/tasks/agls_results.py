"""What is measured and kept of each AGLS round, and what a run then says about the rounds."""

import dataclasses
import itertools
from typing import NotRequired, Self, TypedDict, cast

import numpy as np

from agls_jax import posthoc, published
from agls_jax.config import AglsConfig, Config
from agls_jax.inference import reductions
from agls_jax.inference.prediction import correct, score
from agls_jax.networks.network import Outputs, Variables
from agls_jax.posthoc.estimators import FEWEST_TO_ESTIMATE
from agls_jax.posthoc.paired import AccuracyDifference
from agls_jax.runtime import hosts
from agls_jax.tasks import advice, rechecks, shifted
from agls_jax.tasks.base import Run, Summary
from agls_jax.tasks.finish import finish, write_predictions
from agls_jax.training.epsilon_rules import EPSILON_RULES, EpsilonRule
from agls_jax.training.stage import Fit
from agls_jax.wording import count

Logits = dict[str, np.ndarray]  # [members, examples, classes], for `unlabeled` and `test`.


class Round(TypedDict):
    """A row of the summary's `rounds`. The optional figures are the test sets'."""

    round: int
    epsilon: float
    epochs: int
    member_epochs: list[int]
    soft_agreement: float
    self_agreement: float
    hard_agreement: float
    next_epsilon: float
    accuracy: NotRequired[float]
    member_accuracy: NotRequired[float]
    ecce: NotRequired[float]
    unseen_accuracy: NotRequired[float]
    shifted: NotRequired[dict[str, Summary]]


@dataclasses.dataclass(frozen=True)
class Rounds:
    """The rounds so far: all that a checkpoint needs in order to carry on.

    Attributes:
      rows: each round's figures, from round 0.
      last: the variables after the last of them.
      selected: the round that is kept, or -1 before there is one.
    """

    rows: list[Round] = dataclasses.field(default_factory=list)
    last: Variables = dataclasses.field(default_factory=dict)
    baseline_logits: Logits = dataclasses.field(default_factory=dict)
    selected: int = -1
    selected_variables: Variables = dataclasses.field(default_factory=dict)

    @property
    def best_agreement(self) -> float:
        return self.rows[self.selected]["hard_agreement"] if self.selected >= 0 else -1

    def adding(self, row: Round, variables: Variables, logits: Logits) -> Self:
        rows, baseline = [*self.rows, row], self.baseline_logits or logits
        return dataclasses.replace(self, rows=rows, last=variables, baseline_logits=baseline)

    def selecting_last(self) -> Self:
        return dataclasses.replace(self, selected=len(self.rows) - 1, selected_variables=self.last)


def measure(run: Run, rule: EpsilonRule, t: int, epsilon: float, fit: Fit) -> tuple[Logits, Round]:
    """Round `t`'s agreement, with test figures that are for the report alone."""
    test, logits = run.data.test, run.logits(fit.variables, "unlabeled", "test")
    figures = reductions.agreement(logits["unlabeled"])
    figures["next_epsilon"] = rule(logits["unlabeled"])
    if test is not None:
        figures |= reductions.labelled(logits["test"], test.labels)
        figures |= run.overlap.unseen_accuracy(correct(Outputs(logits["test"]), test.labels))
    row = {"round": t, "epsilon": epsilon, "epochs": max(fit.epochs), "member_epochs": fit.epochs}
    row |= reductions.read(figures) | shifted.of_round(run, fit.variables)
    return logits, cast(Round, row)


def check_restored(run: Run, rounds: Rounds) -> None:
    """Stands in for checksums: the weights and logits must still give their rounds' figures."""
    for name, logits in rounds.baseline_logits.items():
        rechecks.of_logits(run, name, logits, rounds.rows[0])
    rechecks.of_round(run, rounds.last, rounds.rows[-1])
    if rounds.selected >= 0:
        rechecks.of_round(run, rounds.selected_variables, rounds.rows[rounds.selected])


def log_round(run: Run, name: str, rounds: Rounds, logits: Logits) -> None:
    """Adds the last round to the history, and warns of what spoils agreement as a guide."""
    run.log.write("round", name, {"epoch": rounds.rows[-1]["epochs"], **rounds.rows[-1]})
    if run.agreement_flaw:
        run.log.warn(
            f"Agreement is a poor guide for the rounds here: {run.agreement_flaw}. It takes "
            "members that learn apart, as under ensemble.diversity=diff_data."
        )
    pairs = itertools.combinations(logits["unlabeled"], 2)
    if any(np.allclose(first, second, atol=1e-4) for first, second in pairs):
        run.log.warn(
            "Some members are identical, so their agreement says nothing about their accuracy."
        )
    if advice.climbing([row["epsilon"] for row in rounds.rows[1::2]]):
        run.log.warn(
            "Epsilon climbed in three smoothed rounds running: the standard rounds between them "
            "are not restoring the members' confidence. A higher agls.min_epochs gives them time."
        )
    if len(rounds.rows) > 1 and (examples := logits["unlabeled"].shape[1]) < FEWEST_TO_ESTIMATE:
        run.log.warn(
            f"The unlabelled set has only {count(examples, run.data.train.noun)}, so epsilon and "
            "the choice of a round are mostly chance."
        )
    run.check_baseline(rounds.rows[0].get("accuracy"))


def warn_of_epsilon(run: Run, config: AglsConfig, rounds: Rounds, epsilon: float) -> None:
    """Warns before the first round whose targets are nearly uniform."""
    so_far = max((row["epsilon"] for row in rounds.rows[1:]), default=0)
    if epsilon >= advice.HEAVY_EPSILON > so_far:
        remedy = "Choose a lower one."
        if config.epsilon in EPSILON_RULES:
            remedy = f"The members' {config.epsilon} agreement is little above chance"
            if config.epsilon == "soft":
                remedy += ", as it is when they are unsure, even of the same class"
            remedy += ": raise train.epochs."
        facts = advice.heavy_smoothing(f"agls.epsilon={config.epsilon}", epsilon, "")
        # A checkpoint may hold it already, with an earlier release's remedy.
        if not any(text.startswith(facts) for text in run.log.warnings):
            run.log.warn(facts + remedy)


def summarise(run: Run, config: Config, rounds: Rounds, cut_short: bool) -> Summary:
    """Stores the selected ensemble, and sets it against the baseline, which may be `cut_short`."""
    figures, summary, outputs = finish(run, rounds.selected_variables, config.calibration.risk)
    summary |= {"baseline": None, "selected": {"round": rounds.selected} | (figures or {})}
    change = None
    if (test := run.data.test) is not None:
        baseline = Outputs(rounds.baseline_logits["test"])
        hosts.on_writer(lambda: write_predictions(run, "test_baseline", test, baseline))
        summary["baseline"] = score(baseline, test.labels)
        if (fresh := run.overlap.fresh["test"]).any():
            before, after = (correct(each, test.labels) for each in (baseline, outputs["test"]))
            change = posthoc.accuracy_difference(before[fresh], after[fresh])
            summary["comparison"] = change._asdict()
    rows = {"baseline": "baseline", "selected": "agls"}
    cells = {name: published.cells(config, row) for name, row in rows.items()}
    if any(cells.values()):
        summary["published"] = cells | {"caveat": published.CAVEAT}
    earlier = run.earlier.reference.train_fingerprint if run.earlier else run.train_fingerprint
    other_train_set = earlier != run.train_fingerprint
    verdict = _verdict(rounds.selected, change, cut_short, other_train_set)
    summary |= {"cut_short": cut_short, "other_train_set": other_train_set}
    shares = np.array([row["hard_agreement"] for row in rounds.rows])
    summary["tied_rounds"] = tied(shares, rounds.selected, len(run.data.parts()["unlabeled"]))
    return summary | {"verdict": verdict, "rounds": rounds.rows}


def tied(shares: np.ndarray, selected: int, examples: int) -> list[int]:
    """The other rounds whose hard agreement is within two standard errors of the selected one's."""
    variances = shares * (1 - shares) / examples
    close = np.abs(shares - shares[selected]) <= 2 * np.sqrt(variances + variances[selected])
    return [int(t) for t in np.flatnonzero(close) if t != selected]


def _verdict(
    selected: int, change: AccuracyDifference | None, cut_short: bool, other_train_set: bool
) -> str:
    """Whether AGLS helped, in plain words."""
    if selected == 0:
        return (
            "No round raised agreement on the unlabelled set, so the run returns the baseline "
            "unchanged."
        )
    if change is None:
        return (
            f"Round {selected} agreed most on the unlabelled set. With no test set, "
            "its effect is not known."
        )
    effect = (
        f"round {selected} changed test accuracy by {100 * change.difference:+.1f} points (95% "
        f"interval {100 * change.low:+.1f} to {100 * change.high:+.1f})"
    )
    if cut_short and change.verdict == "helped":
        return (
            f"Accuracy rose, but pre-training was cut short: {effect}. The gain includes more "
            "training, which might have done as much without AGLS."
        )
    if other_train_set and change.verdict == "helped":
        return (
            f"Accuracy rose, but the earlier ensemble had another train set: {effect}. The gain "
            "includes what this one adds, which might have done as much without AGLS."
        )
    opening = {
        "helped": "AGLS helped",
        "hurt": "AGLS hurt",
        "cannot tell": "The test set is too small to tell whether AGLS helped",
    }[change.verdict]
    caveat = " Pre-training was cut short, so any gain includes more training."
    return f"{opening}: {effect}.{caveat * cut_short}"
