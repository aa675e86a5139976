"""What `predict` and `suggest` share: their flags, and a run's answers for an input."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

from agls_jax.commands.display import Display
from agls_jax.config import DataConfig, user_code
from agls_jax.datasets.embedder import Embedder
from agls_jax.datasets.reading import Reading
from agls_jax.datasets.unlabeled_images import UnlabeledImages, read_images
from agls_jax.errors import InputError
from agls_jax.inference import extractors
from agls_jax.inference.model import Model, scale_for
from agls_jax.inference.prediction import Prediction
from agls_jax.networks.network import count_members
from agls_jax.progress import Advance, Message
from agls_jax.runs import model_files
from agls_jax.runs.folder import RunFolder
from agls_jax.runs.model_files import StoredModel
from agls_jax.runtime import devices

INPUTS = (
    "a folder or zip of images, one image, a list of paths, or an .npy or .npz of images or "
    "feature vectors"
)


class Answered(NamedTuple):
    stored: StoredModel
    model: Model
    inputs: UnlabeledImages
    answers: Prediction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--module",
        metavar="FILE.py:NAME",
        help="the run's own network, if this version of JAX cannot run the stored copy",
    )
    parser.add_argument(
        "--pixel-scale",
        metavar="WHITE",
        type=float,
        help="the value of white in an array, such as 1, 255 or 4095; by default that of the run's "
        "own arrays, or else a guess",
    )


def flags(args: argparse.Namespace) -> list[str]:
    """The flags of `add_arguments` that the user gave, to repeat in a suggested command."""
    given = {"module": args.module, "pixel-scale": args.pixel_scale}
    return [f"--{name}={value}" for name, value in given.items() if value]


def predict(workdir: Path, source: Path, args: argparse.Namespace, display: Display) -> Answered:
    stored = model_files.load(workdir)
    architecture = stored.architecture
    scale = scale_for(architecture.inputs, args.pixel_scale, "--pixel-scale")
    devices.start(count_members(stored.variables), display)
    module = user_code.load("--module", args.module) if args.module else None
    model = Model(stored, module, lambda share: display(Advance("predicting", share, 1)))
    embedder = extractors.embedder_of(stored, workdir, str(setting(workdir, "dir")), display)
    inputs = read_images(
        source,
        shape=architecture.inputs.shape,
        resize=architecture.inputs.resize,
        class_names=architecture.class_names,
        reading=Reading(scale, str(setting(workdir, "label_column"))),
        progress=display,
        embedder=embedder,
    )
    inputs = prepared(inputs, source, embedder, display)
    return Answered(stored, model, inputs, model.predict(inputs.split))


def prepared(
    inputs: UnlabeledImages, source: Path, embedder: Embedder | None, display: Display
) -> UnlabeledImages:
    """Says how the inputs were read, and takes them through any backbone."""
    for note in inputs.notes:
        display(Message(note))
    for warning in inputs.warnings:
        display(Message(warning, "warning"))
    if embedder:
        inputs = inputs.embedded(embedder, source)
    for each in inputs.unreadable:
        display(Message(f"{each.path} has no prediction: {each.reason}", "warning"))
    return inputs


def setting(workdir: Path, key: str) -> Any:
    """The run's `data.KEY`, or the default: a model predicts without its run's record too."""
    default = getattr(DataConfig, key)
    try:
        return RunFolder(workdir).read_record().config["data"].get(key, default)
    except InputError:
        return default
