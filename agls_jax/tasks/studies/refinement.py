"""Do the methods that calibrate also rank right answers above wrong ones? Single networks."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from agls_jax import published
from agls_jax.config import Config, EnsembleConfig, Method
from agls_jax.networks.classifier import Outputs
from agls_jax.runtime import mesh
from agls_jax.tasks import finish
from agls_jax.tasks.studies.study import Record, in_stacks, mean_and_spread, run_part
from agls_jax.training.members import Member, ensemble
from agls_jax.training.trainer import Experiment, Stage

METRICS = (
    *("accuracy", "ece", "auroc", "aupr_success", "aupr_error", "fpr95"),
    *("overconfidence_error", "brier"),
)


@dataclass(frozen=True)
class Trial:
    item: int
    seed: int
    method: Method

    def member(self, config: Config) -> Member:
        """ConfidNet's classifier is the baseline of the same seed."""
        method: Method = "cross_entropy" if self.method == "confidnet" else self.method
        train = replace(config.train, method=method)
        return ensemble(replace(config, seed=self.seed, train=train, ensemble=EnsembleConfig(1)))[0]


def items(config: Config) -> list[Trial]:
    seeds = range(config.seed, config.seed + config.study.seeds)
    grid = itertools.product(seeds, config.study.methods)
    return [Trial(item, *setting) for item, setting in enumerate(grid)]


def member_epochs(config: Config, trials: Sequence[Trial]) -> float:
    """The most passes over the whole train set that these items take."""
    train, heads = config.train, sum(trial.method == "confidnet" for trial in trials)
    classifiers = len({trial.member(config) for trial in trials})
    return classifiers * train.epochs + heads * (
        train.confidnet_epochs + train.confidnet_tune_epochs
    )


def tallest_stack(config: Config, trials: Sequence[Trial]) -> int:
    return len({trial.member(config) for trial in trials})


def run(experiment: Experiment, trials: Sequence[Trial]) -> list[Record]:
    records = []
    for stack in in_stacks(experiment, trials, members=1):
        name = f"methods from {stack[0].item}"
        records += run_part(experiment, name, functools.partial(_train, experiment, name, stack))
    return records


def _train(experiment: Experiment, name: str, trials: Sequence[Trial]) -> list[Record]:
    config = experiment.config
    members = list(dict.fromkeys(trial.member(config) for trial in trials))
    fit = experiment.journal.once(name, lambda: experiment.train(Stage(name), members, grid=True))
    records = []
    for with_head in (True, False):
        group = [trial for trial in trials if (trial.method == "confidnet") == with_head]
        if not group:
            continue
        own = [trial.member(config) for trial in group]
        variables = mesh.take(fit["variables"], np.array([members.index(each) for each in own]))
        if with_head:
            variables = experiment.add_confidnet(f"{name} ConfidNet", own, variables, grid=True)
        outputs = experiment.predict(variables, experiment.test_set)
        for index, trial in enumerate(group):
            records.append(_score(experiment, trial, mesh.take(outputs, slice(index, index + 1))))
    return records


def _score(experiment: Experiment, trial: Trial, outputs: Outputs) -> Record:
    record: Record = {"item": trial.item, "seed": trial.seed, "method": trial.method}
    if not all(np.isfinite(array).all() for array in outputs if array is not None):
        experiment.journal.warn(f"{trial.method} diverged on seed {trial.seed}, and is left out.")
        return record | {"diverged": True}
    figures = finish.score(outputs, experiment.test_set.labels)
    warning = published.baseline_warning(experiment.config, figures["accuracy"])
    if warning and trial.method == "cross_entropy":
        experiment.journal.warn(warning)
    return record | {"diverged": False} | {name: figures[name] for name in METRICS}


def tabulate(config: Config, records: list[Record]) -> Record:
    table = []
    for method in config.study.methods:
        ran = [each for each in records if each["method"] == method and not each["diverged"]]
        row: Record = {"method": method, "seeds": len(ran)}
        for name in METRICS:
            row |= mean_and_spread(name, (each[name] for each in ran))
        table.append(row | published.cells(config, method))
    return {"table": table}
