"""From a config to what a run starts with: its data, its network, and any weights to start from."""

import dataclasses
import hashlib
import math
from pathlib import Path
from typing import Any

import jax
import numpy as np

from agls_jax import networks
from agls_jax.config import Config, ModelConfig, sizing, user_code
from agls_jax.datasets import splits
from agls_jax.datasets.dataset import Dataset, Split
from agls_jax.errors import InputError, choose
from agls_jax.networks import fast, lowerings, user_module
from agls_jax.networks import pretrained as pretrained_weights
from agls_jax.networks.architecture import USER_MODULE, Architecture, InputSpec
from agls_jax.networks.classifier import Classifier
from agls_jax.networks.network import Variables, count_members, member_shapes
from agls_jax.runs import model_files
from agls_jax.runs.model_files import StoredModel
from agls_jax.runs.record import RunRecord
from agls_jax.runtime.placement import Placement
from agls_jax.tasks import advice, loading, overlap
from agls_jax.tasks.base import Task
from agls_jax.tasks.overlap import Overlap
from agls_jax.training import epsilon_rules
from agls_jax.training.augmentation import Augmentation
from agls_jax.training.members import start_independently
from agls_jax.training.step import Recipe
from agls_jax.training.train_set import TrainSet

_LEFT_OUT = "images left out"
_WHITENING_VALUES = 2**21
_HEADS_PER_CPU_DEVICE = 5


@dataclasses.dataclass(frozen=True)
class Setup:
    """All that a task starts with, checked against one another. Nothing is written yet.

    Attributes:
      pretrained: those of one member's variables that every member starts from.
      earlier: the ensemble that takes the place of pre-training.
      independent: whether each member began with weights of its own, as agreement assumes.
      fingerprint: hashes of the data, and of whatever else the config does not spell out.
      warnings: what the user should hear before anything trains.
    """

    task: Task
    data: splits.Splits
    train_set: TrainSet
    classifier: Classifier
    recipe: Recipe
    placement: Placement
    pretrained: Variables | None
    earlier: StoredModel | None
    independent: bool
    agreement_flaw: str | None
    fingerprint: dict[str, str]
    overlap: Overlap
    warnings: tuple[str, ...]

    @property
    def shared_examples(self) -> int | None:
        """How many train examples the members have in common, if that is known."""
        if self.task.shares_no_examples:
            return 0
        return len(self.overlap.learnt) if self.overlap.complete else None


def prepare(
    task: Task, dataset: Dataset, module: Any = None, begun: RunRecord | None = None
) -> Setup:
    """Divides the data and builds the network: the user's `module`, or the config's.

    A run that has `begun` with all its held-out images keeps them.
    """
    config = task.config
    warnings: list[str] = []
    data = splits.divide(
        dataset,
        config.data,
        seed=config.seed,
        needs_unlabeled=task.needs_unlabeled,
        folds=task.folds,
    )
    if task.is_study and data.test is None:
        raise InputError(f"task={config.task} needs a test set: raise data.test_fraction")
    task = task.sized_for(data)
    config = task.config
    fingerprint = {"class names": _digest(repr(data.class_names).encode())}
    classifier = _classifier(config, data, loading.describe(config, dataset, data), module)
    if classifier.is_linear and config.model.name != ModelConfig.name:
        note = f"Feature vectors get a linear head, so model.name={config.model.name} is not used."
        data = dataclasses.replace(data, notes=(*data.notes, note))
    pretrained, earlier = None, None
    if config.agls.start_from:
        earlier = model_files.load(Path(config.agls.start_from).expanduser())
        _check_earlier(earlier, classifier, config)
        learnt = earlier.architecture.inputs
        inputs = dataclasses.replace(
            classifier.architecture.inputs, mean=learnt.mean, std=learnt.std
        )
        architecture = dataclasses.replace(classifier.architecture, inputs=inputs)
        classifier = dataclasses.replace(classifier, architecture=architecture)
        fingerprint["agls.start_from"] = _digest(*jax.tree.leaves(earlier.variables))
        if begun is None or _LEFT_OUT in begun.fingerprint:
            data, warnings = overlap.without_learnt(data, earlier)
        if warnings:
            fingerprint[_LEFT_OUT] = "those that agls.start_from learnt from"
    elif config.model.init:
        pretrained = pretrained_weights.load(config.model.init, config.model.name)
        fingerprint["model.init"] = _digest(*jax.tree.leaves(pretrained))
        warnings += advice.fine_tuning(config, data.train.shape)
    elif classifier.architecture.widths:
        pretrained = fast.whitening(_sample(data.train, classifier.architecture.inputs))
    if module is not None and classifier.user_module is not None:
        description = f"{user_module.describe(classifier.user_module)}{classifier.shapes()}"
        fingerprint["module"] = _digest(description.encode())
    _check_parts(task, classifier, data)
    if backbone := classifier.architecture.inputs.backbone:
        fingerprint["model.backbone"] = backbone.checksum
    fingerprint = splits.fingerprint(data) | fingerprint
    copies = overlap.find(data, earlier, fingerprint["train"], classifier.architecture.inputs)
    data, left_out = overlap.shifted_without_learnt(data, copies.learnt)
    warnings += [*copies.warnings, *left_out, *advice.fixed_smoothing(task.methods())]
    return Setup(
        task=task,
        data=data,
        train_set=TrainSet(
            data.train, data.train.labels, stream=config.data.stream, folds=data.folds
        ),
        classifier=classifier,
        recipe=Recipe(
            classifier, task.optimizer, config.train.batch_size, Augmentation.of(config.data)
        ),
        placement=_placement(config, classifier),
        pretrained=pretrained,
        earlier=earlier,
        independent=earlier.reference.independent if earlier else start_independently(config),
        agreement_flaw=_agreement_flaw(task, classifier, earlier),
        fingerprint=fingerprint | user_code.digests(config),
        overlap=copies,
        warnings=tuple(warnings),
    )


