"""Groups runs into settings: those that differ only in seed."""

import dataclasses
import os
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

from agls_jax.config import Config, sizing, user_code
from agls_jax.config.validation import flatten, resolve
from agls_jax.files.writing import to_plain
from agls_jax.report import labels
from agls_jax.report.saved_run import SavedRun
from agls_jax.runs.record import PLACEMENT

T = TypeVar("T")
Values = dict[str, Any]  # By dotted key.

DATA = "data"  # Stands as a key for data that differ where no setting does.

_DEFAULTS = to_plain(flatten(Config()))
_NO_EFFECT = ("seed", "checkpoint.", "data.dir", *PLACEMENT)
_UNUSED = {
    "train": ("agls.", "self_train.", "study."),
    "agls": ("self_train.", "study."),
    "self_train": ("agls.", "study."),
}
_SIZED = [key for key in sizing.SIZED if key != "model.widths"]
_DATA_PATHS = ("data.source", "data.unlabeled", "data.labels")
_DIGESTED = ("model.init", "model.backbone", "agls.start_from", "module", *user_code.KEYS)
_SPLITS = ("train", "unlabeled", "test", "calibration", "class names")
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
        found = {seed_of(run): run for run in reversed(self.runs) if run.summary}
        return [found[seed] for seed in sorted(found)]


def seed_of(run: SavedRun) -> int:
    return run.record.config["seed"]


def all_settings(run: SavedRun) -> Values:
    """With the defaults of the keys that the release which wrote it did not have."""
    return _DEFAULTS | run.settings


def text(value: Any) -> str:
    """Much as it is typed on the command line."""
    if isinstance(value, list):
        return f"({','.join(map(text, value))})"
    return "''" if value == "" else str(value)


def differing(rows: Sequence[Values]) -> list[str]:
    keys = dict.fromkeys(key for row in rows for key in row)
    return [key for key in keys if len({text(row[key]) for row in rows if key in row}) > 1]


def _effective(run: SavedRun) -> Values:
    values = all_settings(run) | {"module": run.record.fingerprint.get("module", "")[:6]}
    unused = _NO_EFFECT + _UNUSED.get(values["task"], ())
    return {key: value for key, value in values.items() if not key.startswith(unused)}


def _is_automatic(key: str, run: SavedRun) -> bool:
    """Whether it has the value that `sizing` gives. That follows the split, and so the seed."""
    if not (train := run.summary.get("data", {}).get("train")):
        return False
    config = resolve(None, {"train.epochs": all_settings(run)["train.epochs"], key: None})
    return flatten(sizing.complete(config, train["examples"], 1))[key] == all_settings(run)[key]


def _mark_automatic(key: str, rows: Sequence[Values], runs: Sequence[SavedRun]) -> None:
    """Puts "auto" for values that only follow the data: in all runs, or among a config's seeds."""
    if key not in differing(rows):
        return
    finished = [(row, run) for row, run in zip(rows, runs, strict=True) if run.summary]
    automatic = [row for row, run in finished if _is_automatic(key, run)]
    configs = ([item for item in row.items() if item[0] not in _SIZED] for row in automatic)
    everywhere = 0 < len(automatic) == len(finished)
    for alike in [rows] if everywhere else _grouped(automatic, map(repr, configs)):
        if key in differing(alike):
            for row in (row for row in alike if key in row):
                row[key] = "auto"


def _splits(run: SavedRun) -> tuple[str | None, ...]:
    return tuple(map(run.record.fingerprint.get, _SPLITS))


def _spell_alike(key: str, rows: Sequence[Values], contents: Sequence[Hashable]) -> None:
    """Gives one spelling to the paths under `key` that lead to the same contents."""
    same: dict[Hashable, Any] = {}
    for row, content in zip(rows, contents, strict=True):
        if content and row.get(key):
            old, new = row[key], same.setdefault(content, row[key])
            for each in (each for each in rows if each.get(key) == old):
                each[key] = new


def _mark_contents(key: str, rows: Sequence[Values], digests: Sequence[str | None]) -> None:
    """Tells apart the files under `key` that have one path, but changed between runs."""
    found = [(row, row[key], each) for row, each in zip(rows, digests, strict=True) if each]
    for row, path, digest in found:
        if any(path == other and digest != theirs for _, other, theirs in found):
            row[key] = f"{text(path)} #{'+'.join(part[:6] for part in digest.split())}"


