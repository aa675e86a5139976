"""From a config to what a run starts with: its data, its network, and any weights to start from."""

import dataclasses
import hashlib
import re
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from agls_jax import networks
from agls_jax.config import Config
from agls_jax.datasets import sources, splits
from agls_jax.datasets.dataset import Dataset
from agls_jax.errors import InputError, suggest
from agls_jax.networks import pretrained as pretrained_weights
from agls_jax.networks.classifier import Classifier, Variables, count_members, member_shapes
from agls_jax.progress import Progress
from agls_jax.runs import model_files
from agls_jax.runs.model_files import OWN_MODULE, Architecture, StoredModel
from agls_jax.training.members import start_independently


@dataclasses.dataclass(frozen=True)
class Inputs:
    """A run's inputs, checked against one another.

    Attributes:
      pretrained: one member's variables, less the head, that every member starts from.
      earlier: the ensemble that takes the place of pre-training.
      fingerprint: hashes of the data, and of whatever else the config does not spell out.
    """

    config: Config
    data: splits.Splits
    classifier: Classifier
    pretrained: Variables | None
    earlier: StoredModel | None
    fingerprint: dict[str, str]

    @property
    def independent(self) -> bool:
        """Whether each member began with weights of its own, as agreement's estimates assume."""
        if self.earlier is not None:
            return self.earlier.reference["independent"]
        return start_independently(self.config)


def load_dataset(config: Config, progress: Progress) -> Dataset:
    if not config.data.source:
        raise InputError("there is no data: set --config.data.source to a name, folder or file")
    return sources.load(config.data, progress, rgb=bool(config.model.init))


def prepare(config: Config, dataset: Dataset, module: nn.Module | None = None) -> Inputs:
    """Divides the data and builds the network: the user's `module`, or the config's."""
    data = splits.divide(dataset, config.data, seed=config.seed, needs_unlabeled=config.runs_agls)
    if config.is_study and data.test is None:
        raise InputError(f"task={config.task} needs a test set: raise data.test_fraction")
    fingerprint = splits.fingerprint(data)
    pretrained = earlier = None
    if module is None:
        networks.check_image_size(config.model.name, *data.train.shape[:2])
    else:
        _check_module(module, config)
    architecture = _architecture(config, data, config.model.name if module is None else OWN_MODULE)
    classifier = Classifier(architecture, _lowering(config), module)
    if config.agls.start_from:
        earlier = model_files.load(Path(config.agls.start_from).expanduser())
        _check_earlier(earlier, classifier, config)
        scaling: dict[str, Any] = {k: getattr(earlier.architecture, k) for k in ("mean", "std")}
        classifier = Classifier(
            dataclasses.replace(architecture, **scaling), classifier.lowering, module
        )
        fingerprint["agls.start_from"] = _digest(*jax.tree.leaves(earlier.variables))
    elif config.model.init:
        pretrained = pretrained_weights.load(config.model.init, config.model.name)
        fingerprint["model.init"] = _digest(*jax.tree.leaves(pretrained))
    if module is not None:
        fingerprint["module"] = _digest(f"{_describe(module)}{classifier.shapes()}".encode())
    fingerprint["class names"] = _digest(repr(data.class_names).encode())
    return Inputs(config, data, classifier, pretrained, earlier, fingerprint)


def _architecture(config: Config, data: splits.Splits, name: str) -> Architecture:
    imagenet = (pretrained_weights.MEAN, pretrained_weights.STD)
    mean, std = imagenet if config.model.init else splits.channel_statistics(data.train)
    return Architecture(
        name=name,
        class_names=data.class_names,
        image_shape=data.train.shape,
        resize=config.data.resize,
        mean=tuple(map(float, mean)),
        std=tuple(map(float, std)),
        dtype=config.train.dtype,
        dropout=config.model.dropout,
    )


def _lowering(config: Config) -> str:
    chosen = config.model.lowering
    if chosen and chosen not in networks.LOWERINGS:
        hint = suggest(chosen, networks.LOWERINGS)
        raise InputError(f"model.lowering cannot be '{chosen}': {hint}")
    return chosen or networks.default_lowering(jax.default_backend(), config.train.dtype)


def _check_module(module: Any, config: Config) -> None:
    if not isinstance(module, nn.Module):
        raise InputError(
            f"the module must be an instance of flax.linen.Module, not {type(module).__name__}. "
            "For an NNX module, pass flax.nnx.bridge.to_linen(ItsClass, *its_arguments)"
        )
    methods = config.study.methods if config.task == "refinement" else (config.train.method,)
    if "confidnet" in methods:
        raise InputError("confidnet reads a built-in network's features: choose another method")
    if config.model.init:
        raise InputError("model.init holds weights for a built-in network: leave it empty")


def _describe(module: nn.Module) -> str:
    """The module's class and attributes, less the addresses that differ between processes."""
    names = (field.name for field in dataclasses.fields(module))
    attributes = {name: getattr(module, name) for name in names if name not in ("parent", "name")}
    return re.sub(r" at 0x[0-9a-f]+", "", f"{type(module).__name__}{attributes}")


def _check_earlier(earlier: StoredModel, classifier: Classifier, config: Config) -> None:
    def traits(architecture: Architecture, members: int, shapes: Any) -> dict[str, Any]:
        return {
            "network": architecture.name,
            "classes": architecture.class_names,
            "image shape": architecture.image_shape,
            "ensemble.size": members,
            "parameters": _digest(repr(shapes).encode()),
        }

    stack = earlier.variables
    old = traits(earlier.architecture, count_members(stack), member_shapes(stack))
    new = traits(classifier.architecture, config.ensemble.size, classifier.shapes())
    if name := next((name for name in old if old[name] != new[name]), None):
        raise InputError(
            f"the ensemble in {config.agls.start_from} does not fit this run. {name}: "
            f"{old[name]} there, {new[name]} here"
        )


def _digest(*buffers: Any) -> str:
    digest = hashlib.sha256()
    for buffer in buffers:
        digest.update(np.asarray(buffer).tobytes())
    return digest.hexdigest()[:16]
