"""Runs a config's task in a run folder, from the data to the report."""

import contextlib
import dataclasses
import functools
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from agls_jax import published, report, tasks
from agls_jax.config import Config
from agls_jax.datasets.dataset import Dataset
from agls_jax.datasets.embedder import Embedder
from agls_jax.errors import Stopped
from agls_jax.files import memory
from agls_jax.inference.predictor import Predictor
from agls_jax.progress import Message, Progress
from agls_jax.runs import checkpoint_files, repair, resuming
from agls_jax.runs.checkpoints import Checkpointer
from agls_jax.runs.folder import RunFolder
from agls_jax.runs.log import RunLog
from agls_jax.runs.record import RunRecord
from agls_jax.runtime import hosts, signals
from agls_jax.runtime.placement import Placement
from agls_jax.tasks import passes, rechecks
from agls_jax.tasks.base import Run, Summary
from agls_jax.tasks.loading import embedder_for, load_dataset
from agls_jax.tasks.setup import Setup, prepare
from agls_jax.training.trainer import Trainer


def run(
    config: Config,
    workdir: str | os.PathLike[str],
    progress: Progress,
    load: Callable[[bool, Embedder | None], Dataset] | None = None,
    module: Any = None,
    flags: Sequence[str] = (),
) -> Summary:
    """Starts the run or carries it on, and returns its summary.

    Args:
      load: gives the data, in place of `data.source`; it is told `RunRecord.legacy_reading`, and
        is given the embedder of any `model.backbone`.
      module: the user's own network, in place of `model.name`.
      flags: those of the command that gave the config, from which the next pass's are made.
    """
    started, folder, task = time.monotonic(), RunFolder(workdir), tasks.lookup(config)(config)
    config = task.config
    begun = resuming.begun(folder)
    legacy = begun is not None and begun.legacy_reading
    embedder = embedder_for(config, progress, started)
    with _stopping_together():
        dataset = (load or functools.partial(load_dataset, config, progress))(legacy, embedder)
    setup = prepare(task, dataset, module, begun)
    del dataset, embedder  # The splits hold what is used of them.
    for note in setup.data.notes:
        progress(Message(note))
    identity = RunRecord.of(setup.task.config, setup.fingerprint)
    identity.flags = tuple(flags)
    reproduces = functools.partial(rechecks.reproduces, setup, folder)
    with (
        signals.deferred() as received,
        resuming.taken_up(folder, identity, reproduces, progress) as start,
    ):
        if (record := start.record).finished and not start.checkpoint:
            progress(Message(f"resumed the run in {folder.path}, which is finished already"))
            hosts.on_writer(lambda: _mend_page(folder, record, progress))
            return hosts.from_writer(folder.read_summary)
        log = RunLog(folder, progress)
        checkpoints = Checkpointer(
            folder.checkpoints, start, config.checkpoint, log, received, started
        )
        for warning in setup.warnings:
            log.warn(warning)
        ignored = config.model.dropout or config.train.dtype != "float32"
        if ignored and setup.classifier.user_module is not None:
            log.warn("Your network ignores model.dropout and train.dtype: set them in its code.")
        try:
            results = setup.task.run(_assemble(setup, folder, record, checkpoints, log))
        except Exception as error:
            if not memory.ran_out(error):
                raise
            raise memory.OutOfMemory(f"memory ran out: {memory.SMALLER_RUN}") from error
        summary = _describe(setup) | results | {"warnings": log.warnings}
        hosts.on_writer(lambda: _close(folder, record, summary))
        return hosts.from_writer(folder.read_summary)


def _close(folder: RunFolder, record: RunRecord, summary: Summary) -> None:
    if not record.finished:
        folder.write_summary(summary | passes.compare(folder, record, summary))
    checkpoint_files.prune(folder.checkpoints)
    folder.report.unlink(missing_ok=True)  # So that it is known to be due, should the run end here.
    folder.mark_finished(record)
    report.write_run_report(folder.path)


def _mend_page(folder: RunFolder, record: RunRecord, progress: Progress) -> None:
    if repair.needs_page(folder, record):
        progress(Message(f"{folder.report} or a plot is missing or damaged: writing them again."))
        report.write_run_report(folder.path)


@contextlib.contextmanager
def _stopping_together() -> Iterator[None]:
    """Each process embeds on its own, and none may go on to train if another has stopped."""
    try:
        yield
    except Stopped:
        hosts.any_of(True)
        raise
    if any(hosts.any_of(False)):
        raise Stopped("stopped with another process: run again to carry on")


def _assemble(
    setup: Setup, folder: RunFolder, record: RunRecord, checkpoints: Checkpointer, log: RunLog
) -> Run:
    def keep(placement: Placement) -> None:
        record.placement, record.devices = placement.choices, placement.devices or record.devices
        hosts.on_writer(lambda: folder.write_record(record))

    placement = dataclasses.replace(setup.placement, choices=record.placement, on_change=keep)
    lowering = placement.lowering(setup.classifier.lowering)
    classifier = dataclasses.replace(setup.classifier, lowering=lowering)
    recipe = dataclasses.replace(setup.recipe, network=classifier)
    return Run(
        data=setup.data,
        trainer=Trainer(
            classifier, recipe, setup.train_set, placement, checkpoints, log, setup.pretrained
        ),
        predict=Predictor(classifier, placement, lambda share: checkpoints.poll(trained=False)),
        checkpoints=checkpoints,
        log=log,
        folder=folder,
        check_baseline=lambda seen: log.warn(published.baseline_warning(setup.task.config, seen)),
        earlier=setup.earlier,
        independent=setup.independent,
        train_fingerprint=setup.fingerprint["train"],
        overlap=setup.overlap,
        agreement_flaw=setup.agreement_flaw,
        shared_examples=setup.shared_examples,
        keeps_model=record.finished,
    )


def _describe(setup: Setup) -> Summary:
    data = setup.data
    parts = {
        name: {"examples": len(split), "origin": data.origins[name]}
        for name, split in data.parts().items()
    }
    task = setup.task.config.task
    about = {"task": task, "inputs": f"{data.train.noun}s", "data": parts}
    return about | {"class_names": data.class_names, "notes": data.notes}
