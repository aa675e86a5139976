"""Does AGLS beat its baseline, tuned label smoothing, and two controls given the same epochs?"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agls_jax import published
from agls_jax.config import Config
from agls_jax.inference import reductions
from agls_jax.runtime import mesh
from agls_jax.tasks import agls
from agls_jax.tasks.studies.study import Record, in_stacks, mean_and_spread, run_part
from agls_jax.training.members import Member, ensemble
from agls_jax.training.trainer import Experiment, Fit, Stage

CONTROLS = {"restarts": 0.0, "fixed_epsilon": 0.1}
_ORACLES = ("opt_ls", "best_agls")


def items(config: Config) -> list[int]:
    """The seeds."""
    return list(range(config.seed, config.seed + config.study.seeds))


def member_epochs(config: Config, seeds: Sequence[int]) -> float:
    """The most passes over the whole train set that these items take."""
    study = config.study
    rounds = config.agls.rounds * (1 + study.controls * len(CONTROLS))
    epochs = (rounds + len(study.epsilons) * study.repeats) * config.agls.max_epochs
    passes = sum(1 / member.shares for member in ensemble(config))
    return len(seeds) * passes * (config.train.epochs + epochs)


def tallest_stack(config: Config, seeds: Sequence[int]) -> int:
    return config.ensemble.size * len(config.study.epsilons) * config.study.repeats


def run(experiment: Experiment, seeds: Sequence[int]) -> list[Record]:
    return [
        record
        for seed in seeds
        for record in run_part(
            experiment, f"seed {seed}", functools.partial(_one, experiment, seed)
        )
    ]


def _one(experiment: Experiment, seed: int) -> list[Record]:
    """Every method, from one pre-trained ensemble."""
    journal, members = experiment.journal, ensemble(replace(experiment.config, seed=seed))
    start = journal.once(
        "start", lambda: experiment.train(Stage(f"seed {seed} pre-training"), members)
    )

    def rounds(method: str, control: agls.Control | None = None) -> Record:
        def work() -> Record:
            name = f"seed {seed} {method}"
            done = agls.run_rounds(experiment, members, lambda: start, name, control)
            del journal.memory[name]
            return {"selected": done["selected"], "rounds": done["rows"]}

        return journal.once(method, work)

    runs = {"agls": rounds("agls")}
    if experiment.config.study.controls:
        epochs = [row["member_epochs"] for row in runs["agls"]["rounds"]]
        runs |= {name: rounds(name, agls.Control(e, epochs)) for name, e in CONTROLS.items()}
    study, trials = experiment.config.study, []
    grid = list(itertools.product(study.epsilons, range(study.repeats)))
    for index, stack in enumerate(in_stacks(experiment, grid, len(members))):
        name = f"seed {seed} opt_ls {index}"
        work = functools.partial(_fixed_epsilons, experiment, name, members, start, stack)
        trials += journal.once(name, work)
    return [{"item": seed, "runs": runs, "opt_ls": trials}]


def _fixed_epsilons(
    experiment: Experiment,
    name: str,
    members: Sequence[Member],
    start: Fit,
    trials: Sequence[tuple[float, int]],
) -> list[Record]:
    """One smoothed round for each (epsilon, repeat). Repeats differ in their order of examples."""
    size, test = len(members), experiment.test_set
    stack = [
        replace(member, order_id=member.order_id + repeat * size)
        for epsilon, repeat in trials
        for member in agls.for_round(experiment.config, members, epsilon)
    ]
    copies = mesh.take(start["variables"], np.tile(np.arange(size), len(trials)))
    fit = experiment.fit(Stage(name, 1), stack, copies, grid=True)
    logits = experiment.predict(fit["variables"], test).logits
    records = []
    for index, (epsilon, repeat) in enumerate(trials):
        own = slice(index * size, (index + 1) * size)
        if np.isfinite(logits[own]).all():
            record = {"epsilon": epsilon, "repeat": repeat, "epochs": max(fit["epochs"][own])}
            records.append(record | reductions.read(reductions.labelled(logits[own], test.labels)))
        else:
            experiment.journal.warn(f"{name}: epsilon {epsilon} diverged, and is left out.")
    return records


def _outcomes(config: Config, record: Record) -> dict[str, Record]:
    """What each method returns for one seed, with the epochs that it took after pre-training."""

    def spent(rows: list[Record]) -> Record:
        return {"epochs": sum(row["epochs"] for row in rows)}

    rows = record["runs"]["agls"]["rounds"]
    outcomes = {"baseline": rows[0] | {"epochs": 0}}
    tuned = []
    for epsilon, group in itertools.groupby(record["opt_ls"], lambda trial: trial["epsilon"]):
        accuracy, ecce = np.mean([(trial["accuracy"], trial["ecce"]) for trial in group], axis=0)
        tuned.append({"best_epsilon": epsilon, "accuracy": accuracy, "ecce": ecce})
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


def tabulate(config: Config, records: list[Record]) -> Record:
    seeds = [_outcomes(config, record) for record in records]
    table = []
    for method in dict.fromkeys(method for seed in seeds for method in seed):
        ran = [seed for seed in seeds if method in seed]
        gains = (seed[method]["accuracy"] - seed["baseline"]["accuracy"] for seed in ran)
        table.append(
            {"method": method, "oracle": method in _ORACLES, "seeds": len(ran)}
            | mean_and_spread("accuracy", (seed[method]["accuracy"] for seed in ran))
            | mean_and_spread("gain", gains)
            | mean_and_spread("ecce", (seed[method]["ecce"] for seed in ran))
            | {"epochs": round(np.mean([seed[method]["epochs"] for seed in ran]))}
            | published.cells(config, method)
        )
    best = [seed["opt_ls"]["best_epsilon"] for seed in seeds if "opt_ls" in seed]
    return {"table": table, "best_epsilons": best}
