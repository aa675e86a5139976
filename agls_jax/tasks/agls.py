"""Agreement Guided Label Smoothing (Manjiyani, 2024): the rounds, and the choice among them."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np

from agls_jax import published
from agls_jax.config import Config
from agls_jax.errors import InputError
from agls_jax.inference import reductions
from agls_jax.networks.classifier import Variables
from agls_jax.training.members import Member
from agls_jax.training.trainer import Experiment, Fit, Stage

Logits = dict[str, np.ndarray]  # [members, examples, classes], for `unlabeled` and `test`.


class Rounds(TypedDict, total=False):
    """The rounds so far. This is all that a checkpoint needs in order to carry on.

    Attributes:
      rows: each round's figures, from round 0, which is pre-training.
      last: the variables after the last of them.
      selected: the round that is kept.
    """

    rows: list[dict[str, Any]]
    last: Variables
    baseline_logits: Logits
    selected: int
    selected_variables: Variables
    selected_logits: Logits


@dataclasses.dataclass(frozen=True)
class Control:
    """Turns AGLS into a control: a fixed epsilon, and a given run's epochs by round and member."""

    epsilon: float
    epochs: Sequence[Sequence[int]]


def run_rounds(
    experiment: Experiment,
    members: Sequence[Member],
    pretrain: Callable[[], Fit],
    name: str = "AGLS",
    control: Control | None = None,
) -> Rounds:
    """Alternates smoothed and standard training, and keeps the round that agrees most on V."""
    config, journal = experiment.config, experiment.journal
    rounds: Rounds = journal.once(name, lambda: Rounds(rows=[]))
    rows = rounds["rows"]
    for t in range(len(rows), config.agls.rounds + 1):
        # Agreement sets epsilon only after standard training: after smoothing, it would run away.
        epsilon = 0.0
        if t % 2 == 1:
            epsilon = control.epsilon if control else rows[-1]["next_epsilon"]
        if t == 0:
            fit = pretrain()
        else:
            retrained = for_round(config, members, epsilon, control.epochs[t] if control else None)
            fit = experiment.fit(Stage(name, t, config.agls.rounds), retrained, rounds["last"])
        logits = _predict(experiment, fit["variables"])
        figures = reductions.read(reductions.agreement(logits["unlabeled"], config.agls.agreement))

        best = rows[rounds["selected"]]["hard_agreement"] if "selected" in rounds else -1
        if figures["hard_agreement"] > best and (t > 0 or config.agls.keep_baseline):
            rounds["selected"], rounds["selected_logits"] = t, logits
            rounds["selected_variables"] = fit["variables"]
        rounds["last"] = fit["variables"]
        rounds.setdefault("baseline_logits", logits)

        row: dict[str, Any] = {"round": t, "epsilon": epsilon, "epochs": max(fit["epochs"])}
        row |= {"member_epochs": fit["epochs"]} | figures | _oracle_figures(experiment, logits)
        rows.append(row)
        journal.log({"kind": "round", "stage": name, "epoch": row["epochs"]} | row)
        _warn(experiment, rows, logits)
    return rounds


def for_round(
    config: Config, members: Sequence[Member], epsilon: float, epochs: Sequence[int] | None = None
) -> list[Member]:
    """The members as one round trains them, under its stop rule or for exactly these `epochs`."""
    agls = config.agls
    least = agls.min_epochs if config.train.stop_when_fit else agls.max_epochs
    drops = config.train.lr_drop_epochs if agls.lr_drop_epochs is None else agls.lr_drop_epochs
    return [
        dataclasses.replace(
            member,
            epsilon=epsilon,
            lr_drop_epochs=drops,
            min_epochs=epochs[index] if epochs else least,
            max_epochs=epochs[index] if epochs else agls.max_epochs,
        )
        for index, member in enumerate(members)
    ]


def tied_rounds(rounds: Rounds, examples: int) -> list[int]:
    """The other rounds whose hard agreement is within two standard errors of the selected one's."""
    shares = np.array([row["hard_agreement"] for row in rounds["rows"]])
    variances, selected = shares * (1 - shares) / examples, rounds["selected"]
    close = np.abs(shares - shares[selected]) <= 2 * np.sqrt(variances + variances[selected])
    return [int(t) for t in np.flatnonzero(close) if t != selected]


def _predict(experiment: Experiment, variables: Variables) -> Logits:
    data = experiment.data
    assert data.unlabeled is not None
    logits = {"unlabeled": experiment.predict(variables, data.unlabeled).logits}
    if data.test is data.unlabeled:
        logits["test"] = logits["unlabeled"]
    elif data.test is not None:
        logits["test"] = experiment.predict(variables, data.test).logits
    if not all(np.isfinite(array).all() for array in logits.values()):
        raise InputError(
            "a member diverged: its logits are NaN or infinite. Try a lower train.learning_rate, "
            "in another --workdir"
        )
    return logits


def _oracle_figures(experiment: Experiment, logits: Logits) -> dict[str, float]:
    """Test figures for the report. No choice ever reads them."""
    test = experiment.data.test
    return reductions.read(reductions.labelled(logits["test"], test.labels)) if test else {}


def _warn(experiment: Experiment, rows: list[dict[str, Any]], logits: Logits) -> None:
    warn = experiment.journal.warn
    pairs = itertools.combinations(logits["unlabeled"], 2)
    if any(np.allclose(first, second, atol=1e-4) for first, second in pairs):
        warn("Some members are identical, so their agreement says nothing about their accuracy.")
    epsilons = [row["epsilon"] for row in rows[1::2]][-4:]
    if len(epsilons) == 4 and all(np.diff(epsilons) > 0):
        warn(
            "Epsilon climbed in three smoothed rounds running: the standard rounds between them "
            "are not restoring the members' confidence. A higher agls.min_epochs gives them time."
        )
    if text := published.baseline_warning(experiment.config, rows[0].get("accuracy")):
        warn(text)
