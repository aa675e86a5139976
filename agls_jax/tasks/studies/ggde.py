"""Does disagreement equal error? A pair of members for each source of randomness and setting."""

import collections
import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from agls_jax import metrics, published
from agls_jax.config.keys import Config, Diversity, EnsembleConfig
from agls_jax.errors import InputError
from agls_jax.tasks.base import Run, Summary
from agls_jax.tasks.studies import equality
from agls_jax.tasks.studies.base import Study, StudyRow, in_stacks, run_part
from agls_jax.training.members import Member, ensemble
from agls_jax.training.stage import Stage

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


class Ggde(Study):
    def check(self) -> None:
        if self.method.later_epochs:
            raise InputError(
                f"task=ggde compares predictions, which train.method={self.config.train.method} "
                "does not change: use task=refinement"
            )

    def items(self) -> list[Pair]:
        study = self.config.study
        grid = itertools.product(
            SOURCES, (False, True), study.batch_sizes, study.learning_rates, study.weight_decays
        )
        return [Pair(item, *setting) for item, setting in enumerate(grid)]

    def member_epochs(self) -> float:
        return sum(m.max_epochs / m.shares for pair in self.shard for m in self._members(pair))

    def largest_stack(self) -> tuple[int, int]:
        pairs = collections.Counter(pair.batch_size for pair in self.shard)
        return 2 * max(pairs.values()), max(pairs)

    def train(self, run: Run, pairs: Sequence[Pair]) -> list[StudyRow]:
        """Only the batch size shapes the step, so pairs that share it share a stack."""
        by_batch = collections.defaultdict(list)
        for pair in pairs:
            share = len(run.data.train) // self._members(pair)[0].shares
            by_batch[min(pair.batch_size, share)].append(pair)
        records = []
        for batch_size, alike in by_batch.items():
            for stack in in_stacks(run, alike, members=2):
                name = f"batch {batch_size} from pair {stack[0].item}"
                records += run_part(run, name, self._train_stack, name, stack, batch_size)
        return records

    @staticmethod
    def tabulate(config: Config, records: list[StudyRow]) -> Summary:
        rows = []
        for kind, source in itertools.product(("hard", "soft"), SOURCES):
            pairs = [r for r in records if r["diversity"] == source and not r["diverged"]]
            errors, disagreements = (
                np.array([pair[f"{kind}_{name}"] for pair in pairs])
                for name in ("error", "disagreement")
            )
            noise = [pair.get(f"{kind}_ratio_error") for pair in pairs]  # Older runs have none.
            row: StudyRow = {"kind": kind, "diversity": source}
            row |= equality.statistics(errors, disagreements, noise)
            rows.append(row | (published.cells(config, source) if kind == "soft" else {}))
        return {"table": records, "statistics": rows}

    def _members(self, pair: Pair) -> list[Member]:
        config = replace(self.config, ensemble=EnsembleConfig(2, pair.diversity))
        setting = {key: getattr(pair, key) for key in ("augment", "learning_rate", "weight_decay")}
        return [replace(m, **setting) for m in ensemble(config, self.method, 2 * pair.item)]

    def _train_stack(
        self, run: Run, name: str, pairs: Sequence[Pair], batch_size: int
    ) -> list[StudyRow]:
        members = [member for pair in pairs for member in self._members(pair)]
        recipe, test = replace(run.trainer.recipe, batch_size=batch_size), run.data.parts()["test"]
        fit = run.trainer.train_new(Stage(name, grid=True), members, recipe)
        logits, records = run.predict(fit.variables, test).logits, []
        for index, pair in enumerate(pairs):
            both = slice(2 * index, 2 * index + 2)
            diverged = not np.isfinite(logits[both]).all()
            record = asdict(pair) | {"epochs": max(fit.epochs[both]), "diverged": diverged}
            if diverged:
                run.log.warn(f"Pair {pair.item} diverged, and is left out of the tests.")
            else:
                figures = metrics.evaluate(test.labels, logits=logits[both])
                record |= {column: 1 - (figures[key] or 0) for column, key in _COMPLEMENTS.items()}
                kinds = equality.by_example(logits[both], np.asarray(test.labels))
                for kind, each in kinds.items():
                    record[f"{kind}_ratio_error"] = equality.ratio_error(*each)
                record |= run.overlap.unseen_accuracy(logits[both].argmax(axis=-1) == test.labels)
            records.append(record)
        return records
