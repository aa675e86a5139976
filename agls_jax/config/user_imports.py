"""Imports the user's files as they are on disk now, and tells their exceptions from ours."""

import contextlib
import importlib.util
import sys
import traceback
import types
from collections.abc import Iterator
from pathlib import Path

from agls_jax.config import code_digests
from agls_jax.errors import InputError

USER_FILES: set[str] = set()

# The files that the last imports from one folder read, with what they held.
_imported: dict[Path, dict[Path, bytes]] = {}


def run_file(path: Path) -> tuple[types.ModuleType, str]:
    """Runs a file as a new module, and returns that with its digest."""
    with importing_from(path.parent):
        digest = _remember(path.parent, path, path.parent)
        module = types.ModuleType(f"agls_user_{path.stem}")
        module.__file__, sys.modules[module.__name__] = str(path), module
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module, digest


def import_module(name: str) -> tuple[types.ModuleType, str] | None:
    """Returns a module with its digest, or None if it is neither installed nor in this folder."""
    parts = name.split(".")
    if not all(map(str.isidentifier, parts)):
        return None
    with importing_from(Path.cwd()):
        for depth in range(1, len(parts) + 1):
            spec = importlib.util.find_spec(".".join(parts[:depth]))
            is_last = depth == len(parts)
            if not spec or not (spec.has_location if is_last else spec.submodule_search_locations):
                return None
            USER_FILES.add(str(path := Path(str(spec.origin))))
        digest = _remember(Path.cwd(), path, path.parents[len(parts) - (path.stem != "__init__")])
        return importlib.import_module(name), digest


@contextlib.contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Puts `folder` first on the path, as for a script, and afterwards last, for late imports."""
    _forget_stale_modules(folder)
    importlib.invalidate_caches()
    sys.path.insert(0, str(folder))
    # Cached bytecode would hide an edit that keeps a file's size and falls in the same second.
    kept, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    except SystemExit:
        raise InputError(
            f"your code in {folder} exited while it was imported: put what only a script should "
            "do, such as parse_args(), under 'if __name__ == \"__main__\"'"
        ) from None
    finally:
        sys.dont_write_bytecode = kept
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))


def user_traceback(error: BaseException) -> str | None:
    """The traceback from where it enters the user's code, or None if it never does."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename not in USER_FILES:
        frames = frames.tb_next
    if frames is None and not (isinstance(error, SyntaxError) and error.filename in USER_FILES):
        return None
    return "".join(traceback.format_exception(type(error), error, frames, chain=False))


def _remember(folder: Path, path: Path, root: Path) -> str:
    sources = code_digests.sources(path, root)
    USER_FILES.update(map(str, sources))
    if not code_digests.is_installed(path):
        _imported.setdefault(folder, {}).update(sources)
    return code_digests.digest(list(sources.values()))


def _forget_stale_modules(folder: Path) -> None:
    """Else one process would run a file's old code, or another folder's file of the same name."""
    for earlier, sources in list(_imported.items()):
        unchanged = all(
            file.is_file() and file.read_bytes() == old for file, old in sources.items()
        )
        if earlier != folder or not unchanged:
            files = set(map(str, _imported.pop(earlier)))
            for name, module in list(sys.modules.items()):
                if name != "__main__" and getattr(module, "__dict__", {}).get("__file__") in files:
                    del sys.modules[name]
