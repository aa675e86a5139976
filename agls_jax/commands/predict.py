"""Labels new images or vectors with a finished run, says which to check, and estimates accuracy."""

import argparse
from pathlib import Path

import numpy as np

from agls_jax.commands import predict_summary
from agls_jax.commands.display import Display
from agls_jax.config import DataConfig, user_code
from agls_jax.datasets.reading import Reading
from agls_jax.datasets.unlabeled_images import UnlabeledImages, read_images
from agls_jax.errors import InputError
from agls_jax.files.writing import write_csv, write_npz
from agls_jax.inference import extractors
from agls_jax.inference.model import Model, scale_for
from agls_jax.inference.prediction import Prediction
from agls_jax.networks.network import count_members
from agls_jax.progress import Advance, Message
from agls_jax.runs import model_files
from agls_jax.runs.folder import RunFolder
from agls_jax.runtime import devices
from agls_jax.wording import count

_COLUMNS = ("path", "class", "confidence", "agreement", "abstain")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a finished run's folder")
    parser.add_argument(
        "input",
        metavar="INPUT",
        type=Path,
        help="a folder or zip of images, one image, a list of paths, or an .npy or .npz of images "
        "or feature vectors",
    )
    parser.add_argument(
        "--out",
        metavar="FILE",
        type=Path,
        required=True,
        help="a .csv with a row an example, or an .npz that 'agls audit' reads",
    )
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


def run(args: argparse.Namespace) -> int:
    source, out = args.input.expanduser(), args.out.expanduser()
    if out.suffix.lower() not in (".csv", ".npz"):
        raise InputError(f"--out must end in .csv or .npz, not {out.name}")
    if out.exists() and source.exists() and out.samefile(source):
        raise InputError(f"--out would overwrite the input {source}: choose another file")
    workdir = args.run.expanduser()
    stored = model_files.load(workdir)
    architecture = stored.architecture
    scale = scale_for(architecture.inputs, args.pixel_scale, "--pixel-scale")
    with Display() as display:
        devices.start(count_members(stored.variables), display)
        module = user_code.load("--module", args.module) if args.module else None
        model = Model(stored, module, lambda share: display(Advance("predicting", share, 1)))
        embedder = extractors.embedder_of(stored, workdir, _setting(workdir, "dir"), display)
        inputs = read_images(
            source,
            shape=architecture.inputs.shape,
            resize=architecture.inputs.resize,
            class_names=architecture.class_names,
            reading=Reading(scale, _setting(workdir, "label_column")),
            progress=display,
            embedder=embedder,
        )
        for note in inputs.notes:
            display(Message(note))
        for warning in inputs.warnings:
            display(Message(warning, "warning"))
        if embedder:
            inputs = inputs.embedded(embedder, source)
        for each in inputs.unreadable:
            display(Message(f"{each.path} has no prediction: {each.reason}", "warning"))
        answers = model.predict(inputs.split)
    write = _write_table if out.suffix.lower() == ".csv" else _write_arrays
    write(out, answers, inputs, architecture.class_names)
    print(f"Wrote predictions for {count(len(inputs.split), inputs.split.noun)} to {out}.")
    print(*predict_summary.describe(stored, answers, inputs.split), sep="\n")
    return 0


def _setting(workdir: Path, key: str) -> str:
    """The run's `data.KEY`, or the default: a model predicts without its run's record too."""
    default: str = getattr(DataConfig, key)
    try:
        return str(RunFolder(workdir).read_record().config["data"].get(key, default))
    except InputError:
        return default


def _write_table(
    out: Path, answers: Prediction, inputs: UnlabeledImages, names: tuple[str, ...]
) -> None:
    """An unreadable file has a row too, with no class, marked to be checked."""
    assert inputs.split.paths is not None
    rows = zip(
        inputs.split.paths,
        (names[label] for label in answers.labels),
        answers.confidence.round(6),
        (None if np.isnan(share) else share for share in answers.agreement.round(6)),
        answers.abstain,
        strict=True,
    )
    unreadable = [(each.path, None, None, None, True) for each in inputs.unreadable]
    write_csv(out, _COLUMNS, [*rows, *unreadable])


def _write_arrays(
    out: Path, answers: Prediction, inputs: UnlabeledImages, names: tuple[str, ...]
) -> None:
    """Here `labels` means the true ones, as it does to an audit."""
    assert inputs.split.paths is not None
    arrays = dict(vars(answers))
    if not answers.agreement_flaw:
        del arrays["agreement_flaw"]
    arrays["predicted"] = arrays.pop("labels")
    if inputs.split.labels is not None:
        arrays["labels"] = inputs.split.labels
    write_npz(out, **arrays, paths=inputs.split.paths.astype(str), class_names=np.array(names))
