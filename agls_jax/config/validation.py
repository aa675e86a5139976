"""Turns a preset and its overrides into a `Config`, refusing what is misspelt or out of range."""

import ast
import dataclasses
import numbers
import os
import types
import typing
from collections.abc import Mapping
from typing import Any

import ml_collections

from agls_jax.config import user_code
from agls_jax.config.keys import Config, StudyConfig
from agls_jax.config.presets import load_preset
from agls_jax.errors import InputError, choose, suggest
from agls_jax.files import locations

ConfigLike: typing.TypeAlias = (
    Config | ml_collections.ConfigDict | Mapping[str, Any] | str | os.PathLike[str]
)

_KINDS = (Config, ml_collections.ConfigDict, Mapping, str, os.PathLike)
_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_UNSET = ("none", "")


def resolve(config: ConfigLike | None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Validates a config, once.

    Args:
      config: a preset's name or path, or the keys that differ from the defaults.
      overrides: values by dotted key. Text is parsed as the key's type.
    """
    if config is not None and not isinstance(config, _KINDS):
        raise InputError(
            "config must be a preset's name or path, a ConfigDict or a dict, not "
            f"{type(config).__name__}"
        )
    # A run's record is a dict, and may hold a URL that version 0.1.0 took for a folder.
    may_be_stored = isinstance(config, dict)
    if isinstance(config, str | os.PathLike):
        config = load_preset(os.fspath(config))
    values = flatten({} if config is None else config) | dict(overrides or {})
    known = flatten(Config())
    for key in values:
        if key not in known:
            raise InputError(f"there is no config key '{key}': {_nearest_key(key, list(known))}")
    resolved = _build(Config, values, prefix="")
    _check_study(resolved.study)
    if not may_be_stored:
        require_local(resolved)
    return resolved


def require_local(config: Config) -> None:
    """Refuses a URL in any key that may hold a path."""
    for key, value in flatten(config).items():
        if key != "data.label_column":
            locations.require_local(key, value)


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


def _nearest_key(key: str, known: list[str]) -> str:
    if f"{key}s" in known:
        return f"did you mean '{key}s'?"
    same_name = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
    return f"did you mean '{same_name[0]}'?" if same_name else suggest(key, known)


def _build(section: Any, values: Mapping[str, Any], prefix: str) -> Any:
    arguments = {}
    for field in dataclasses.fields(section):
        key = prefix + field.name
        if dataclasses.is_dataclass(field.type):
            arguments[field.name] = _build(field.type, values, f"{key}.")
        elif key in values:
            kind = int | None if "sized" in field.metadata else field.type
            given = _paths(values[key]) if "paths" in field.metadata else values[key]
            value = arguments[field.name] = _convert(given, kind, key)
            items = value if isinstance(value, tuple) else [value]
            accepts = field.metadata.get("accepts")
            if accepts and value is not None and not all(map(accepts, items)):
                raise InputError(f"{key} must be {field.metadata['demand']}, not {value}")
    return section(**arguments)


def _convert(value: Any, kind: Any, key: str) -> Any:
    """Returns `value`, which may be text from the command line, as the annotated type `kind`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind == str | float:
        return _convert(value, str if _number(value) is None else float, key)
    if kind == str | int:
        return _convert(str(value) if isinstance(value, numbers.Integral) else value, str, key)
    if origin is types.UnionType:
        unset = value is None or (isinstance(value, str) and value.lower() in _UNSET)
        return None if unset else _convert(value, arguments[0], key)
    if origin is tuple:
        return tuple(_convert(item, arguments[0], key) for item in _items(value))
    if origin is typing.Literal:
        return choose(key, str(value), {each: each for each in arguments})
    if isinstance(value, user_code.UserCode):
        return value
    if kind is str and isinstance(value, str | os.PathLike | None):
        return "" if value is None else str(os.fspath(value))
    if key in user_code.KEYS and kind is str:
        if callable(value):
            return user_code.from_object(key, value)
        raise InputError(
            f"{key} must be a name, FILE.py:NAME or a callable, not a {type(value).__name__}"
        )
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
            return list(filter(None, map(str.strip, value.strip("()[] ").split(","))))
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _paths(value: Any) -> Any:
    """Reads `a.csv,b.csv` as two paths, unless a file has that very name."""
    if isinstance(value, str) and not os.path.exists(os.path.expanduser(value)):
        if value[:1] + value[-1:] in ("()", "[]"):
            return _items(value)
        return [path for path in map(str.strip, value.split(",")) if path.lower() not in _UNSET]
    return [value] if isinstance(value, str) else () if value is None else value


def _check_study(study: StudyConfig) -> None:
    if study.shard >= study.num_shards:
        raise InputError(
            f"study.shard={study.shard} must be below study.num_shards={study.num_shards}"
        )
    for name, grid in vars(study).items():
        automatic = name == "train_sizes" and not grid
        if isinstance(grid, tuple) and not automatic and not 0 < len(grid) == len(set(grid)):
            raise InputError(f"study.{name} needs one or more values, none repeated")