def _classifier(config: Config, data: splits.Splits, inputs: InputSpec, module: Any) -> Classifier:
    model = config.model
    if module is None and isinstance(model.name, user_code.UserCode):
        module = model.name
    if module is not None:
        name, module = USER_MODULE, user_module.build(module, len(data.class_names))
        if model.init:
            raise InputError("model.init holds weights for a built-in network: leave it empty")
    elif inputs.kind == "vectors":
        name = networks.LINEAR_HEAD
    else:
        name = model.name
        networks.check_image_size(name, *data.train.shape[:2])
    lowering = model.lowering or lowerings.default_lowering(jax.default_backend())
    choose("model.lowering", lowering, lowerings.LOWERINGS)
    architecture = Architecture(name, inputs, data.class_names, config.train.dtype, model.dropout)
    if name == sizing.FAST_NETWORK:
        mirror = config.data.augment and config.data.flip
        architecture = dataclasses.replace(architecture, widths=model.widths, mirror=mirror)
    return Classifier(architecture, lowering, module)


def _placement(config: Config, classifier: Classifier) -> Placement:
    """A head is too little work to share among devices, or to give a dispatch of its own."""
    per_device = config.ensemble.members_per_device
    if not classifier.is_linear:
        return Placement(classifier.splits_batch, per_device)
    on_cpu = jax.default_backend() == "cpu"
    return Placement(False, per_device or (_HEADS_PER_CPU_DEVICE if on_cpu else None))


def _agreement_flaw(task: Task, classifier: Classifier, earlier: StoredModel | None) -> str | None:
    if classifier.is_linear and not task.shares_no_examples:
        return "linear heads that share examples converge to one answer, right or wrong"
    return earlier.reference.agreement_flaw if earlier else None


def _sample(train: Split, inputs: InputSpec) -> np.ndarray:
    """Enough normalised images for their patches' moments, from all over the train set."""
    stride = math.ceil(len(train) * math.prod(train.shape) / _WHITENING_VALUES)
    scaled = train.inputs(np.arange(0, len(train), stride)) / inputs.scale
    return (scaled - inputs.mean) / inputs.std


def _check_parts(task: Task, classifier: Classifier, data: splits.Splits) -> None:
    """Refuses a network, optimiser, method or epsilon rule that does not fit the rest."""
    config = task.config
    if classifier.user_module is not None:
        classifier.shapes()  # Tracing it refuses logits of the wrong shape.
    task.optimizer.check(classifier)
    for method in task.methods():
        method.check(classifier, min(config.train.batch_size, len(data.train)))
    if task.needs_unlabeled:
        shape = (config.ensemble.size, len(data.parts()["unlabeled"]), len(data.class_names))
        epsilon_rules.check(config.agls, shape)


def _check_earlier(earlier: StoredModel, classifier: Classifier, config: Config) -> None:
    def traits(architecture: Architecture, members: int, shapes: Any) -> dict[str, Any]:
        spec = architecture.inputs.backbone
        return {
            "network": architecture.name,
            "model.backbone": spec and f"{spec.checksum[:12]} at {spec.side} ({spec.resize})",
            "classes": architecture.class_names,
            "image shape": architecture.inputs.shape,
            "model.widths": architecture.widths,
            "ensemble.size": members,
            "parameters": _digest(repr(shapes).encode()),
        }

    stack = earlier.variables
    old = traits(earlier.architecture, count_members(stack), member_shapes(stack))
    new = traits(classifier.architecture, config.ensemble.size, classifier.shapes())
    if old["network"] == USER_MODULE != new["network"]:
        raise InputError(
            f"the ensemble in {config.agls.start_from} is of your own network, whose code a run "
            "folder does not hold: name it too, as model.name=FILE.py:NAME"
        )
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
