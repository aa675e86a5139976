"""Finds what a person should look at after a run: suspect labels and the pile's foreign inputs."""

import numpy as np

from agls_jax.inference.model import answerer
from agls_jax.networks.network import Outputs
from agls_jax.runs.model_files import StoredModel
from agls_jax.runtime import hosts
from agls_jax.tasks import gallery, suspects
from agls_jax.tasks.base import Run, Summary


def review(
    run: Run, model: StoredModel, of_train: Outputs | None, of_test: Outputs | None
) -> Summary:
    """Writes any suspects.csv and the page's pictures. Returns `suspects` and `foreign`."""
    data, summary = run.data, Summary(foreign=None)
    pile, familiarity, foreign = data.unlabeled, None, None
    if rule := model.foreign:
        summary["foreign"] = {"rate": rule.rate, "held_out": rule.examples}
        if pile is not None and pile is not data.test:
            answers = answerer(model, run.predict)(pile)
            familiarity, foreign = answers.familiarity, answers.foreign
            summary["foreign"]["marked"] = np.asarray(foreign).sum()
    labelled, found = suspects.judge(data, of_train, of_test, model.temperature) or (None, None)
    listed = data.folds is not None
    if listed and labelled is not None and found is not None:
        summary["suspects"] = {"examples": len(labelled), "flagged": found.flagged.sum()}
        hosts.on_writer(lambda: suspects.write(run, labelled, found))
    shown = (data.class_names, labelled, found, pile, familiarity, foreign)
    hosts.on_writer(lambda: gallery.store(run.folder, *shown, with_suspects=listed))
    return summary
