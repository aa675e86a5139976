"""Turns a preset and its overrides into a `Config`, refusing what is misspelt or contradictory."""

import ast
import dataclasses
import numbers
import os
import runpy
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_collections

from agls_jax.config import Config
from agls_jax.errors import InputError, suggest

ConfigLike: typing.TypeAlias = (
    Config | ml_collections.ConfigDict | Mapping[str, Any] | str | os.PathLike[str]
)

_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def resolve(config: ConfigLike | None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Validates a config, once.

    Args:
      config: a preset's name or path, or the keys that differ from the defaults.
      overrides: values by dotted key. Text is parsed as the key's type.
    """
    if isinstance(config, str | os.PathLike):
        config = load_preset(os.fspath(config))
    values = flatten({} if config is None else config) | dict(overrides or {})
    known = flatten(Config())
    for key in values:
        if key not in known:
            raise InputError(f"there is no config key '{key}': {_nearest_key(key, list(known))}")
    resolved = _build(Config, values, prefix="")
    _check_together(resolved)
    return resolved


def flatten(config: Any, prefix: str = "") -> dict[str, Any]:
    """Returns a nested config's values by dotted key."""
    if isinstance(config, Config):
        config = dataclasses.asdict(config)
    values = {}
    for name, value in config.items():
        if isinstance(value, Mapping | ml_collections.ConfigDict):
            values.update(flatten(value, f"{prefix}{name}."))
        else:
            values[f"{prefix}{name}"] = value
    return values


def presets() -> dict[str, Path]:
    """Returns the presets' files by name, whether installed or in a checkout."""
    package = Path(__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def load_preset(spec: str) -> Any:
    """Calls `get_config` of the preset or file `spec`; `NAME:ARGUMENT` passes it an argument."""
    name, _, argument = (spec, "", "") if os.path.isfile(spec) else spec.partition(":")
    path = Path(name) if os.path.isfile(name) else presets().get(name)
    if path is None:
        hint = suggest(Path(name).stem, presets())
        raise InputError(f"'{name}' is neither a preset nor a file: {hint}")
    try:
        get_config = runpy.run_path(str(path))["get_config"]
        return get_config(argument) if argument else get_config()
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"get_config() of the Python file {path} gave {cause}") from error


def _nearest_key(key: str, known: list[str]) -> str:
    same_name = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
    return f"did you mean '{same_name[0]}'?" if same_name else suggest(key, known)


def _build(section: Any, values: Mapping[str, Any], prefix: str) -> Any:
    arguments = {}
    for field in dataclasses.fields(section):
        key = prefix + field.name
        if dataclasses.is_dataclass(field.type):
            arguments[field.name] = _build(field.type, values, f"{key}.")
        elif key in values:
            value = arguments[field.name] = _convert(values[key], field.type, key)
            items = value if isinstance(value, tuple) else [value]
            accepts = field.metadata.get("accepts")
            if accepts and value is not None and not all(map(accepts, items)):
                raise InputError(f"{key} must be {field.metadata['demand']}, not {value}")
    return section(**arguments)


def _convert(value: Any, kind: Any, key: str) -> Any:
    """Returns `value`, which may be text from the command line, as the annotated type `kind`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        unset = value is None or (isinstance(value, str) and value.lower() in ("none", ""))
        return None if unset else _convert(value, arguments[0], key)
    if origin is tuple:
        return tuple(_convert(item, arguments[0], key) for item in _items(value))
    if origin is typing.Literal:
        if value not in arguments:
            raise InputError(f"{key} cannot be '{value}': {suggest(str(value), arguments)}")
        return arguments[arguments.index(value)]
    if kind is str and isinstance(value, str | os.PathLike | None):
        return "" if value is None else os.fspath(value)
    if kind is bool and str(value).lower() in _BOOLEANS:
        return _BOOLEANS[str(value).lower()]
    number = _number(value)
    if number is not None and (kind is float or (kind is int and number.is_integer())):
        return kind(number)
    wanted = {str: "text", bool: "True or False", int: "a whole number", float: "a number"}[kind]
    raise InputError(f"{key} must be {wanted}, not {value!r}")


def _number(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        return None
    try:
        return float(value)
    except ValueError:
        return None


def _items(value: Any) -> list[Any]:
    """Reads `(1, 2)`, `[1, 2]`, `1,2`, `a,b` and a lone value alike."""
    if isinstance(value, str):
        try:
            value = ast.literal_eval(value)
        except (ValueError, SyntaxError):
            return [item.strip() for item in value.strip("()[] ").split(",") if item.strip()]
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _check_together(config: Config) -> None:
    """Refuses keys that are each valid but contradict one another."""
    agls, study = config.agls, config.study
    grids = ("epsilons", "learning_rates", "weight_decays", "batch_sizes", "methods")
    faults = {
        "AGLS measures the agreement between members: set ensemble.size to 2 or more, "
        "or use task=train": config.runs_agls and config.ensemble.size < 2,
        f"task={config.task} does not use train.method={config.train.method}: "
        "use task=train, or train.method=cross_entropy": (
            config.task != "train" and config.train.method != "cross_entropy"
        ),
        "agls.rounds=0 leaves no ensemble to return unless agls.keep_baseline=True": (
            config.runs_agls and agls.rounds == 0 and not agls.keep_baseline
        ),
        f"agls.start_from is for task=agls, not task={config.task}": (
            bool(agls.start_from) and config.task != "agls"
        ),
        f"study.shard={study.shard} must be below study.num_shards={study.num_shards}": (
            study.shard >= study.num_shards
        ),
        f"only a study can be divided by study.num_shards, and task={config.task} is not one": (
            study.num_shards > 1 and not config.is_study
        ),
    }
    for name in grids:
        grid = getattr(study, name)
        faults[f"study.{name} needs one or more values, none repeated"] = not grid or len(
            set(grid)
        ) < len(grid)
    for message, found in faults.items():
        if found:
            raise InputError(message)
