"""The returned model on disk: all that prediction needs, and nothing of training."""

import dataclasses
from pathlib import Path

from flax import serialization

from agls_jax.errors import InputError
from agls_jax.files.records import from_plain, read_versioned
from agls_jax.files.writing import atomic, write_json
from agls_jax.networks.architecture import Architecture
from agls_jax.networks.network import Variables
from agls_jax.runs.migrations import upgrade_model

FORMAT_VERSION = 2


@dataclasses.dataclass(frozen=True)
class Reference:
    """What the run measured on data that it did not learn from, to judge new inputs against.

    Attributes:
      independent: whether each member began with weights of its own.
      risk: the error rate that the threshold allows.
      data: the split that the figures are of; they are None where it cannot give them.
    """

    independent: bool
    risk: float
    train_fingerprint: str
    data: str | None = None
    examples: int = 0
    hard_agreement: float | None = None
    member_accuracy: float | None = None
    accuracy: float | None = None


@dataclasses.dataclass(frozen=True)
class StoredModel:
    """An ensemble, with what is known about how far to trust it.

    Attributes:
      variables: Flax collections, with the member axis first.
      temperature: divides the log of the members' mean probabilities.
      threshold: the least confidence that is not an abstention, if one could be fitted.
      program: the user's own module, serialised by `jax.export`.
    """

    architecture: Architecture
    variables: Variables
    temperature: float
    threshold: float | None
    reference: Reference
    program: bytes | None = None


def save(folder: Path, model: StoredModel) -> None:
    weights = serialization.msgpack_serialize(model.variables)
    for name, content in (("weights.msgpack", weights), ("program.bin", model.program)):
        if content is not None:
            with atomic(folder / name) as temporary:
                temporary.write_bytes(content)
    description = {k: v for k, v in vars(model).items() if k not in ("variables", "program")}
    write_json(folder / "model.json", {"format_version": FORMAT_VERSION} | description)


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
        stored["variables"] = serialization.msgpack_restore(
            (folder / "weights.msgpack").read_bytes()
        )
        stored["program"] = program.read_bytes() if program.exists() else None
        return from_plain(StoredModel, upgrade_model(stored))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"the model in {folder} is damaged ({error!r}): copy it again") from error