def _follows_seed(runs: Sequence[SavedRun]) -> dict[str, str]:
    """Each `agls.start_from` that names the only seed that uses it, with a star for that seed."""
    seeds: dict[str, set[int]] = {}
    for run in runs:
        seeds.setdefault(all_settings(run)["agls.start_from"], set()).add(seed_of(run))
    starred = {
        path: re.sub(rf"(seed[=_-]?)0*{min(each)}(?![0-9])", r"\1*", path)
        for path, each in seeds.items()
        if len(each) == 1
    }
    return {path: new for path, new in starred.items() if new != path}


def _values(runs: Sequence[SavedRun]) -> list[Values]:
    """For each run, all that can affect its results, apart from the seed and the splits."""
    rows, starred = list(map(_effective, runs)), _follows_seed(runs)
    for key in _SIZED:
        _mark_automatic(key, rows, runs)
    for row in rows:
        row |= {key: os.path.normpath(row[key]) for key in _DATA_PATHS[:2] if row[key]}
    for key in _DATA_PATHS:
        _spell_alike(
            key, rows, [run.record.fingerprint.get("train") and _splits(run) for run in runs]
        )
    for key in _DIGESTED:
        digests = [run.record.fingerprint.get(key) for run in runs]
        for place, row in enumerate(rows):
            if key == "agls.start_from" and row.get(key) in starred:
                row[key], digests[place] = starred[row[key]], None
        names = [
            str(key in user_code.KEYS and user_code.without_location(r.get(key))) for r in rows
        ]
        _spell_alike(key, rows, [d and (d, name) for d, name in zip(digests, names, strict=True)])
        _mark_contents(key, rows, digests)
    return rows


def _grouped(items: Iterable[T], keys: Iterable[Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item, key in zip(items, keys, strict=True):
        groups.setdefault(key, []).append(item)
    return list(groups.values())


def _by_data(runs: Sequence[SavedRun]) -> list[list[SavedRun]]:
    """Divides the runs of one config by their data. A seed moves all but a source's test set."""
    if len({(seed_of(run), _splits(run)) for run in runs}) > len(set(map(seed_of, runs))):
        return _grouped(runs, map(_splits, runs))
    own_test = any(
        run.summary.get("data", {}).get("test", {}).get("origin") == "the source's test set"
        for run in runs
    )
    fixed = ["class names", *["test"] * own_test]
    return _grouped(runs, (tuple(map(run.record.fingerprint.get, fixed)) for run in runs))


def _short_key(key: str, keys: Sequence[str]) -> str:
    name = key.rpartition(".")[2]
    shared = sum(each.rpartition(".")[2] == name for each in keys) > 1
    return key if shared or name in ("name", "size", "init") else name


def _labels(rows: Sequence[Values], keys: Sequence[str]) -> list[str]:
    """Long ones keep only the keys that it takes to tell them apart."""
    cells = {}
    for key in keys:
        texts = list(dict.fromkeys(text(row[key]) for row in rows if key in row))
        short = dict(zip(texts, labels.cut(texts), strict=True))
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


def group(runs: Sequence[SavedRun]) -> list[Setting]:
    """The settings, in the order of their values."""
    values = {run.folder.path: row for run, row in zip(runs, _values(runs), strict=True)}
    keys, found = differing(list(values.values())), []
    rows = {path: {key: row[key] for key in keys if key in row} for path, row in values.items()}
    for alike in _grouped(runs, map(repr, rows.values())):
        for part in (parts := _by_data(alike)):
            version = {DATA: f"as in {part[0].folder.path}"} if len(parts) > 1 else {}
            found.append((rows[part[0].folder.path] | version, part))
    keys += [DATA] * any(DATA in row for row, _ in found)
    found.sort(key=lambda each: [labels.natural(text(each[0].get(key, ""))) for key in keys])
    names = _labels([row for row, _ in found], keys)
    return [Setting(name, row, part) for name, (row, part) in zip(names, found, strict=True)]
