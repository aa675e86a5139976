"""The returned model on disk: all that prediction needs, and nothing of training."""

import contextlib
import dataclasses
import io
from pathlib import Path

import numpy as np
from flax import serialization

from agls_jax.errors import Damaged
from agls_jax.files import checksums
from agls_jax.files.records import from_plain, read_versioned
from agls_jax.files.writing import atomic, write_json
from agls_jax.networks.architecture import Architecture
from agls_jax.networks.network import Variables
from agls_jax.runs.folder import MODEL_FILES, REBUILD, RunFolder
from agls_jax.runs.migrations import upgrade_model

FORMAT_VERSION = 2
_WEIGHTS, _PROGRAM = "weights.msgpack", "program.bin"
_ARRAYS = ("train_digests", "known_features")  # Each is an .npy of that name.
_OWN_FILES = ("variables", "program", *_ARRAYS)


@dataclasses.dataclass(frozen=True)
class Reference:
    """The run's accuracy and agreement on held-out data, against which new inputs are judged.

    Attributes:
      independent: whether each member began with weights of its own.
      risk: the error rate that the threshold allows.
      data: the name of the split that was measured. A figure that it cannot give is None.
      squared_gap: the mean over its examples of (whether correct - hard agreement) squared.
      digests_complete: whether the model's `train_digests` are all that it learnt from.
      agreement_flaw: as a clause, why the members' agreement says nothing of their accuracy.
      chosen: whether the figures are of examples that `agls suggest` picked.
      shared_examples: how many train examples the members have in common, if that is known.
    """

    independent: bool
    risk: float
    train_fingerprint: str
    data: str | None = None
    examples: int = 0
    hard_agreement: float | None = None
    member_accuracy: float | None = None
    accuracy: float | None = None
    squared_gap: float | None = None
    digests_complete: bool = True
    agreement_flaw: str | None = None
    chosen: bool = False
    shared_examples: int | None = None


@dataclasses.dataclass(frozen=True)
class ForeignRule:
    """When an input is foreign.

    Attributes:
      means, deviations: of each signal of familiarity, over the held-out `examples`.
      threshold: the least familiarity that is not foreign.
      rate: the share of inputs like the held-out ones that it marks.
      set_aside: how many of the model's known features, the last, are of examples of no class.
    """

    means: tuple[float, ...]
    deviations: tuple[float, ...]
    threshold: float
    rate: float
    examples: int
    set_aside: int = 0


@dataclasses.dataclass(frozen=True)
class StoredModel:
    """An ensemble, with what is known about how far to trust it.

    Attributes:
      variables: Flax collections, with the member axis first.
      temperature: divides the log of the members' mean probabilities.
      threshold: the least confidence that is not an abstention, if one could be fitted.
      program: the user's own module, serialised by `jax.export`.
      cutoff: stands in for a threshold, and guarantees nothing. Older models have none, and
        abstain where their members disagree.
      train_digests: the `Split.digests` of the images that it learnt from, if they were kept.
      foreign: if it could be fitted, the rule for foreign inputs. That compares them with the
        `known_features` of some labelled examples, `[members, examples, features]`.
    """

    architecture: Architecture
    variables: Variables
    temperature: float
    threshold: float | None
    reference: Reference
    program: bytes | None = None
    cutoff: float | None = None
    train_digests: np.ndarray | None = None
    foreign: ForeignRule | None = None
    known_features: np.ndarray | None = None

    @property
    def least_confidence(self) -> float | None:
        return self.cutoff if self.threshold is None else self.threshold


def save(folder: Path, model: StoredModel) -> None:
    """Writes every file before it replaces one, so that a full disk leaves the old model whole."""
    contents = {_WEIGHTS: serialization.msgpack_serialize(model.variables), _PROGRAM: model.program}
    for name in _ARRAYS:
        if (array := getattr(model, name)) is not None:
            np.save(stream := io.BytesIO(), array)
            contents[f"{name}.npy"] = stream.getvalue()
    files = {name: content for name, content in contents.items() if content is not None}
    description = {key: value for key, value in vars(model).items() if key not in _OWN_FILES}
    description["checksums"] = {name: checksums.of_bytes(each) for name, each in files.items()}
    description = checksums.sealed({"format_version": FORMAT_VERSION} | description)
    with contextlib.ExitStack() as pending:
        for name, content in files.items():
            pending.enter_context(atomic(folder / name)).write_bytes(content)
        write_json(folder / "model.json", description)  # First, so that any old file now fails it.
    for name in MODEL_FILES - files.keys():
        (folder / name).unlink(missing_ok=True)


def locate(path: Path) -> Path:
    """The model's folder. `path` is a run folder, or its `model` folder copied on its own."""
    return path if (path / "model.json").exists() else path / "model"


def load(path: Path) -> StoredModel:
    """Reads the model that `locate` finds, and checks its files against their checksums."""
    folder = locate(path)
    if not (folder / "model.json").exists():
        raise Damaged(
            f"there is no model in {path}, for lack of {folder / 'model.json'}: it takes a "
            "finished run of a task that is no study. To finish a stopped run, or to rebuild a "
            "finished one's model, give its command again"
        )
    stored = read_versioned(folder / "model.json", FORMAT_VERSION, REBUILD)
    if folder != path:  # It must be this run's.
        RunFolder(path).verify(folder / "model.json")
    files = _read_files(folder, stored.get("checksums"))
    try:
        stored["variables"] = serialization.msgpack_restore(files[_WEIGHTS])
        stored["program"] = files.get(_PROGRAM)
        for name in _ARRAYS:
            content = files.get(f"{name}.npy")
            stored[name] = None if content is None else np.load(io.BytesIO(content))
        if stored["known_features"] is None:
            stored["foreign"] = None
        return from_plain(StoredModel, upgrade_model(stored))
    except (AttributeError, EOFError, KeyError, TypeError, ValueError) as error:
        raise Damaged(f"the model in {folder} is damaged ({error!r}): {REBUILD}") from error


def load_weights(folder: Path) -> Variables | None:
    """The weights in a `model` folder, without checking them; None if they do not open."""
    with contextlib.suppress(FileNotFoundError, TypeError, ValueError):
        return serialization.msgpack_restore((folder / _WEIGHTS).read_bytes())
    return None


def _read_files(folder: Path, expected: dict[str, str] | None) -> dict[str, bytes]:
    """Reads the files that have `expected` checksums. A model with none needs only its weights."""
    there = [name for name in MODEL_FILES if name == _WEIGHTS or (folder / name).exists()]
    files = {}
    for name in there if expected is None else filter(expected.__contains__, MODEL_FILES):
        if not (path := folder / name).exists():
            raise Damaged(f"{path} is missing: {REBUILD}")
        files[name] = path.read_bytes()
        if expected and checksums.of_bytes(files[name]) != expected[name]:
            raise Damaged(f"{path} is damaged (it does not match its checksum): {REBUILD}")
    return files
