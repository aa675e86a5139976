"""The returned model on disk: all that prediction needs, and nothing of training."""

import dataclasses
from pathlib import Path
from typing import Any

from flax import serialization

from agls_jax.errors import InputError
from agls_jax.files.versioned import read_versioned
from agls_jax.files.writing import atomic, write_json

FORMAT_VERSION = 1
OWN_MODULE = "own"


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A network, and how images are prepared for it. `mean` and `std` are on the 0..1 scale."""

    name: str
    class_names: tuple[str, ...]
    image_shape: tuple[int, ...]
    resize: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    dtype: str
    dropout: float


@dataclasses.dataclass(frozen=True)
class StoredModel:
    """An ensemble, with what is known about how far to trust it.

    Attributes:
      variables: Flax collections, with the member axis first.
      temperature: divides the log of the members' mean probabilities.
      threshold: the least confidence that is not an abstention, if one could be fitted.
      reference: figures measured in the run, against which new images are judged.
      program: the user's own module, serialised by `jax.export`.
    """

    architecture: Architecture
    variables: dict[str, Any]
    temperature: float
    threshold: float | None
    reference: dict[str, Any]
    program: bytes | None = None


def save(folder: Path, model: StoredModel) -> None:
    weights = serialization.msgpack_serialize(model.variables)
    for name, content in (("weights.msgpack", weights), ("program.bin", model.program)):
        if content is not None:
            with atomic(folder / name) as temporary:
                temporary.write_bytes(content)
    description = {
        "format_version": FORMAT_VERSION,
        "architecture": dataclasses.asdict(model.architecture),
        "temperature": model.temperature,
        "threshold": model.threshold,
        "reference": model.reference,
    }
    write_json(folder / "model.json", description)


def load(path: Path) -> StoredModel:
    """Reads the model of the run folder `path`, or its `model` folder copied on its own."""
    folder = path if (path / "model.json").exists() else path / "model"
    if not (folder / "model.json").exists():
        raise InputError(
            f"there is no model in {path}: it takes a finished run of task agls or train"
        )
    stored = read_versioned(folder / "model.json", FORMAT_VERSION)
    program = folder / "program.bin"
    try:
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in stored["architecture"].items()
        }
        return StoredModel(
            Architecture(**fields),
            serialization.msgpack_restore((folder / "weights.msgpack").read_bytes()),
            stored["temperature"],
            stored["threshold"],
            stored["reference"],
            program.read_bytes() if program.exists() else None,
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the model in {folder} is damaged ({error!r}): copy it again") from error
