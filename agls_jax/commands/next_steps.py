"""The exact commands that come next in the labelling loop."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agls_jax.datasets.listing import PART_NAMES
from agls_jax.errors import InputError
from agls_jax.files.naming import unused
from agls_jax.report.text import printable
from agls_jax.runs.folder import RunFolder

PRESET = "few_labels"
LABELS, CHECKS = 50, 100
_LISTS, _PILE = "--config.data.labels=", "--config.data.unlabeled="

_Step = tuple[str, Sequence[str | Path] | None]


def _text(*steps: _Step) -> str:
    lines = ["", "NEXT"]
    for purpose, words in steps:
        lines.append(purpose)
        if words:
            lines.append(f"  agls {shlex.join(map(_word, words))}")
    return "\n".join(map(printable, lines))


def _word(word: str | Path) -> str:
    """An argument as text. A path that starts with a dash gets ./, or it would be a flag."""
    return f"./{word}" if isinstance(word, Path) and str(word).startswith("-") else str(word)


def _out(name: str) -> str:
    return f"--out={unused(Path(name))}"


def _lists(paths: Sequence[str]) -> str:
    plain = not any(set(path) & set(",()[]") for path in paths)
    return _LISTS + (",".join(paths) if plain else repr(list(paths)))


def _next_pass(workdir: Path, pile: Path | None, *added: Path) -> _Step:
    """The run's own command, with more label lists and a new folder."""
    folder = RunFolder(workdir)
    try:
        record, summary = folder.read_record(), folder.read_summary()
    except InputError:
        record, summary = None, {}
    suspects = [folder.suspects] if summary.get("suspects", {}).get("flagged") else []
    earlier = record.config["data"].get("labels", ()) if record else ()
    lists = _lists(
        list(dict.fromkeys(map(str, (*earlier, *filter(Path.exists, suspects), *added))))
    )
    if not record or not record.flags:
        return f"Train as before, in a new workdir, with {shlex.quote(lists)}", None
    flags = [flag for flag in record.flags if not flag.startswith(_LISTS)]
    if pile and "unlabeled" not in summary["data"]:
        flags = [*(flag for flag in flags if not flag.startswith(_PILE)), f"{_PILE}{pile}"]
    return "Train the next pass:", [*flags, lists, f"--workdir={_next_workdir(workdir)}"]


def _next_workdir(workdir: Path) -> Path:
    """Only a pass number counts on: pass1 leads to pass2, but seed=1 to seed=1-pass2."""
    path = workdir if workdir.name not in ("", "..") else workdir.resolve()
    is_numbered = re.search(r"(?<![a-z])pass[_-]?[0-9]+$", path.name, re.IGNORECASE)
    return unused(path if is_numbered else path.with_name(f"{path.name}-pass2"))


def _pile_of(data: dict[str, Any], summary: dict[str, Any]) -> Path | None:
    """The file or folder that holds the run's pile, unless that was held out of labelled data."""
    if data["unlabeled"]:
        return Path(data["unlabeled"]).expanduser()
    source = Path(data["source"]).expanduser()
    if not summary["data"].get("unlabeled", {}).get("origin", "").startswith("the source's"):
        return None
    if source.is_dir():
        inside = (
            p for p in sorted(source.iterdir()) if PART_NAMES.get(p.name.lower()) == "unlabeled"
        )
        return next(inside, source if data.get("labels") else None)
    return source if source.suffix.lower() in (".npy", ".npz") else None


def after_training(workdir: Path, data: dict[str, Any], summary: dict[str, Any]) -> str:
    """What to do next, or "" with no pile and no suspects. `data` is that part of the config."""
    pile, steps = _pile_of(data, summary), list[_Step]()
    if summary.get("suspects", {}).get("flagged"):
        path = RunFolder(workdir).suspects
        steps.append((f"Correct the wrong labels in the column 'label' of {path}.", None))
        steps += [] if pile else [_next_pass(workdir, None)]
    if pile:
        learn: list[str | Path] = ["suggest", workdir, pile, f"--count={LABELS}", _out("learn.csv")]
        predict: list[str | Path] = ["predict", workdir, pile, "--sort", _out("predictions.csv")]
        steps += [("To improve the model, label more:", learn), ("Or label the pile:", predict)]
    return _text(*steps) if steps else ""


def after_predicting(workdir: Path, pile: Path, predictions: Path, reading: Sequence[str]) -> str:
    """How to measure the accuracy. `reading` holds any --module and --pixel-scale flags."""
    checks = unused(Path("check.csv"))
    flags = ["--purpose=check", f"--count={CHECKS}", f"--out={checks}", *reading]
    return _text(
        (
            "For an accuracy that holds under shift too, draw a sample:",
            ["suggest", workdir, pile, *flags],
        ),
        ("Label it, and then:", ["audit", predictions, f"--labels={checks}"]),
    )


def _fill_in(out: Path, page: Path | None) -> _Step:
    if page is None:
        return f"Fill in the column 'label' of {out}.", None
    return f"Label them on {page}, and put the file that it saves in place of {out}.", None


def after_suggesting(workdir: Path | None, pile: Path, out: Path, page: Path | None) -> str:
    if workdir is not None:
        return _text(_fill_in(out, page), _next_pass(workdir, pile, out))
    first = [f"--config={PRESET}", f"{_PILE}{pile}", _lists([str(out)])]
    folder = f"--workdir={unused(Path('runs', 'pass1'))}"
    return _text(_fill_in(out, page), ("Train the first pass:", [*first, folder]))


def after_drawing(
    workdir: Path, pile: Path, out: Path, page: Path | None, reading: Sequence[str]
) -> str:
    predictions = unused(Path("predictions.csv"))
    return _text(
        _fill_in(out, page),
        (
            "Answer every one. Then predict, unless you have already:",
            ["predict", workdir, pile, f"--out={predictions}", *reading],
        ),
        ("And measure those predictions' accuracy:", ["audit", predictions, f"--labels={out}"]),
    )
