"""Does disagreement equal error? A pair of members for each source of randomness and setting."""

import collections
import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from agls_jax import published
from agls_jax.config.keys import Config, Diversity, EnsembleConfig
from agls_jax.tasks.base import Run, Summary
from agls_jax.tasks.calibration import Scored
from agls_jax.tasks.studies import choice, equality, pairs
from agls_jax.tasks.studies.base import StudyRow, in_stacks, run_part
from agls_jax.training.members import Member, ensemble
from agls_jax.training.stage import Stage

SOURCES: tuple[Diversity, ...] = ("diff_init", "diff_order", "diff_data", "all_diff")


@dataclass(frozen=True)
class Pair:
    item: int
    diversity: Diversity
    augment: bool
    batch_size: int
    learning_rate: float
    weight_decay: float


class Ggde(pairs.PairStudy):
    def items(self) -> list[Pair]:
        study = self.config.study
        grid = itertools.product(
            SOURCES, (False, True), study.batch_sizes, study.learning_rates, study.weight_decays
        )
        return [Pair(item, *setting) for item, setting in enumerate(grid)]

    def member_epochs(self) -> float:
        return sum(m.max_epochs / m.shares for pair in self.shard for m in self._members(pair))

    def largest_stack(self) -> tuple[int, int]:
        by_batch = collections.Counter(pair.batch_size for pair in self.shard)
        return 2 * max(by_batch.values()), max(by_batch)

    def train(self, run: Run, settings: Sequence[Pair]) -> list[StudyRow]:
        """Only the batch size shapes the step, so pairs that share it share a stack."""
        by_batch = collections.defaultdict(list)
        for pair in settings:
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
        ran = {
            source: [r for r in records if r["diversity"] == source and not r["diverged"]]
            for source in SOURCES
        }
        tests = [
            {"kind": kind, "diversity": source}
            | pairs.statistics(ran[source], kind)
            | (published.cells(config, source) if kind == "soft" else {})
            for kind, source in itertools.product(equality.KINDS, SOURCES)
        ]
        table = [{key: value for key, value in r.items() if key != "halves"} for r in records]
        return {"table": table, "statistics": tests} | choice.summarise(ran)

    def _members(self, pair: Pair) -> list[Member]:
        config = replace(self.config, ensemble=EnsembleConfig(2, pair.diversity))
        setting = {key: getattr(pair, key) for key in ("augment", "learning_rate", "weight_decay")}
        return [replace(m, **setting) for m in ensemble(config, self.method, 2 * pair.item)]

    def _train_stack(
        self, run: Run, name: str, settings: Sequence[Pair], batch_size: int
    ) -> list[StudyRow]:
        members = [member for pair in settings for member in self._members(pair)]
        recipe = replace(run.trainer.recipe, batch_size=batch_size)
        fit = run.trainer.train_new(Stage(name, grid=True), members, recipe)
        return pairs.records(run, list(map(asdict, settings)), fit, _measure)


def _measure(pair: Scored) -> StudyRow:
    return pairs.figures(pair) | {"halves": choice.halves(pair)}
