"""What the studies share: shards, stacks of a bounded size, resumable parts, and their table."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from agls_jax import published
from agls_jax.config import Config, DataConfig
from agls_jax.errors import InputError
from agls_jax.files.writing import to_plain, write_csv
from agls_jax.runs import shifted_records
from agls_jax.runs.folder import RunFolder
from agls_jax.runtime import hosts
from agls_jax.tasks.base import Run, Summary, Task

T = TypeVar("T")
StudyRow = dict[str, Any]  # A row of results, by column. A raw one has the number of its `item`.

STACK_BYTES = 2**31  # Of weights; momentum doubles it.


class Study(Task):
    """A list of items that do not depend on one another, so that shards can divide it.

    A subclass writes `items`, `train` and `tabulate`.
    """

    is_study = True

    def items(self) -> list[Any]:
        raise NotImplementedError

    def train(self, run: Run, items: Sequence[Any]) -> list[StudyRow]:
        """The raw results of these items."""
        raise NotImplementedError

    @staticmethod
    def tabulate(config: Config, records: list[StudyRow]) -> Summary:
        """The `table` of these raw results, and whatever else the page needs."""
        raise NotImplementedError

    @property
    def shard(self) -> list[Any]:
        """The items that this job runs."""
        items, study = self.items(), self.config.study
        if study.num_shards > len(items):
            raise InputError(
                f"the study has {len(items)} parts, too few for study.num_shards={study.num_shards}"
            )
        return items[study.shard :: study.num_shards]

    def run(self, run: Run) -> Summary:
        records = self.train(run, self.shard)
        run.checkpoints.save()
        return self.summarise(self.config, records, run.folder)

    @classmethod
    def summarise(cls, config: Config, records: list[StudyRow], folder: RunFolder) -> Summary:
        """Writes the table into `folder`, and returns the study's part of the summary."""
        records, study = sorted(records, key=lambda each: each["item"]), config.study
        summary = cls.tabulate(config, shifted_records.on_test(records))
        table = summary["table"]
        if names := shifted_records.names(records):
            unpublished = dataclasses.replace(config, data=DataConfig())  # No such figures here.
            summary["shifted"] = {
                name: cls.tabulate(unpublished, shifted_records.on_shifted(records, name))
                for name in names
            }
            tables = [("", table), *((k, v["table"]) for k, v in summary["shifted"].items())]
            table = [{"shifted": name} | row for name, rows in tables for row in rows]
        columns = list(dict.fromkeys(column for row in table for column in row))
        rows = [[row.get(column) for column in columns] for row in table]
        hosts.on_writer(lambda: write_csv(folder.table, columns, rows))
        if published.follows(config, rounds=False):
            summary["published"] = {"caveat": published.CAVEAT}
        return summary | {"shard": [study.shard, study.num_shards], "records": records}


def in_stacks(run: Run, items: Sequence[T], members: int) -> list[Sequence[T]]:
    """Divides items of `members` members each among the fewest stacks that fit in memory.

    Checkpoints name these stacks, so another division would need a migration.
    """
    most = max(1, STACK_BYTES // (4 * members * run.trainer.classifier.count_values()))
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[at : at + size] for at in range(0, len(items), size)]


def run_part(
    run: Run, name: str, work: Callable[..., list[StudyRow]], *args: Any
) -> list[StudyRow]:
    """Calls `work(run, *args)`, unless a checkpoint has the records of the part `name`."""
    return run.checkpoints.once(f"part {name}", list, lambda: to_plain(work(run, *args)))


def unseen_accuracy(rows: Sequence[StudyRow]) -> StudyRow:
    """Its mean and spread, where the test set holds train images and so the rows have it."""
    values = [row.get("unseen_accuracy") for row in rows]
    return mean_and_spread("unseen_accuracy", values) if set(values) - {None} else {}


def mean_and_spread(name: str, values: Iterable[float | None]) -> StudyRow:
    """The mean over seeds and their standard deviation, leaving out what is undefined."""
    known = [value for value in values if value is not None]
    return {
        name: float(np.mean(known)) if known else None,
        f"{name}_spread": float(np.std(known, ddof=1)) if len(known) > 1 else None,
    }
