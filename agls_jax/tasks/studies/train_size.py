"""How little data does disagreement need to equal error? Pairs on nested train sets."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from agls_jax.config import Config, sizing
from agls_jax.datasets.dataset import Split
from agls_jax.datasets.pool import Pool
from agls_jax.datasets.splits import Splits
from agls_jax.errors import InputError
from agls_jax.networks.network import Variables
from agls_jax.posthoc.agreement_temperature import FITTED
from agls_jax.runtime import mesh
from agls_jax.tasks.base import Run, Summary
from agls_jax.tasks.studies import equality, pairs
from agls_jax.tasks.studies.base import StudyRow, in_stacks, mean_and_spread, run_part
from agls_jax.training import randomness
from agls_jax.training.members import Member, ensemble
from agls_jax.training.stage import Stage
from agls_jax.wording import count, some

_FEWEST = 36  # The least size is then within a factor of the square root of 2 of 50.
# A tiny set is fitted within a few dozen steps, while batch norm's running statistics still lag.
_FEWEST_STEPS = 400


@dataclass(frozen=True)
class Subset:
    item: int
    train_size: int
    seed: int


class TrainSize(pairs.PairStudy):
    def sized_for(self, data: Splits) -> Self:
        if (largest := max(self.config.study.train_sizes, default=0)) > len(data.train):
            raise InputError(
                f"study.train_sizes has {largest}, and the train set only "
                f"{count(len(data.train), data.train.noun)}"
            )
        return super().sized_for(data)

    def items(self) -> list[Subset]:
        seed, study = self.config.seed, self.config.study
        grid = itertools.product(
            sorted(study.train_sizes or halvings(self.examples)), range(seed, seed + study.seeds)
        )
        return [Subset(item, *each) for item, each in enumerate(grid)]

    def member_epochs(self) -> float:
        members = ((m, each.train_size) for each in self.shard for m in self._members(each))
        return sum(m.max_epochs * size / m.shares for m, size in members) / self.examples

    def largest_stack(self) -> tuple[int, int]:
        return 2 * self.config.study.seeds, self.config.train.batch_size

    def train(self, run: Run, subsets: Sequence[Subset]) -> list[StudyRow]:
        """A size's seeds share a stack."""
        records = []
        for size, alike in itertools.groupby(subsets, lambda each: each.train_size):
            for stack in in_stacks(run, list(alike), members=2):
                name = f"size {size} from seed {stack[0].seed}"
                records += run_part(run, name, self._train_stack, name, stack)
        if unfit := [r["train_size"] for r in records if r.get("train_accuracy", 1) < FITTED]:
            sizes = some([f"{size:,}" for size in dict.fromkeys(unfit)], 8)
            run.log.warn(
                f"Some pairs got under {FITTED:.0%} of their train examples right, at train size "
                f"{sizes}. The equality is claimed for members that fit: raise train.epochs."
            )
        return records

    @staticmethod
    def tabulate(config: Config, records: list[StudyRow]) -> Summary:
        table = []
        for size, group in itertools.groupby(records, lambda each: each["train_size"]):
            ran = [each for each in group if not each["diverged"]]
            row: StudyRow = {"train_size": size, "seeds": len(ran)}
            row["train_accuracy"] = np.mean([r["train_accuracy"] for r in ran]) if ran else None
            for kind in equality.KINDS:
                for name in (f"{kind}_error", f"{kind}_disagreement"):
                    row |= mean_and_spread(name, (each[name] for each in ran))
                found = pairs.statistics(ran, kind)
                row |= {f"{kind}_{k}": found[k] for k in ("ratio", "ratio_low", "ratio_high")}
            table.append(row)
        return {"table": table}

    def _config(self, subset: Subset) -> Config:
        """Automatic epochs and batches follow each size. The network is one for all sizes."""
        train = sizing.complete(self.given, subset.train_size, side=1).train
        train = replace(train, warmup_epochs=min(train.warmup_epochs, train.epochs))
        pair = replace(self.config.ensemble, size=2)
        return replace(self.config, seed=subset.seed, train=train, ensemble=pair)

    def _members(self, subset: Subset) -> list[Member]:
        return ensemble(self._config(subset), self.method)

    def _train_stack(self, run: Run, name: str, subsets: Sequence[Subset]) -> list[StudyRow]:
        """Each member has the whole train set, with a weight of 0 outside its own part."""
        trainer, train, members, rows = run.trainer, run.data.train, [], []
        for subset in subsets:
            drawn = nested(train, subset.train_size, subset.seed)
            for member in self._members(subset):
                rows.append(drawn[randomness.share(member, len(drawn))])
                members.append(replace(member, share=0, shares=1, fold=None))
        weights = np.stack([np.isin(np.arange(len(train)), own) for own in rows]).astype(np.float32)
        batch_size = min(self._config(subsets[0]).train.batch_size, len(rows[0]))
        least = math.ceil(_FEWEST_STEPS / math.ceil(len(rows[0]) / batch_size))
        fit = trainer.train_new(
            Stage(name, grid=True),
            [replace(member, min_epochs=least) for member in members],
            replace(trainer.recipe, batch_size=batch_size),
            replace(trainer.train_set, weights=weights),
        )
        records = pairs.records(run, list(map(asdict, subsets)), fit, pairs.figures)
        for index, record in enumerate(records):
            if not record["diverged"]:
                both = mesh.take(fit.variables, np.s_[2 * index : 2 * index + 2])
                record["train_accuracy"] = _fit(run, both, rows[2 * index : 2 * index + 2])
        return records


def halvings(examples: int) -> list[int]:
    """All the examples, halved again and again down to about 50."""
    return [
        examples >> n for n in range(examples.bit_length()) if not n or examples >> n >= _FEWEST
    ]


def nested(train: Split, size: int, seed: int) -> np.ndarray:
    """Rows of `train`, in proportion to its classes. A larger size has all of a smaller one's."""
    numbered = replace(train, rows=np.arange(len(train)), chosen=None)
    return Pool(numbered, seed).draw_train(size).rows


def _fit(run: Run, pair: Variables, rows: Sequence[np.ndarray]) -> float:
    """The mean of the members' accuracies on their own train examples."""
    either = np.union1d(*rows)
    split = run.data.train.take(either)
    correct = run.predict(pair, split).logits.argmax(axis=-1) == split.labels
    return float(correct[np.stack([np.isin(either, own) for own in rows])].mean())
