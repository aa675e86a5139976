"""Groups runs into settings: those that differ only in seed."""

import dataclasses
import itertools
import os
import re
from collections.abc import Sequence
from typing import Any

from agls_jax.config import sizing, user_code
from agls_jax.config.validation import flatten, resolve
from agls_jax.report import sweep_data
from agls_jax.report.abbreviation import LONGEST_NAME, abbreviate
from agls_jax.report.saved_run import SavedRun
from agls_jax.report.sweep_data import NO_EFFECT, PATHS, grouped

Values = dict[str, Any]  # By dotted key.

DATA = "data"  # Stands as a key for data that differ where no setting does.

_UNUSED = {
    "train": ("agls.", "self_train.", "study."),
    "agls": ("self_train.", "study."),
    "self_train": ("agls.", "study."),
}
_SIZED = [key for key in sizing.SIZED if key != "model.widths"]
_START = "agls.start_from"
_DIGESTED = ("model.init", "model.backbone", "module", *user_code.KEYS)
_LONGEST_LABEL = 60


@dataclasses.dataclass(frozen=True)
class Setting:
    """`values` has the keys in which the settings differ, less any that its task does not use."""

    label: str
    values: Values
    runs: Sequence[SavedRun]

    @property
    def counted(self) -> list[SavedRun]:
        """The first finished run of each seed."""
        found = {run.seed: run for run in reversed(self.runs) if run.summary}
        return [found[seed] for seed in sorted(found)]


def several_seeds(settings: Sequence[Setting]) -> bool:
    """Whether any has more than one finished seed, and so a spread."""
    return any(len(each.counted) > 1 for each in settings)


def text(value: Any) -> str:
    """Much as it is typed on the command line."""
    if isinstance(value, list):
        return f"({','.join(repr(v) if ',' in str(v) else text(v) for v in value)})"
    return "''" if value == "" else str(value)


def differing(rows: Sequence[Values]) -> list[str]:
    keys = dict.fromkeys(key for row in rows for key in row)
    return [key for key in keys if len({text(row[key]) for row in rows if key in row}) > 1]


def _effective(run: SavedRun) -> Values:
    values = run.all_settings | {"module": run.record.fingerprint.get("module", "")[:6]}
    unused = ("seed", *NO_EFFECT, *_UNUSED[values["task"]])
    return {key: value for key, value in values.items() if not key.startswith(unused)}


def _train_size(run: SavedRun) -> int | None:
    return run.summary.get("data", {}).get("train", {}).get("examples")


def _is_automatic(key: str, run: SavedRun, sizes: set[int]) -> bool:
    """Whether `sizing` gives its value. An unfinished run may have any of the others' `sizes`."""
    config = resolve(None, {"train.epochs": run.all_settings["train.epochs"], key: None})
    own = _train_size(run)
    sized = (sizing.complete(config, size, 1) for size in ([own] if own else sizes))
    return run.all_settings[key] in (flatten(each)[key] for each in sized)


def _mark_automatic(key: str, rows: Sequence[Values], runs: Sequence[SavedRun]) -> None:
    """Puts "auto" for values that only follow the data: in all runs, or among a config's seeds."""
    if key not in differing(rows):
        return
    sizes = set(filter(None, map(_train_size, runs)))
    using = [(row, run) for row, run in zip(rows, runs, strict=True) if key in row]
    automatic = [row for row, run in using if _is_automatic(key, run, sizes)]
    everywhere = len(automatic) == len(using)
    for alike in grouped(
        automatic, (everywhere or _without(row, [*_SIZED, _START]) for row in automatic)
    ):
        if key in differing(alike):
            for row in alike:
                row[key] = "auto"


def _without(row: Values, keys: Sequence[str]) -> str:
    return repr([item for item in row.items() if item[0] not in keys])


def _join_copies(rows: Sequence[Values], runs: Sequence[SavedRun]) -> None:
    """Gives one spelling to paths that some runs show to hold the same data, and none refutes."""
    for row in rows:
        row |= {key: os.path.normpath(row[key]) for key in PATHS[:2] if row[key]}
    places = grouped(range(len(rows)), (repr([row[key] for key in PATHS]) for row in rows))
    for first, later in itertools.combinations(places, 2):
        ours, theirs = ({sweep_data.prints(runs[i]) for i in each} for each in (first, later))
        both = [runs[i] for i in first + later]
        if any(each[0] for each in ours & theirs) and not sweep_data.clashes(both, free=PATHS):
            for i in later:
                rows[i] |= {key: rows[first[0]][key] for key in PATHS}
            first[:], later[:] = first + later, []


