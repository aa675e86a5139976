"""The user's own code as a config value: `FILE.py:NAME`, `package.module:NAME`, or the object.

Only `bind` imports anything, and only a task calls it: reading a stored config never does.
"""

import dataclasses
import functools
import importlib.util
import inspect
import numbers
import operator
import os
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from agls_jax.config import code_digests
from agls_jax.config.keys import Config
from agls_jax.errors import InputError, suggest

KEYS = (
    "model.name",
    "train.method",
    "train.optimizer",
    "train.schedule",
    "agls.epsilon",
    "study.methods",
)

_user_files: set[str] = set()


class UserCode(str):
    """The text that a run folder records for the user's object, together with that object.

    Attributes:
      key: the config key or flag that it was given for.
      digest: changes when the code does.
    """

    key: str
    target: Any
    digest: str

    def __new__(cls, text: str, key: str, target: Any, digest: code_digests.Digest) -> Self:
        code = super().__new__(cls, text)
        code.key, code.target, code.digest = key, target, digest.value
        _user_files.update(digest.files)
        return code

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def error(self, fault: str) -> InputError:
        return InputError(f"{self.key}={self} {fault}")

    def check_call(self, form: str, /, *arguments: Any, **keywords: Any) -> None:
        """Refuses a target that these arguments do not fit. `form` shows how it is called."""
        try:
            inspect.signature(self.target).bind(*arguments, **keywords)
        except TypeError as error:
            cause = error if callable(self.target) else f"it is a {type(self.target).__name__}"
            raise self.error(f"cannot be called as {form}: {cause}") from None
        except ValueError:  # Compiled functions may have no signature to check.
            pass

    def scalar(self, argument: Any) -> float:
        """Calls the target, which must return one number."""
        result = self.target(argument)
        shape = getattr(result, "shape", () if isinstance(result, numbers.Real) else None)
        if shape != ():
            found = type(result).__name__ if shape is None else f"shape {list(shape)}"
            raise self.error(f"must return a scalar, not {found}")
        return float(result)


def from_object(key: str, target: Any) -> UserCode:
    """Wraps a function, class or module that was put into the config from Python."""
    return UserCode(f"<{_name(target)}>", key, target, code_digests.of_object(target))


def load(key: str, reference: str, run_file: Callable[[Path], Any] | None = None) -> UserCode:
    """Imports what `FILE.py:NAME` or `package.module:NAME` names."""
    place, _, name = reference.rpartition(":") if ":" in reference else (reference, "", "")
    if place.endswith(".py") or os.sep in place:
        path = Path(place).expanduser().resolve()
        if not path.is_file():
            raise InputError(f"{key}={reference}: there is no file {path}")
        module = (run_file or _run_file)(path)
        digest = code_digests.of_file(path, path.parent)
    else:
        module, digest = _import(key, reference, place)
    try:
        return UserCode(reference, key, operator.attrgetter(name)(module), digest)
    except AttributeError:
        public = [each for each, value in vars(module).items() if callable(value)]
        hint = suggest(name, public) if public else "it defines no function or class"
        fault = f"{place} has no '{name}'" if name else "write it as FILE.py:NAME"
        raise InputError(f"{key}={reference}: {fault}; {hint}") from None


def bind(config: Config) -> Config:
    """Returns `config` with each reference in it replaced by its `UserCode`. A file runs once."""
    run_file = functools.cache(_run_file)

    def bound(key: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(bound(key, each) for each in value)
        refers = type(value) is str and (":" in value or value.endswith(".py"))
        return load(key, value, run_file) if refers else value

    for key in KEYS:
        section, name = key.split(".")
        old = getattr(config, section)
        new = dataclasses.replace(old, **{name: bound(key, getattr(old, name))})
        config = dataclasses.replace(config, **{section: new})
    return config


def digests(config: Config) -> dict[str, str]:
    """For each key of a bound config that holds the user's code, the digest of that code."""
    values = {key: _as_tuple(operator.attrgetter(key)(config)) for key in KEYS}
    found = {key: [v.digest for v in values[key] if isinstance(v, UserCode)] for key in KEYS}
    return {key: " ".join(each) for key, each in found.items() if each}


def without_location(value: Any) -> list[str]:
    """A key's recorded value less its file or package, which may move: a digest vouches for it."""
    return [str(each).rpartition(":")[2] for each in _as_tuple(value)]


def user_traceback(error: BaseException) -> str | None:
    """The traceback from where it enters the user's code, or None if it never does."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename not in _user_files:
        frames = frames.tb_next
    if frames is None and not (isinstance(error, SyntaxError) and error.filename in _user_files):
        return None
    return "".join(traceback.format_exception(type(error), error, frames, chain=False))


def _run_file(path: Path) -> types.ModuleType:
    """Runs the file as it is now, whatever an earlier run in this process or a .pyc holds."""
    _user_files.add(str(path))
    _make_importable(path.parent)
    module = types.ModuleType(f"agls_user_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _import(key: str, reference: str, name: str) -> tuple[types.ModuleType, code_digests.Digest]:
    _make_importable(Path.cwd())
    missing = InputError(f"{key}={reference}: there is no module '{name}', nor is it a FILE.py")
    parts = name.split(".")
    if not all(map(str.isidentifier, parts)):
        raise missing
    for depth in range(1, len(parts) + 1):
        spec = importlib.util.find_spec(".".join(parts[:depth]))
        is_last = depth == len(parts)
        if not spec or not (spec.has_location if is_last else spec.submodule_search_locations):
            raise missing
        _user_files.add(str(origin := spec.origin))
    path = Path(str(origin))
    root = path.parents[len(parts) - (path.stem != "__init__")]
    return importlib.import_module(name), code_digests.of_file(path, root)


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _name(target: Any) -> str:
    if isinstance(target, functools.partial):
        shown = [f"{k}={v}" for k, v in target.keywords.items() if isinstance(v, int | float | str)]
        return " ".join([_name(target.func), *shown])
    return getattr(target, "__name__", type(target).__name__).strip("<>")


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)
