"""Writes a finished run's model as one ONNX file, and checks it against 'agls predict'."""

import argparse
import contextlib
import importlib.util
from pathlib import Path

from agls_jax.auditing.verdict import threshold_text
from agls_jax.commands.display import Display
from agls_jax.config import user_code
from agls_jax.errors import InputError
from agls_jax.files.writing import atomic
from agls_jax.inference import extractors
from agls_jax.inference.model import Model
from agls_jax.networks.architecture import USER_MODULE, InputSpec
from agls_jax.networks.network import count_members
from agls_jax.runs import model_files, ownership
from agls_jax.runs.model_files import StoredModel
from agls_jax.runtime import devices
from agls_jax.wording import dimensions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a finished run's folder")
    parser.add_argument(
        "--out", metavar="FILE", type=Path, required=True, help="the .onnx to write"
    )
    parser.add_argument(
        "--module", metavar="FILE.py:NAME", help="the run's own network, if it trained one"
    )


def run(args: argparse.Namespace) -> int:
    workdir, out = args.run.expanduser(), args.out.expanduser()
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out must end in .onnx, not {out.name}")
    ownership.protect([out], [workdir])
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise InputError("exporting needs onnx and onnxruntime: pip install 'agls_jax[onnx]'")
    from agls_jax.exporting import ensemble, verification

    stored = model_files.load(workdir)
    if stored.architecture.name == USER_MODULE and not args.module:
        raise InputError(
            "this run trained a module of your own, and exporting needs its code: add "
            "--module=FILE.py:NAME"
        )
    with Display() as display, atomic(out) as temporary:
        devices.start(count_members(stored.variables), display)
        module = user_code.load("--module", args.module) if args.module else None
        embedder = extractors.embedder_of(stored, workdir)
        model = Model(ensemble.in_float32(stored), module, embedder=embedder)
        if module is not None:  # `predict` runs the stored program, if this JAX can.
            with contextlib.suppress(InputError):
                model = Model(stored, embedder=embedder)
        backbone = None if embedder is None else extractors.backbone_of(embedder)
        graph, ports = ensemble.build(stored, module, backbone)
        size = temporary.write_bytes(graph.SerializeToString())
        spec = ensemble.input_of(stored)
        batches = verification.samples(spec)
        outputs = verification.run(temporary, batches)
        expected = verification.predict(model, spec, batches)
        verification.require_match(outputs, expected)
    print(f"Wrote {out} ({size / 1e6:,.2f} MB).")
    print(f"Input: {ports[0]}.{_sizing(spec)}")
    print(*(f"Output: {port}." for port in ports[1:]), sep="\n")
    print(_abstention(stored, "confidence" if ports[2:] else "the largest probability"))
    if stored.foreign:
        print("It does not mark foreign inputs, on which 'agls predict' abstains too.")
    print(
        f"Under onnxruntime it is within {verification.difference(outputs, expected):.1e} of "
        f"'agls predict', on noise in batches of {', '.join(map(str, verification.BATCH_SIZES))}."
    )
    if module is None and (dtype := stored.architecture.dtype) != "float32":
        rounded = verification.predict(Model(stored, embedder=embedder), spec, batches)
        print(
            f"That is with both in float32. This run predicts in {dtype}, whose rounding makes the "
            f"difference {verification.difference(outputs, rounded):.1e}."
        )
    return 0


def _sizing(spec: InputSpec) -> str:
    if spec.kind != "images":
        return ""
    how = "cropped at the centre and resized" if spec.resize == "crop" else "stretched"
    how += f" to {dimensions(spec.shape[:2])}"
    text = f" Other images must be {how}, with Pillow's bicubic filter."
    if spec.backbone:
        text = f" They are {how}; to match 'agls predict' exactly, let Pillow reduce large ones."
    if spec.array_white != 255:
        text += f" Scale arrays like the run's from 0-{spec.array_white:g} to 0-255, and round."
    return text


def _abstention(stored: StoredModel, score: str) -> str:
    text = "Its metadata has the class names"
    if stored.least_confidence is None:
        return f"{text}. This model has no threshold."
    promise = "It is only a cutoff, and guarantees nothing about the rest."
    if stored.threshold is not None:
        risk = f"at most {100 * stored.reference.risk:g}% errors"
        promise = f"That leaves {risk} among the rest, on data like the run's."
    below = threshold_text(stored.least_confidence)
    return f"{text} and the threshold: abstain where {score} is below {below}. {promise}"