def _name_contents(key: str, rows: Sequence[Values], digests: Sequence[str | None]) -> None:
    """Names each content by its first path, and by its digest too if that path held another."""
    found = [
        (row, (digest, str(key in user_code.KEYS and user_code.without_location(row[key]))))
        for row, digest in zip(rows, digests, strict=True)
        if digest and key in row
    ]
    paths = {content: row[key] for row, content in reversed(found)}
    for row, content in found:
        row[key] = paths[content]
        if list(paths.values()).count(row[key]) > 1:
            marks = (part[:6] for part in content[0].split())
            row[key] = f"{text(row[key])} #{'+'.join(marks)}"


def _name_starts(rows: Sequence[Values], runs: Sequence[SavedRun]) -> None:
    """Puts a star where `agls.start_from` names the only seed of a config that uses it.

    Each seed's start has a digest of its own, so those that one path held are numbered instead.
    """
    digests = [run.record.fingerprint.get(_START) for run in runs]
    starts = [(row.get(_START, ""), digest) for row, digest in zip(rows, digests, strict=True)]
    versions = {}
    for places in grouped(range(len(rows)), map(repr, rows)):
        path, (seed, *others) = starts[places[0]][0], {runs[i].seed for i in places}
        starred = re.sub(rf"(seed[=_-]?)0*{seed}(?![0-9])", r"\1*", path)
        if starred != path and not others:
            held = list(dict.fromkeys(each for each in starts if each[0] == path))
            for i in places:
                rows[i][_START], digests[i] = starred, None
                versions[i] = starred, held.index(starts[i]) + 1
    for i, (starred, version) in versions.items():
        if (starred, 2) in versions.values():
            rows[i][_START] = f"{starred} #{version}"
    _name_contents(_START, rows, digests)


def _values(runs: Sequence[SavedRun]) -> list[Values]:
    """For each run, all that can affect its results, apart from the seed and the splits."""
    rows = list(map(_effective, runs))
    _join_copies(rows, runs)
    for key in _SIZED:
        _mark_automatic(key, rows, runs)
    for key in _DIGESTED:
        _name_contents(key, rows, [run.record.fingerprint.get(key) for run in runs])
    _name_starts(rows, runs)
    return rows


def _short_key(key: str, keys: Sequence[str]) -> str:
    name = key.rpartition(".")[2]
    shared = sum(each.rpartition(".")[2] == name for each in keys) > 1
    return key if shared or name in ("name", "size", "init") else name


def _labels(rows: Sequence[Values], keys: Sequence[str]) -> list[str]:
    """Long ones keep only the keys that it takes to tell them apart."""
    cells = {}
    for key in keys:
        texts = list(dict.fromkeys(text(row[key]) for row in rows if key in row))
        short = dict(zip(texts, abbreviate(texts, LONGEST_NAME), strict=True))
        name = _short_key(key, keys)
        cells[key] = [f"{name}={short[text(row[key])]}" if key in row else "" for row in rows]

    def by(chosen: Sequence[str]) -> list[str]:
        return [", ".join(filter(None, (cells[k][i] for k in chosen))) for i in range(len(rows))]

    kept = list(keys)
    for key in reversed(keys):
        rest = [each for each in kept if each != key]
        if max(map(len, by(kept))) > _LONGEST_LABEL and len(set(by(rest)) - {""}) == len(rows):
            kept = rest
    return [(label or "all runs") + ", …" * (len(kept) < len(keys)) for label in by(kept)]


def _numeric_order(value: str) -> list[str | float]:
    """A sort key under which "1e-05" comes before "0.1", and "2" before "10"."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?(?:e[+-][0-9]+)?)", value)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def group(runs: Sequence[SavedRun]) -> list[Setting]:
    """The settings, in the order of their values. A study belongs to none."""
    if not (runs := [run for run in runs if not run.is_study]):
        return []
    values = {run.folder.path: row for run, row in zip(runs, _values(runs), strict=True)}
    keys, found = differing(list(values.values())), []
    rows = {path: {key: row[key] for key in keys if key in row} for path, row in values.items()}
    for alike in grouped(runs, map(repr, rows.values())):
        for part in (parts := sweep_data.by_version(alike)):
            version = {DATA: f"as in {part[0].folder.path}"} if len(parts) > 1 else {}
            found.append((rows[part[0].folder.path] | version, part))
    keys += [DATA] * any(DATA in row for row, _ in found)
    found.sort(key=lambda each: [_numeric_order(text(each[0].get(key, ""))) for key in keys])
    names = _labels([row for row, _ in found], keys)
    return [Setting(name, row, part) for name, (row, part) in zip(names, found, strict=True)]
