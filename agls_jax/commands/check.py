"""Fetches a config's data, shows what is in it, and estimates the run's cost. Trains nothing.

Exit status: 0 if the run can start, 2 if not.
"""

import argparse
import dataclasses
import math
from typing import TYPE_CHECKING

from agls_jax.commands import options
from agls_jax.commands.display import Display
from agls_jax.config import Config
from agls_jax.datasets import survey
from agls_jax.datasets.splits import Splits
from agls_jax.errors import InputError
from agls_jax.report.cells import table_of
from agls_jax.report.text import format_table
from agls_jax.wording import count, dimensions

if TYPE_CHECKING:
    from agls_jax.tasks.cost import Cost

rewrite_arguments = options.gather_overrides

_MOST_GROUPS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_arguments(parser)
    parser.add_argument("--workdir", help="ignored, so that a run's flags can be reused")


def run(args: argparse.Namespace) -> int:
    config = options.read(args)

    # These import JAX, which --help and a misspelt key should not wait for.
    from agls_jax import published, tasks
    from agls_jax.runtime import devices
    from agls_jax.tasks import cost, embedding_cost, loading, overlap, setup

    kind = tasks.lookup(config)
    with Display() as display:
        devices.start(None if kind.is_study else config.ensemble.size, display)
        task = kind(config)
        data = dataclasses.replace(config.data, skip_unreadable=True)
        embedder = loading.embedder_for(config, display)
        rehearsal = embedding_cost.Rehearsal(embedder) if embedder else None
        dataset = loading.load_dataset(
            dataclasses.replace(config, data=data),
            display,
            embedder=rehearsal.embedder if rehearsal else None,
        )
    prepared = setup.prepare(task, dataset)
    facts = survey.survey(dataset, prepared.data)
    warnings = (text.removesuffix(f" {overlap.SEE_CHECK}") for text in prepared.warnings)
    facts = dataclasses.replace(facts, warnings=(*facts.warnings, *warnings))
    print(*_describe_data(facts, prepared.data), sep="\n\n", end="\n\n", flush=True)
    if facts.unreadable and not config.data.skip_unreadable:
        raise InputError(
            f"the run would stop at {count(len(facts.unreadable), 'unreadable file')}, such as "
            f"{facts.unreadable[0].path}: remove them, or set data.skip_unreadable=True"
        )
    if rehearsal and dataset.backbone:
        print(_describe_embedding(rehearsal.images, rehearsal.seconds()))
    built_in = prepared.classifier.user_module is None
    network = prepared.classifier.architecture.name if built_in else config.model.name
    print(_describe_cost(cost.estimate(prepared), prepared.task.config, network))
    if published.follows(config, rounds=False):
        print(f"\nThis follows a published protocol. {published.CAVEAT}")
    return 0


def _describe_data(facts: survey.Survey, splits: Splits) -> list[str]:
    parts = [(name, size, splits.origins[name]) for name, size in facts.sizes.items()]
    by_class = zip(facts.class_names, *facts.counts.values(), strict=True)
    size = (
        count(facts.shape[0], "feature") if splits.train.holds_vectors else dimensions(facts.shape)
    )
    sections = [
        f"{len(facts.class_names)} classes, {facts.noun}s of {size}",
        format_table(table_of(("split", f"{facts.noun}s", "from"), parts)),
        format_table(table_of(("class", *facts.counts), by_class)),
        "\n".join(f"unreadable: {each.path}: {each.reason}" for each in facts.unreadable),
    ]
    for title, groups in (
        ("duplicates", facts.duplicates),
        ("conflicting labels", facts.conflicts),
    ):
        lines = [
            f"{title}: " + ", ".join(f"{copy.name} ({copy.split})" for copy in group)
            for group in groups[:_MOST_GROUPS]
        ]
        if len(groups) > _MOST_GROUPS:
            lines.append(f"{title}: {len(groups) - _MOST_GROUPS:,} more groups")
        sections.append("\n".join(lines))
    sections.append("\n".join([*splits.notes, *(f"warning: {text}" for text in facts.warnings)]))
    return [section for section in sections if section]


def _describe_embedding(images: int, seconds: float) -> str:
    if not images:
        return "Embed:   nothing; the cache has the features of every image"
    return (
        f"Embed:   {count(images, 'image')} not in the cache, in about {_duration(seconds)} "
        "before the time below"
    )


def _describe_cost(cost: "Cost", config: Config, network: str) -> str:
    train, memory = config.train, f"about {cost.host_bytes / 1e9:.1f} GB on the host"
    if cost.device_bytes:
        memory += f" and {cost.device_bytes / 1e9:.1f} GB on a device"
    return (
        f"Network: {network}, {cost.parameters:,} parameters; {cost.placement}\n"
        f"Recipe:  at most {count(train.epochs, 'epoch')} at batch {train.batch_size}\n"
        f"Time:    at most about {_duration(cost.seconds)}, for at most {cost.member_epochs:,.0f} "
        f"member-epochs of {cost.seconds_per_member_epoch:.3g} s each\n"
        f"Memory:  {memory}"
    )


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return count(math.ceil(seconds), "second")
