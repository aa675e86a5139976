"""Runs a written file under onnxruntime, and compares its outputs with `predict`'s."""

from pathlib import Path

import jax
import numpy as np
import onnxruntime

from agls_jax.datasets.dataset import Split
from agls_jax.errors import InputError
from agls_jax.inference.model import Model
from agls_jax.inference.prediction import Prediction
from agls_jax.networks.architecture import InputSpec

TOLERANCE = 1e-3
BATCH_SIZES = (1, 4, 11)

# Where a model is sure, all probabilities are near 0 or 1 whatever is wrong, but their logarithms
# still show it. Between two classes, a change in one of those moves a probability a quarter as far.
_LOG_TOLERANCE = 4 * TOLERANCE
_LEAST_PROBABILITY = 1e-12
_CONTRASTS = np.geomspace(1, 0.02, sum(BATCH_SIZES))
_PATCH_SIDES = (1, 3, 9, 27, 81)


def samples(spec: InputSpec) -> list[np.ndarray]:
    """Batches of noise about the train set's mean, from the train set's spread down to little.

    Models are seldom sure of the fainter ones. A backbone also gets images that need enlarging.
    """
    rng, batches, side = np.random.default_rng(0), [], spec.shape[0]
    shapes = [spec.shape] * len(BATCH_SIZES)
    if spec.backbone:
        shapes[1] = (side // 3 + 1, side // 3 + 2, 3)
    contrasts = np.split(_CONTRASTS, np.cumsum(BATCH_SIZES)[:-1])
    for shape, contrast in zip(shapes, contrasts, strict=True):
        noise = np.stack([each * _noise(rng, shape) for each in contrast])
        values = spec.scale * (noise * spec.std + spec.mean)
        batches.append(
            (values.clip(0, 255) if spec.kind == "images" else values).astype(spec.dtype)
        )
    return batches


def _noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Gaussian noise of deviation 1. For an image, it sums patches of several sizes."""
    if len(shape) == 1:
        return rng.normal(size=shape)
    rows, columns = np.indices(shape[:2])
    layers = [rng.normal(size=shape)[rows // side, columns // side] for side in _PATCH_SIDES]
    return np.sum(layers, axis=0) / len(layers) ** 0.5


def run(path: Path, batches: list[np.ndarray]) -> list[dict[str, np.ndarray]]:
    """The file's outputs for each batch, by name."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # It raises its errors too.
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        source, names = session.get_inputs()[0].name, [each.name for each in session.get_outputs()]
        return [dict(zip(names, session.run(names, {source: x}), strict=True)) for x in batches]
    except Exception as error:  # Its errors have no class in common.
        raise InputError(
            f"nothing was written, since onnxruntime cannot run this network: {error}"
        ) from error


def predict(model: Model, spec: InputSpec, batches: list[np.ndarray]) -> list[Prediction]:
    with jax.default_matmul_precision("highest"):  # By default, accelerators round to fewer bits.
        return [
            model.predict(batch if spec.backbone else Split.from_arrays(batch), pixel_scale=255)
            for batch in batches
        ]


def difference(outputs: list[dict[str, np.ndarray]], expected: list[Prediction]) -> float:
    """The largest absolute difference in any output."""
    gaps = [
        np.abs(values - getattr(answers, name)).max()
        for batch, answers in zip(outputs, expected, strict=True)
        for name, values in batch.items()
    ]
    return float(np.max(gaps))


def require_match(outputs: list[dict[str, np.ndarray]], expected: list[Prediction]) -> None:
    ours, theirs = (
        np.log(np.concatenate(batches).clip(_LEAST_PROBABILITY))
        for batches in (
            [each["probabilities"] for each in outputs],
            [each.probabilities for each in expected],
        )
    )
    gap, log_gap = difference(outputs, expected), np.abs(ours - theirs).max()
    if not (gap <= TOLERANCE and log_gap <= _LOG_TOLERANCE):
        raise InputError(
            f"nothing was written, since the ONNX model differs from 'agls predict' by {gap:.2g}, "
            f"and by {log_gap:.2g} in log probabilities; the limits are {TOLERANCE:g} and "
            f"{_LOG_TOLERANCE:g}. A module of your own must be the one that was trained, compute "
            "in float32, and treat each example on its own"
        )
