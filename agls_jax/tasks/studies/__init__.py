"""The studies: which members to train, and what to tabulate.

A study is a list of items that do not depend on one another, so that shards can divide it. Each
study's module has `items`, `run`, which turns items into records, and `tabulate`; and for estimates
of cost, `member_epochs` and `tallest_stack`.
"""

from collections.abc import Sequence
from typing import Any

from agls_jax import published, settings
from agls_jax.config import Config
from agls_jax.errors import InputError
from agls_jax.files.writing import write_csv
from agls_jax.runs import record
from agls_jax.runs.folder import RunFolder
from agls_jax.runtime import hosts
from agls_jax.tasks.studies import ggde, refinement, smoothing
from agls_jax.training.trainer import Experiment

STUDIES: dict[str, Any] = {"ggde": ggde, "smoothing": smoothing, "refinement": refinement}


def shard_items(config: Config) -> list[Any]:
    """The items that this job runs."""
    items, study = STUDIES[config.task].items(config), config.study
    if study.num_shards > len(items):
        raise InputError(
            f"this study has {len(items)} parts, too few for study.num_shards={study.num_shards}"
        )
    return items[study.shard :: study.num_shards]


def run(experiment: Experiment) -> dict[str, Any]:
    """Runs this job's share of the study, and returns its part of the summary."""
    config = experiment.config
    records = STUDIES[config.task].run(experiment, shard_items(config))
    experiment.journal.save()
    summary = _summarise(config, records)
    hosts.on_writer(lambda: _write_table(experiment.journal.folder, summary["table"]))
    return summary


def merge(shards: Sequence[RunFolder], out: RunFolder) -> None:
    """Writes the run folder that one job would have left, from every shard of a study."""
    configs = [shard.read_config() for shard in shards]
    for shard, config in zip(shards, configs, strict=True):
        if found := record.differences(configs[0], config, ignore=("study.shard",)):
            raise InputError(f"{shards[0].path} and {shard.path} are not one study: {found[0]}")
    _check_complete([settings.resolve(config["config"]) for config in configs])
    whole = settings.resolve(configs[0]["config"], {"study.shard": 0, "study.num_shards": 1})
    merged = configs[0] | record.describe(whole, configs[0]["fingerprint"]) | {"merged": True}
    _check_free(out, merged)

    summaries = [shard.read_summary() for shard in shards]
    summary = summaries[0] | _summarise(whole, [r for each in summaries for r in each["records"]])
    summary["warnings"] = list(dict.fromkeys(w for each in summaries for w in each["warnings"]))
    out.write_config(merged)
    out.cut_history(0)
    for shard in shards:
        for row in shard.read_history():
            out.append_history(row)
    _write_table(out, summary["table"])
    out.write_summary(summary)


def _summarise(config: Config, records: list[dict[str, Any]]) -> dict[str, Any]:
    records = sorted(records, key=lambda each: each["item"])
    summary = STUDIES[config.task].tabulate(config, records)
    if published.follows(config, rounds=False):
        summary["published"] = {"caveat": published.CAVEAT}
    return summary | {"shard": [config.study.shard, config.study.num_shards], "records": records}


def _write_table(folder: RunFolder, rows: list[dict[str, Any]]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    write_csv(folder.table, columns, ([row.get(column) for column in columns] for row in rows))


def _check_complete(configs: list[Config]) -> None:
    found = sorted(config.study.shard for config in configs)
    count = configs[0].study.num_shards
    if found != list(range(count)):
        raise InputError(
            f"the study has shards 0 to {count - 1}, and these folders hold {found}: "
            "give each shard once"
        )


def _check_free(out: RunFolder, merged: dict[str, Any]) -> None:
    """Only an earlier merge of the same study may be overwritten."""
    found = out.read_config() if out.config.exists() else {}
    if out.existing() and (not found.get("merged") or record.differences(found, merged)):
        raise InputError(f"{out.path} holds other results: choose another --out")
