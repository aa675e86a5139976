"""A tiny data set and network, so that whole runs take a second or two."""

import json

import flax.linen as nn
import jax
import numpy as np

from agls_jax import settings
from agls_jax.datasets.dataset import Split
from agls_jax.networks.architecture import Architecture, InputSpec
from agls_jax.networks.classifier import Classifier
from agls_jax.progress import silent
from agls_jax.runs import model_files
from agls_jax.runtime import mesh
from agls_jax.tasks import runner
from agls_jax.training import methods, optimizers, randomness
from agls_jax.training.augmentation import Augmentation
from agls_jax.training.members import ensemble
from agls_jax.training.stack import Stack
from agls_jax.training.step import CompiledStep, Recipe
from agls_jax.training.train_set import TrainSet

CLASSES = 5
SHAPE = (8, 8, 1)
IMAGES = InputSpec("images", SHAPE, 255, (0.5,), (0.25,))
TRAIN = settings.resolve(None).train
SETTINGS = {
    "data.unlabeled_size": 30,
    "train.epochs": 3,
    "train.batch_size": 16,
    "agls.rounds": 3,
    "agls.min_epochs": 1,
    "agls.max_epochs": 2,
}


class Net(nn.Module):
    dropout: float = 0.2

    @nn.compact
    def __call__(self, images, train):
        x = nn.Dense(12)(images.reshape(images.shape[0], -1))
        x = nn.relu(nn.BatchNorm(not train, momentum=0.9)(x))
        return nn.Dense(CLASSES)(nn.Dropout(self.dropout, deterministic=not train)(x))


def examples(count, seed=0):
    """Noisy copies of one pattern a class."""
    patterns = np.random.default_rng(99).uniform(80, 176, (CLASSES, *SHAPE))
    labels = np.arange(count) % CLASSES
    noise = np.random.default_rng(seed).normal(0, 60, (count, *SHAPE))
    return (patterns[labels] + noise).clip(0, 255).astype(np.uint8), labels


def write_data(path, **changes):
    (train, labels), (test, test_labels) = examples(70), examples(45, seed=1)
    arrays = {"train_images": train, "train_labels": labels}
    np.savez(path, **arrays | {"test_images": test, "test_labels": test_labels} | changes)
    return path


def flags(source, workdir, changes=None):
    """The command line of a run like `run`'s, but with the built-in convnet."""
    values = SETTINGS | {"data.source": source} | (changes or {})
    return [f"--workdir={workdir}", *(f"--config.{key}={value}" for key, value in values.items())]


def run(source, workdir, changes=None, progress=silent, module=Net()):  # noqa: B008
    config = settings.resolve(SETTINGS | {"data.source": source}, changes)
    return runner.run(config, workdir, progress, module=module)


def history(workdir):
    """The rows, less their timings."""
    rows = map(json.loads, (workdir / "history.jsonl").read_text().splitlines())
    return [{key: value for key, value in row.items() if key != "seconds"} for row in rows]


def weights(workdir):
    return model_files.load(workdir).variables


def classifier(module=None, dropout=0.0, inputs=IMAGES):
    """`module`, or the built-in convnet."""
    names = tuple(map(str, range(CLASSES)))
    return Classifier(Architecture("convnet", inputs, names, "float32", dropout), "cpu", module)


def members(**changes):
    """Keys are spelt with two underscores for a dot."""
    values = {key.replace("__", "."): value for key, value in changes.items()}
    config = settings.resolve({"task": "train", "train.epochs": 2}, values)
    return ensemble(config, method(config.train.method))


def method(name):
    return methods.build(name, TRAIN)


def recipe(network, batch_size=8, methods=("cross_entropy",), optimizer="sgd"):
    built = optimizers.build(settings.resolve({"train.optimizer": optimizer}).train)
    return Recipe(network, built, batch_size, Augmentation(flip=True), tuple(map(method, methods)))


def step(network, layout, **options):
    return CompiledStep(recipe(network, **options), layout)


def train_set(count=22, stream=False):
    split = Split.from_arrays(*examples(count))
    return TrainSet(split, split.labels, stream=stream)


def initial(network, stack):
    init = jax.jit(network.init)
    return mesh.stack([init(randomness.as_key(randomness.init_key(member))) for member in stack])


def train(step, members, data=None, variables=None):
    variables = variables or initial(step.recipe.network, members)
    stack = Stack(step, data or train_set(), variables, members, round_index=0)
    while not stack.finished:
        list(stack.train_epoch())
    return stack


def trained(*arguments, **options):
    """The variables that `train` ends with."""
    return train(*arguments, **options).state().variables


def vectors(count, seed=0, noise=1.0):
    """Float vectors of 24 features about one centre a class."""
    centres = np.random.default_rng(98).normal(size=(CLASSES, 24))
    labels = np.arange(count) % CLASSES
    return centres[labels] + noise * np.random.default_rng(seed).normal(size=(count, 24)), labels


def write_vectors(path, **changes):
    """20 labels, a pile of 200 and 150 test vectors. A change of None leaves its array out."""
    (train, labels), (test, test_labels) = vectors(20), vectors(150, seed=1)
    arrays = {"train_features": train, "train_labels": labels}
    arrays |= {"test_features": test, "test_labels": test_labels}
    arrays |= {"unlabeled_features": vectors(200, seed=2)[0]} | changes
    np.savez(path, **{name: each for name, each in arrays.items() if each is not None})
    return path
