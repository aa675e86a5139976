"""Do the methods that calibrate also rank right answers above wrong ones? Single networks."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from agls_jax import published
from agls_jax.config import Config, EnsembleConfig
from agls_jax.inference.prediction import correct, score
from agls_jax.networks.network import Outputs
from agls_jax.runtime import mesh
from agls_jax.tasks import shifted
from agls_jax.tasks.base import Run, Summary
from agls_jax.tasks.calibration import Scored
from agls_jax.tasks.studies.base import (
    Study,
    StudyRow,
    in_stacks,
    mean_and_spread,
    run_part,
    unseen_accuracy,
)
from agls_jax.training import methods
from agls_jax.training.members import Member, ensemble
from agls_jax.training.methods import Method
from agls_jax.training.stage import Fit, Stage

METRICS = (
    *("accuracy", "ece", "auroc", "aupr_success", "aupr_error", "fpr95"),
    *("overconfidence_error", "brier"),
)


@dataclass(frozen=True)
class Trial:
    """One method on one seed. Trials whose classifiers train alike have the same `member`."""

    item: int
    name: str
    method: Method
    member: Member


class Refinement(Study):
    def check(self) -> None:
        self.methods()

    def methods(self) -> list[Method]:
        config = self.config
        return [methods.build(name, config.train, "study.methods") for name in _names(config)]

    def items(self) -> list[Trial]:
        alone = replace(self.config, ensemble=EnsembleConfig(1))
        seeds = range(alone.seed, alone.seed + alone.study.seeds)
        grid = itertools.product(seeds, zip(_names(alone), self.methods(), strict=True))
        return [
            Trial(item, name, method, *ensemble(replace(alone, seed=seed), method))
            for item, (seed, (name, method)) in enumerate(grid)
        ]

    def member_epochs(self) -> float:
        later = sum(trial.method.later_epochs for trial in self.shard)
        return self.largest_stack()[0] * self.config.train.epochs + later

    def largest_stack(self) -> tuple[int, int]:
        return len({trial.member for trial in self.shard}), self.config.train.batch_size

    def train(self, run: Run, trials: Sequence[Trial]) -> list[StudyRow]:
        records = []
        for stack in in_stacks(run, trials, members=1):
            name = f"methods from {stack[0].item}"
            records += run_part(run, name, self._train_stack, name, stack)
        return records

    @staticmethod
    def tabulate(config: Config, records: list[StudyRow]) -> Summary:
        table, names = [], _names(config)
        for index, method in enumerate(names):
            ran = [r for r in records if r["item"] % len(names) == index and not r["diverged"]]
            row: StudyRow = {"method": method, "seeds": len(ran)}
            for name in METRICS:
                row |= mean_and_spread(name, (each[name] for each in ran))
            table.append(row | unseen_accuracy(ran) | published.cells(config, method))
        return {"table": table}

    def _train_stack(self, run: Run, name: str, trials: Sequence[Trial]) -> list[StudyRow]:
        trainer, members = run.trainer, list(dict.fromkeys(trial.member for trial in trials))
        fit = run.checkpoints.once(
            name, Fit, lambda: trainer.train_new(Stage(name, grid=True), members)
        )
        records = []
        for method in dict.fromkeys(trial.method for trial in trials):
            group = [trial for trial in trials if trial.method == method]
            own = [trial.member for trial in group]
            variables = mesh.take(fit.variables, np.array(list(map(members.index, own))))
            variables = method.train_later_stages(trainer, own, variables, f"{name} ", grid=True)
            outputs = run.predict(variables, run.data.parts()["test"])
            sets = shifted.predict(run, variables)
            for index, trial in enumerate(group):
                alone = np.s_[index : index + 1]
                record = self._score(run, trial, mesh.take(outputs, alone))
                if not record["diverged"]:
                    record |= shifted.figures(sets, _figures, alone)
                records.append(record)
        return records

    def _score(self, run: Run, trial: Trial, outputs: Outputs) -> StudyRow:
        seed = trial.member.seed
        record: StudyRow = {"item": trial.item, "seed": seed, "method": trial.name}
        if not all(np.isfinite(array).all() for array in outputs if array is not None):
            run.log.warn(f"{trial.name} diverged on seed {seed}, and is left out.")
            return record | {"diverged": True}
        labels = run.data.parts()["test"].labels
        figures = _figures(Scored(outputs, labels))
        record |= run.overlap.unseen_accuracy(correct(outputs, labels))
        if trial.name == "cross_entropy":
            run.check_baseline(figures["accuracy"])
        return record | {"diverged": False} | figures


def _figures(scored: Scored) -> StudyRow:
    found = score(*scored)
    return {name: found[name] for name in METRICS}


def _names(config: Config) -> tuple[str, ...]:
    """`study.methods`, joined by `train.method` if that was set."""
    names, chosen = config.study.methods, config.train.method
    return names if chosen in (*names, "cross_entropy") else (*names, chosen)
