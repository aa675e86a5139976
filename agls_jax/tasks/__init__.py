"""The values of `task`. Each is a subclass of `Task`, in a file of its own."""

from agls_jax.config import Config
from agls_jax.errors import InputError, choose
from agls_jax.tasks.agls import Agls
from agls_jax.tasks.base import Task
from agls_jax.tasks.self_train import SelfTrain
from agls_jax.tasks.studies.ggde import Ggde
from agls_jax.tasks.studies.refinement import Refinement
from agls_jax.tasks.studies.smoothing import Smoothing
from agls_jax.tasks.studies.train_size import TrainSize
from agls_jax.tasks.train import Train

TASKS: dict[str, type[Task]] = {
    "agls": Agls,
    "train": Train,
    "self_train": SelfTrain,
    "ggde": Ggde,
    "smoothing": Smoothing,
    "refinement": Refinement,
    "train_size": TrainSize,
}


def lookup(config: Config) -> type[Task]:
    if config.task == "selective":
        raise InputError("selective is a preset of task=train: give --config=selective")
    return choose("task", config.task, TASKS)
