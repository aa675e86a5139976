"""Runs a config's task in a run folder, from the data to the report."""

import os
import time
from collections.abc import Callable

import flax.linen as nn
import jax

from agls_jax import report
from agls_jax.config import Config
from agls_jax.datasets.dataset import Dataset
from agls_jax.errors import InputError
from agls_jax.progress import Message, Progress
from agls_jax.runs import journal, record
from agls_jax.runs.folder import RunFolder
from agls_jax.runtime import hosts
from agls_jax.tasks import setup, studies, train
from agls_jax.tasks.finish import Summary
from agls_jax.training.trainer import Experiment

_TASKS: dict[str, Callable[[Experiment], Summary]] = {
    "agls": train.train_with_agls,
    "train": train.train,
}


def run(
    config: Config,
    workdir: str | os.PathLike[str],
    progress: Progress,
    load: Callable[[], Dataset] | None = None,
    module: nn.Module | None = None,
) -> Summary:
    """Starts the run or carries it on, and returns its summary.

    Args:
      load: gives the data, in place of `data.source`.
      module: the user's own network, in place of `model.name`.
    """
    started, folder = time.monotonic(), RunFolder(workdir)
    dataset = load() if load else setup.load_dataset(config, progress)
    prepared = setup.prepare(config, dataset, module)
    del dataset
    for note in prepared.data.notes:
        progress(Message(note))
    description = record.describe(config, prepared.fingerprint)
    with journal.opened(folder, config.checkpoint, description, progress, started) as log:
        if log.finished:
            progress(Message(f"resumed the run in {folder.path}, which is finished already"))
            return folder.read_summary()
        log.resume()
        summary = _describe(prepared) | _run_task(Experiment(prepared, log))
        summary["warnings"] = log.memory.get("warnings", [])
        hosts.on_writer(lambda: folder.write_summary(summary))
        hosts.on_writer(lambda: report.write_run_report(folder.path))
        log.note(finished=True)
        return folder.read_summary()


def _run_task(experiment: Experiment) -> Summary:
    try:
        return _TASKS.get(experiment.config.task, studies.run)(experiment)
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise InputError(
            "a device ran out of memory. Resume with a lower ensemble.members_per_device or with "
            "data.stream=True, or start afresh with a lower train.batch_size"
        ) from error


def _describe(prepared: setup.Inputs) -> Summary:
    data = prepared.data
    parts = {
        name: {"examples": len(split), "origin": data.origins[name]}
        for name, split in data.parts().items()
    }
    return {
        "task": prepared.config.task,
        "data": parts,
        "class_names": data.class_names,
        "notes": data.notes,
    }
