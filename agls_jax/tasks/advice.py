"""Notices settings that are valid, but give a poor model or a misleading result."""

from collections.abc import Iterator, Sequence

import numpy as np

from agls_jax.config import Config
from agls_jax.datasets.dataset import Shape
from agls_jax.errors import InputError
from agls_jax.runs.folder import RunFolder
from agls_jax.training.methods import Method
from agls_jax.wording import dimensions

HEAVY_EPSILON = 0.9
_LEAST_FINE_TUNING_SIDE = 96
_MOST_ADAM_RATE = 0.005
_EPOCHS_TO_LEVEL_OFF = 10
_STILL_RISING = 0.01
_LEAST_CLIMB = 0.01
_FIRST_STAGES = ("training", "pre-training")


def climbing(epsilons: Sequence[float]) -> bool:
    """Whether the smoothed rounds' epsilon has just risen three times, to clearly above its start.

    Among many rounds, three small rises come by chance.
    """
    if len(epsilons) < 4 or not all(np.diff(epsilons[-4:]) > 0):
        return False
    return epsilons[-1] - max(epsilons[0], epsilons[-4]) >= _LEAST_CLIMB


def cut_short(folder: RunFolder, stage: str, round_index: int = 0) -> bool:
    """Whether a stage ended before its members fitted their examples or stopped improving.

    Improving means by a point of train accuracy, from the ninth tenth of the epochs to the last.
    """
    accuracies = [
        row["train_accuracy"]
        for row in folder.read_history()
        if (row["kind"], row["stage"], row["round"]) == ("epoch", stage, round_index)
    ]
    if not accuracies or accuracies[-1] == 1:
        return False
    if len(accuracies) < _EPOCHS_TO_LEVEL_OFF:
        return True
    before, last = np.reshape(accuracies[-2 * (len(accuracies) // 10) :], (2, -1)).mean(axis=1)
    return bool(last - before >= _STILL_RISING)


def returned_too_soon(folder: RunFolder) -> bool:
    """Whether a finished run's ensemble was still learning, as far as its folder tells."""
    try:
        summary = folder.read_summary()
        first = summary.get("cut_short") or any(cut_short(folder, name) for name in _FIRST_STAGES)
        selected = (summary.get("selected") or {}).get("round")
        return first and (not selected or cut_short(folder, "AGLS", selected))
    except InputError:  # Its model is enough to start from.
        return False


def returned_epsilon(folder: RunFolder) -> float:
    """The smoothing of the ensemble that a finished run returned, as far as its folder tells."""
    try:
        summary = folder.read_summary()
        if selected := summary.get("selected"):
            return float(summary["rounds"][selected["round"]]["epsilon"])
        train = folder.read_record().config["train"]
    except InputError:
        return 0.0
    return float(train["smoothing"]) if train["method"] == "label_smoothing" else 0.0


def fine_tuning(config: Config, shape: Shape) -> Iterator[str]:
    """Warns where `model.init` is given settings that were made for training from scratch."""
    train, faults = config.train, []
    if min(shape[:2]) < _LEAST_FINE_TUNING_SIDE:
        faults.append(f"images of {dimensions(shape[:2])} are far smaller than it was trained on")
    if train.optimizer == "sgd":
        faults.append("SGD barely moves weights as large as those of timm's resnet18.a1_in1k")
    elif train.optimizer in ("adam", "adamw", "muon") and train.learning_rate > _MOST_ADAM_RATE:
        faults.append(f"a rate of {train.learning_rate:g} overwrites what it has learnt")
    if faults:
        yield (
            f"These settings may waste model.init: {', and '.join(faults)}. The preset "
            "--config=own_data:pretrained is made for fine-tuning: Adam at 0.001, on 160x160."
        )


def fixed_smoothing(methods: list[Method]) -> Iterator[str]:
    if (epsilon := max(method.epsilon for method in methods)) >= HEAVY_EPSILON:
        yield heavy_smoothing("train.smoothing", epsilon, "Lower it.")


def heavy_smoothing(source: str, epsilon: float, remedy: str) -> str:
    return (
        f"{source} gives an epsilon of {epsilon:.2f}: the targets are then nearly uniform, so "
        f"the members learn little from the labels and lose their confidence. {remedy}"
    )
