"""Digests of the user's code, by which a resume notices that it has changed."""

import argparse
import ast
import contextlib
import dataclasses
import dis
import functools
import hashlib
import numbers
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import ml_collections
import numpy as np

_RECORDS = (types.SimpleNamespace, argparse.Namespace)
_SPECIAL_METHODS = ("__call__", "__init__", "__post_init__")
# Where jit, custom_vjp, staticmethod, property and Flax keep what they wrap.
_WRAPPED = ("__wrapped__", "fget", "wrapped")


def digest(description: Any) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16]


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def sources(path: Path, root: Path) -> dict[Path, bytes]:
    """A file and, unless it is an installed library's, all under `root` that it imports."""
    found: dict[Path, bytes] = {}
    pending = [path]
    while pending:
        if (file := pending.pop()) not in found and file.is_file():
            found[file] = file.read_bytes()
            with contextlib.suppress(SyntaxError):  # Importing it will say so.
                pending += () if is_installed(file) else _imported_files(file, found[file], root)
    return found


def _imported_files(file: Path, source: bytes, root: Path) -> Iterator[Path]:
    """Every path at which one of the file's imports could lie."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None)
            for alias in node.names:
                place = (file.parents[level - 1 :] or [root])[0] if level else root
                parts = (f"{module}.{alias.name}" if module else alias.name).split(".")
                for part in parts if parts[0] != "agls_jax" else ():
                    place /= part
                    yield from (place.with_suffix(".py"), place / "__init__.py")


def of_object(target: Any) -> tuple[str, set[str]]:
    """The digest of an object's bytecode and of the values that it reads, and that code's files.

    A notebook has no file to hash. Of a library's code, only names and arguments are covered.
    """
    seen: dict[int, Any] = {}
    files: set[str] = set()

    def describe(value: Any) -> Any:
        if isinstance(value, numbers.Number | str | bytes | None):
            return repr(value)
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, types.CodeType):
            files.add(value.co_filename)
        elif hasattr(type(value), "__array__"):
            is_key = str(getattr(value, "dtype", "")).startswith("key")
            array = np.asarray(repr(value) if is_key else value)
            return digest(array.tolist() if array.dtype == object else array.tobytes())
        if id(value) in seen and not isinstance(value, tuple):
            return None
        seen[id(value)] = value
        return [describe(part) for part in _parts(value)]

    return digest(describe(target)), files


def _parts(value: Any) -> Iterator[Any]:
    """What decides how `value` behaves."""
    if isinstance(value, tuple | list):
        yield from value
    elif isinstance(value, Mapping | ml_collections.ConfigDict):
        yield from value.items()
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, types.MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, types.CodeType):
        yield from (value.co_code, value.co_consts, value.co_names)
    elif isinstance(value, types.FunctionType):
        yield from _function_parts(value)
    elif isinstance(value, types.ModuleType):
        yield value.__name__
    elif isinstance(value, type):
        yield value.__name__
        if _is_users(value.__module__):
            yield value.__bases__
            yield {k: v for k, v in vars(value).items() if k[:2] != "__" or k in _SPECIAL_METHODS}
    else:
        yield type(value)
        if dataclasses.is_dataclass(value):
            yield [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        elif isinstance(value, _RECORDS) or _is_users(type(value).__module__):
            yield getattr(value, "__dict__", None)
        wrapped = (getattr(value, name, None) for name in _WRAPPED)
        yield [each for each in wrapped if isinstance(each, types.FunctionType | property)]


def _function_parts(function: types.FunctionType) -> Iterator[Any]:
    cells = [cell for cell in function.__closure__ or () if cell != types.CellType()]
    read = [cell.cell_contents for cell in cells]
    if not _is_users(function.__globals__.get("__name__", "")):
        yield function.__qualname__, read
        return
    code = list(_instructions(function.__code__))
    read += [function.__globals__.get(each.argval) for each in code if each.opname == "LOAD_GLOBAL"]
    if any(each.argval == "append" for each in code):  # A log differs at every start.
        read = [each for each in read if not isinstance(each, list)]
    yield function.__code__, function.__defaults__, function.__kwdefaults__, read


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _is_users(module: str) -> bool:
    if module.partition(".")[0] in (*sys.stdlib_module_names, "agls_jax"):
        return False
    return not is_installed(Path(getattr(sys.modules.get(module), "__file__", None) or ""))
