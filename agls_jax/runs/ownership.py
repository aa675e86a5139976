"""Keeps a command's output off the files that a run or a stored model owns."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from agls_jax.errors import InputError
from agls_jax.files.label_lists import AS_WRITTEN
from agls_jax.runs.folder import MODEL_FILES, PREDICTIONS, SHIFTED, RunFolder

_OURS = re.compile(rb'\W*"format_version"')
_OF_A_MODEL = ("model.json", *MODEL_FILES)
_OF_A_RUN = (
    *(path.name for path in vars(RunFolder("")).values() if path.name),
    *(f"predictions/{name}.npz" for name in (*PREDICTIONS, f"{SHIFTED}*")),
    *(f"model/{name}" for name in _OF_A_MODEL),
    *(str(AS_WRITTEN), ".lock", "plots/*.png", "checkpoints/*", "tensorboard/events.*"),
)
_NUMBERED = "suspects[0-9]*.csv"  # Owned only once it is there.
_MOST_LINKS = 40


def protect(
    outputs: Iterable[Path], runs: Iterable[Path] = (), page_of: Path | None = None
) -> None:
    """Refuses outputs that are, or lead by links to, what any run or model has or may write.

    Args:
      runs: the run folders that the command reads. Links out of these are protected too.
      page_of: a run whose own page may be written.
    """
    linked = {_real(run / name): run for run in runs for name in _owned(run)}
    for output in outputs:
        claims = [
            (folder, route)
            for route in _routes(output.absolute())
            for folder in route.parents
            if _owns(folder, route)
        ]
        if run := linked.get(_real(output)):
            claims.append((run, output))
        for folder, route in claims:
            if page_of is None or not _is_page(page_of, folder, route):
                owner = "run" if _is_run(folder) else "model"
                raise InputError(
                    f"{output} belongs to the {owner} in {folder}, and must not be overwritten: "
                    "choose another --out"
                )


def _is_page(run: Path, folder: Path, route: Path) -> bool:
    return _real(folder) == _real(run) and _real(route) == _real(RunFolder(run).report)


def _owns(folder: Path, path: Path) -> bool:
    name = path.relative_to(folder).as_posix()
    patterns = (*_OF_A_RUN, *_OF_A_MODEL, *[_NUMBERED] * os.path.exists(path))
    if name != name.lower() and _same_file(path, folder / name.lower()):  # As on macOS.
        name = name.lower()
    if not any(fnmatchcase(name, pattern) for pattern in patterns):
        return False
    return _is_model(folder) if name in _OF_A_MODEL else _is_run(folder)


def _owned(folder: Path) -> tuple[str, ...]:
    return _OF_A_RUN if _is_run(folder) else _OF_A_MODEL if _is_model(folder) else ()


def _is_run(folder: Path) -> bool:
    """Whether it is a run folder, even one that has lost its config.json."""
    run = RunFolder(folder)
    return (
        _is_ours(run.config)
        or _is_ours(run.summary)
        or (os.path.exists(run.history) and _is_model(run.model))
    )


def _is_model(folder: Path) -> bool:
    return _is_ours(folder / "model.json")


def _is_ours(path: Path) -> bool:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return bool(_OURS.match(file.read(100)))
    return False


def _routes(path: Path) -> Iterator[Path]:
    """`path` as it is spelt after following each link on the way, the last being its real one."""
    for _ in range(_MOST_LINKS):
        steps = [*reversed(path.parents), path]
        link = next((step for step in steps if os.path.islink(step)), None)
        if link is None:
            yield _real(path)
            return
        rest = path.relative_to(link)
        if ".." not in rest.parts:
            yield Path(os.path.normpath(path))
        path = link.parent / link.readlink() / rest
    raise InputError(f"{path} is a loop of links: choose another --out")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _same_file(one: Path, other: Path) -> bool:
    return os.path.exists(one) and os.path.exists(other) and one.samefile(other)
