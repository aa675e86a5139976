"""Out-of-fold predictions, and the weight decay that they choose."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from agls_jax import posthoc
from agls_jax.auditing.intervals import wilson
from agls_jax.datasets.splits import Splits
from agls_jax.files.writing import to_plain
from agls_jax.inference.prediction import score
from agls_jax.networks.network import Outputs
from agls_jax.runs.folder import CHOOSING_WEIGHT_DECAY
from agls_jax.runtime import mesh
from agls_jax.tasks.base import Run, Summary, Task
from agls_jax.tasks.calibration import Scored
from agls_jax.training.members import WEIGHT_DECAYS, Member
from agls_jax.training.stage import Stage


def out_of_fold(data: Splits, outputs: Outputs) -> Scored | None:
    """Each train example's outputs from the member that left it out, as if from one member.

    There are none unless two classes have a fold's examples: a constant answer would be perfect.

    Args:
      outputs: every member's, on the whole train set.
    """
    assert data.folds is not None and data.train.labels is not None
    rows = data.out_of_fold_rows
    own = mesh.take(outputs, (data.folds[None, rows], rows))
    labels = data.train.labels[rows]
    return Scored(own, labels) if len(np.unique(labels)) > 1 else None


def figures(data: Splits, predictions: Scored) -> Summary:
    """The summary's `cross_validated`, before any temperature."""
    interval = wilson(predictions.correct.sum(), predictions.examples)
    missing = np.setdiff1d(np.arange(len(data.class_names)), np.asarray(predictions.labels))
    return score(*predictions) | {
        "accuracy_interval": interval,
        "examples": predictions.examples,
        "classes_left_out": [data.class_names[i] for i in missing],
        "chosen": data.chosen_in_folds,
        "chosen_left_out": data.train.was_chosen.sum() - data.chosen_in_folds,
    }


def regularised(run: Run, task: Task) -> tuple[list[Member], Summary]:
    """The task's members, at the weight decay that folds choose if the config leaves it open."""
    if not task.chooses_weight_decay:
        return task.members, {}
    found = run.checkpoints.once("weight decay", dict, lambda: _choose(run, task.members))
    members = [dataclasses.replace(each, weight_decay=found["value"]) for each in task.members]
    return members, {"weight_decay": found}


def _choose(run: Run, members: Sequence[Member]) -> Summary:
    """The best Brier score wins, if it is two standard errors better than the usual value's."""
    grid = [dataclasses.replace(m, weight_decay=each) for each in WEIGHT_DECAYS for m in members]
    fit = run.trainer.train_new(Stage(CHOOSING_WEIGHT_DECAY), grid)
    outputs, tried, losses = run.predict(fit.variables, run.data.train), [], []
    for value, own in zip(
        WEIGHT_DECAYS, np.arange(len(grid)).reshape(-1, len(members)), strict=True
    ):
        if (predictions := out_of_fold(run.data, mesh.take(outputs, own))) is None:
            return {"value": WEIGHT_DECAYS[0], "tried": []}
        losses.append(_calibrated_brier(predictions))
        accuracy = predictions.correct.mean()
        tried.append({"weight_decay": value, "accuracy": accuracy, "brier": losses[-1].mean()})
    changes = np.array(losses) - losses[0]
    bounds = changes.mean(axis=1) + 2 * changes.std(axis=1) / np.sqrt(changes.shape[1])
    return to_plain({"value": WEIGHT_DECAYS[bounds.argmin()], "tried": tried})


def _calibrated_brier(predictions: Scored) -> np.ndarray:
    """`[examples]`, after a temperature: weight decay shrinks the logits, which is no fault."""
    logits, labels = predictions.outputs.logits, np.asarray(predictions.labels)
    probs = posthoc.fit_calibrator(labels, logits=logits).apply(logits=logits)
    return np.square(probs).sum(axis=1) - 2 * probs[np.arange(len(labels)), labels] + 1
