"""Does disagreement equal error? A pair of members for each source of randomness and setting."""

import collections
import functools
import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from agls_jax import metrics, published
from agls_jax.config import Config, Diversity, EnsembleConfig
from agls_jax.tasks.studies import equality
from agls_jax.tasks.studies.study import Record, in_stacks, run_part
from agls_jax.training.members import Member, ensemble
from agls_jax.training.trainer import Experiment, Stage

SOURCES: tuple[Diversity, ...] = ("diff_init", "diff_order", "diff_data", "all_diff")
_COMPLEMENTS = {
    "hard_error": "member_accuracy",
    "hard_disagreement": "hard_agreement",
    "soft_error": "soft_accuracy",
    "soft_disagreement": "soft_agreement",
    "self_disagreement": "self_agreement",
}


@dataclass(frozen=True)
class Pair:
    item: int
    diversity: Diversity
    augment: bool
    batch_size: int
    learning_rate: float
    weight_decay: float

    def members(self, config: Config) -> list[Member]:
        config = replace(config, ensemble=EnsembleConfig(2, self.diversity))
        setting = {"learning_rate": self.learning_rate, "weight_decay": self.weight_decay}
        return [
            replace(member, augment=self.augment, **setting)  # type: ignore[arg-type]
            for member in ensemble(config, first_id=2 * self.item)
        ]


def items(config: Config) -> list[Pair]:
    study = config.study
    grid = itertools.product(
        SOURCES, (False, True), study.batch_sizes, study.learning_rates, study.weight_decays
    )
    return [Pair(item, *setting) for item, setting in enumerate(grid)]


def member_epochs(config: Config, pairs: Sequence[Pair]) -> float:
    """The most passes over the whole train set that these items take."""
    return sum(each.max_epochs / each.shares for pair in pairs for each in pair.members(config))


def tallest_stack(config: Config, pairs: Sequence[Pair]) -> int:
    return 2 * max(collections.Counter(pair.batch_size for pair in pairs).values())


def run(experiment: Experiment, pairs: Sequence[Pair]) -> list[Record]:
    """Only the batch size shapes the step, so pairs that share it share a stack."""
    by_batch = collections.defaultdict(list)
    for pair in pairs:
        share = len(experiment.data.train) // pair.members(experiment.config)[0].shares
        by_batch[min(pair.batch_size, share)].append(pair)
    records = []
    for batch_size, alike in by_batch.items():
        for stack in in_stacks(experiment, alike, members=2):
            name = f"batch {batch_size} from pair {stack[0].item}"
            work = functools.partial(_train, experiment, name, stack, batch_size)
            records += run_part(experiment, name, work)
    return records


def _train(
    experiment: Experiment, name: str, pairs: Sequence[Pair], batch_size: int
) -> list[Record]:
    members = [member for pair in pairs for member in pair.members(experiment.config)]
    fit = experiment.train(Stage(name), members, batch_size=batch_size, grid=True)
    test = experiment.test_set
    logits = experiment.predict(fit["variables"], test).logits
    records = []
    for index, pair in enumerate(pairs):
        both = slice(2 * index, 2 * index + 2)
        diverged = not np.isfinite(logits[both]).all()
        record = asdict(pair) | {"epochs": max(fit["epochs"][both]), "diverged": diverged}
        if diverged:
            experiment.journal.warn(f"Pair {pair.item} diverged, and is left out of the tests.")
        else:
            figures = metrics.evaluate(test.labels, logits=logits[both])
            record |= {column: 1 - (figures[name] or 0) for column, name in _COMPLEMENTS.items()}
        records.append(record)
    return records


def tabulate(config: Config, records: list[Record]) -> Record:
    rows = []
    for kind, source in itertools.product(("hard", "soft"), SOURCES):
        pairs = [each for each in records if each["diversity"] == source and not each["diverged"]]
        errors, disagreements = (
            np.array([pair[f"{kind}_{name}"] for pair in pairs])
            for name in ("error", "disagreement")
        )
        row = {"kind": kind, "diversity": source} | equality.statistics(errors, disagreements)
        rows.append(row | (published.cells(config, source) if kind == "soft" else {}))
    return {"table": records, "statistics": rows}
