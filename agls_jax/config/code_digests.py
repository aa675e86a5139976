"""Digests of the user's code, by which a resume notices that it has changed."""

import ast
import dataclasses
import dis
import functools
import hashlib
import inspect
import numbers
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Digest(NamedTuple):
    """A hash, and the source files of the code that it covers."""

    value: str
    files: frozenset[str]


def of_file(path: Path, root: Path) -> Digest:
    """Covers a file, and all under `root` that it imports, unless those are installed libraries."""
    sources: dict[Path, bytes] = {}
    pending = [path]
    while pending:
        if (file := pending.pop()) not in sources and file.is_file():
            sources[file] = file.read_bytes()
            if root.name not in ("site-packages", "dist-packages"):
                pending += _imported_files(file, sources[file], root)
    return Digest(_hash(list(sources.values())), frozenset(map(str, sources)))


def _imported_files(file: Path, source: bytes, root: Path) -> Iterator[Path]:
    """Every path at which one of the file's imports could lie."""
    for node in ast.walk(ast.parse(source, file)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                level = getattr(node, "level", 0)
                place = file.parents[level - 1] if level else root
                parts = f"{getattr(node, 'module', None) or ''} {alias.name}".replace(".", " ")
                if not parts.startswith(("agls_jax ", " agls_jax")):
                    for part in parts.split():
                        place /= part
                        yield from (place.with_suffix(".py"), place / "__init__.py")


def of_object(target: Any) -> Digest:
    """Covers an object's bytecode and the constants that it reads, as a notebook has no file.

    It follows functions and classes of the object's own module. It leaves out lists, which are
    more often logs than settings.
    """
    seen: dict[int, Any] = {}
    files: set[str] = set()
    inner = target.func if isinstance(target, functools.partial) else target
    home = getattr(inspect.unwrap(inner), "__module__", None)

    def describe(value: Any) -> Any:
        if isinstance(value, numbers.Number | str | bytes | None):
            return repr(value)
        if isinstance(value, tuple):
            return list(map(describe, value))
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        if hasattr(value, "__array__") and not isinstance(value, type):
            key = str(getattr(value, "dtype", "")).startswith("key")
            return repr(value) if key else _hash(np.asarray(value).tobytes())
        if id(value) in seen:
            return None
        seen[id(value)] = value
        return describe(tuple(parts(value)))

    def parts(value: Any) -> Iterator[Any]:
        value = inspect.unwrap(value) if callable(value) else value
        if isinstance(value, Mapping):
            yield from value.items()
        elif isinstance(value, functools.partial):
            yield value.func, value.args, value.keywords
        elif isinstance(value, types.MethodType):
            yield value.__func__, value.__self__
        elif isinstance(value, types.CodeType):
            files.add(value.co_filename)
            yield value.co_code, value.co_consts, value.co_names
        elif isinstance(value, types.ModuleType):
            yield value.__name__
        elif getattr(value, "__module__", None) != home and not _is_record(value):
            yield getattr(value, "__qualname__", type(value).__name__)
            yield tuple(_closure(value))
        elif isinstance(value, types.FunctionType):
            yield value.__code__, value.__defaults__, value.__kwdefaults__, tuple(_closure(value))
            yield tuple(value.__globals__.get(name) for name in _global_names(value.__code__))
        elif isinstance(value, type):
            yield value.__bases__
            yield from (item for item in vars(value).items() if _is_written(*item))
        else:
            fields = getattr(value, "__dict__", {})
            yield type(value), {k: _frozen(v) for k, v in fields.items() if k[0] != "_"}

    return Digest(_hash(describe(target)), frozenset(files))


def _closure(function: Any) -> Iterator[Any]:
    """What a factory gave the function that it made, such as an optax schedule's numbers."""
    for cell in getattr(function, "__closure__", None) or ():
        if cell != types.CellType():
            yield cell.cell_contents


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value)) or isinstance(value, types.SimpleNamespace)


def _is_written(name: str, value: Any) -> bool:
    """Whether a class's attribute is its author's, and not Python's or Flax's."""
    return name[0] != "_" or name == "__call__" or (name[:2] != "__" and inspect.isfunction(value))


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _hash(description: Any) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16]
