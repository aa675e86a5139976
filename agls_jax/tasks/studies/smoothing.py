"""Does AGLS beat its baseline, tuned label smoothing, and two controls given the same epochs?"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agls_jax import published
from agls_jax.config import Config
from agls_jax.inference import reductions
from agls_jax.inference.prediction import correct
from agls_jax.networks.network import Outputs
from agls_jax.runtime import mesh
from agls_jax.tasks import advice, agls, shifted
from agls_jax.tasks.base import Run, Summary
from agls_jax.tasks.studies.base import (
    Study,
    StudyRow,
    in_stacks,
    mean_and_spread,
    run_part,
    unseen_accuracy,
)
from agls_jax.training.members import Member, ensemble
from agls_jax.training.stage import Fit, Stage

CONTROLS = {"restarts": 0.0, "fixed_epsilon": 0.1}
_ORACLES = ("opt_ls", "best_agls")


class Smoothing(Study):
    needs_unlabeled = True

    def check(self) -> None:
        agls.check_rounds(self.config, self.method)

    def items(self) -> list[int]:
        """The seeds."""
        return list(range(self.config.seed, self.config.seed + self.config.study.seeds))

    def member_epochs(self) -> float:
        config, study = self.config, self.config.study
        rounds = config.agls.rounds * (1 + study.controls * len(CONTROLS))
        epochs = (rounds + len(study.epsilons) * study.repeats) * config.agls.max_epochs
        passes = sum(1 / member.shares for member in self.members)
        return len(self.shard) * passes * (config.train.epochs + epochs)

    def largest_stack(self) -> tuple[int, int]:
        trials = len(self.config.study.epsilons) * self.config.study.repeats
        return len(self.members) * trials, self.config.train.batch_size

    def train(self, run: Run, seeds: Sequence[int]) -> list[StudyRow]:
        return [r for seed in seeds for r in run_part(run, f"seed {seed}", self._train_seed, seed)]

    @staticmethod
    def tabulate(config: Config, records: list[StudyRow]) -> Summary:
        seeds = [_outcomes(config, record) for record in records]
        table = []
        for method in dict.fromkeys(method for seed in seeds for method in seed):
            ran = [seed for seed in seeds if method in seed]
            gains = (seed[method]["accuracy"] - seed["baseline"]["accuracy"] for seed in ran)
            table.append(
                {"method": method, "oracle": method in _ORACLES, "seeds": len(ran)}
                | mean_and_spread("accuracy", (seed[method]["accuracy"] for seed in ran))
                | unseen_accuracy([seed[method] for seed in ran])
                | mean_and_spread("gain", gains)
                | mean_and_spread("ecce", (seed[method]["ecce"] for seed in ran))
                | {"epochs": round(np.mean([seed[method]["epochs"] for seed in ran]))}
                | published.cells(config, method)
            )
        best = [seed["opt_ls"]["best_epsilon"] for seed in seeds if "opt_ls" in seed]
        return {"table": table, "best_epsilons": best}

    def _train_seed(self, run: Run, seed: int) -> list[StudyRow]:
        """Every method, from one pre-trained ensemble."""
        config, study, once = self.config, self.config.study, run.checkpoints.once
        members = ensemble(replace(config, seed=seed), self.method)
        start = once(
            "start", Fit, lambda: run.trainer.train_new(Stage(f"seed {seed} pre-training"), members)
        )

        if advice.cut_short(run.folder, f"seed {seed} pre-training"):
            run.log.warn(
                "Pre-training was cut short, so every gain over the baseline includes more "
                "training. Raise train.epochs, or judge AGLS against the control 'restarts'."
            )

        def rounds(method: str, control: agls.Control | None = None) -> StudyRow:
            def work() -> StudyRow:
                name = f"seed {seed} {method}"
                done = agls.run_rounds(run, config.agls, members, lambda: start, name, control)
                return {"selected": done.selected, "rounds": done.rows}

            return once(method, dict, work)

        runs, trials = {"agls": rounds("agls")}, []
        if study.controls:
            epochs = [row["member_epochs"] for row in runs["agls"]["rounds"]]
            runs |= {name: rounds(name, agls.Control(e, epochs)) for name, e in CONTROLS.items()}
        grid = list(itertools.product(study.epsilons, range(study.repeats)))
        for index, stack in enumerate(in_stacks(run, grid, len(members))):
            name = f"seed {seed} opt_ls {index}"
            work = functools.partial(self._fixed_epsilons, run, name, members, start, stack)
            trials += once(name, list, work)
        return [{"item": seed, "runs": runs, "opt_ls": trials}]

    def _fixed_epsilons(
        self,
        run: Run,
        name: str,
        members: Sequence[Member],
        start: Fit,
        trials: Sequence[tuple[float, int]],
    ) -> list[StudyRow]:
        """One smoothed round for each (epsilon, repeat). Repeats differ in the examples' order."""
        size, test = len(members), run.data.parts()["test"]
        stack = [
            replace(member, order_id=member.order_id + repeat * size)
            for epsilon, repeat in trials
            for member in agls.for_round(self.config.agls, members, epsilon)
        ]
        copies = mesh.take(start.variables, np.tile(np.arange(size), len(trials)))
        fit = run.trainer.train_from(Stage(name, 1, grid=True), stack, copies)
        logits, records = run.predict(fit.variables, test).logits, []
        sets = shifted.predict(run, fit.variables)
        for index, (epsilon, repeat) in enumerate(trials):
            own = slice(index * size, (index + 1) * size)
            if np.isfinite(logits[own]).all():
                figures = reductions.read(reductions.labelled(logits[own], test.labels))
                figures |= run.overlap.unseen_accuracy(correct(Outputs(logits[own]), test.labels))
                record = {"epsilon": epsilon, "repeat": repeat, "epochs": max(fit.epochs[own])}
                records.append(record | figures | shifted.figures(sets, shifted.headlines, own))
            else:
                run.log.warn(f"{name}: epsilon {epsilon} diverged, and is left out.")
        return records


def _outcomes(config: Config, record: StudyRow) -> dict[str, StudyRow]:
    """What each method returns for one seed, with the epochs that it took after pre-training."""

    def spent(rows: list[StudyRow]) -> StudyRow:
        return {"epochs": sum(row["epochs"] for row in rows)}

    rows = record["runs"]["agls"]["rounds"]
    outcomes = {"baseline": rows[0] | {"epochs": 0}}
    tuned = []
    for epsilon, group in itertools.groupby(record["opt_ls"], lambda trial: trial["epsilon"]):
        trials = list(group)
        names = [name for name in ("accuracy", "ecce", "unseen_accuracy") if name in trials[0]]
        means = {name: np.mean([trial[name] for trial in trials]) for name in names}
        tuned.append({"best_epsilon": epsilon} | means)
    if tuned:
        outcomes["opt_ls"] = max(tuned, key=lambda t: t["accuracy"]) | spent(record["opt_ls"])
    for method, each in record["runs"].items():
        outcomes[method] = each["rounds"][each["selected"]] | spent(rows[1:])
        if method == "agls":
            eligible = rows if config.agls.keep_baseline else rows[1:]
            outcomes["best_agls"] = max(eligible, key=lambda r: r["accuracy"]) | spent(rows[1:])
    for method, each in record["runs"].items():
        outcomes[f"{method}_last"] = each["rounds"][-1] | spent(rows[1:])
    return outcomes
