"""Each setting's mean and spread over its seeds, as tables and as a CSV."""

import contextlib
import shlex
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from agls_jax.errors import InputError
from agls_jax.files.tables import read_table
from agls_jax.files.writing import write_csv
from agls_jax.report.cells import cell
from agls_jax.report.page import Table, number
from agls_jax.report.saved_run import SavedRun
from agls_jax.report.sweep import Setting, several_seeds, text

_TABLES = {
    "Accuracy": ("accuracy", "baseline_accuracy", "member_accuracy", "hard_agreement"),
    "Confidence": ("ece", "ece_with_temperature", "ecce", "nll", "auroc"),
    "Other accuracies": (
        "unseen_accuracy",
        "cross_validated_accuracy",
        "estimated_member_accuracy",
    ),
}
METRICS = tuple(metric for metrics in _TABLES.values() for metric in metrics)
_ENDS = ("setting", "folders")  # The CSV's first and last columns.
_RETURNED = "The ensemble that each run returns, on its own test set."
_SCALED = " Only 'ece with temperature' is of the saved model: the rest are before any temperature."


class SeedStatistics(NamedTuple):
    """A figure over a setting's seeds. `std` is the sample's, and takes two seeds."""

    values: Sequence[float] = ()
    mean: float | None = None
    std: float | None = None

    def __str__(self) -> str:
        return number(self.mean) + ("" if self.std is None else f" ± {number(self.std)}")


def metric_of(run: SavedRun, metric: str) -> float | None:
    """One of the `METRICS`, if the run has it."""
    summary = run.summary
    if metric == "estimated_member_accuracy":
        return summary.get(metric)
    part, key = {
        "baseline_accuracy": (summary.get("baseline"), "accuracy"),
        "ece_with_temperature": (summary.get("calibrated"), "ece"),
        "unseen_accuracy": (summary.get("without_train_images", run.returned), "accuracy"),
        "cross_validated_accuracy": (summary.get("cross_validated"), "accuracy"),
    }.get(metric, (run.returned, metric))
    return (part or {}).get(key)


def over_seeds(setting: Setting, metric: str) -> SeedStatistics:
    """Empty unless every seed has the metric, so that all of a row's means are of the same runs."""
    values = [value for run in setting.counted if (value := metric_of(run, metric)) is not None]
    if not values or len(values) < len(setting.counted):
        return SeedStatistics()
    return SeedStatistics(
        values, statistics.mean(values), statistics.stdev(values) if values[1:] else None
    )


def shown_metrics(runs: Sequence[SavedRun]) -> list[str]:
    """The metrics that some run has, less those that only repeat another."""
    repeats = {
        "unseen_accuracy": not any("without_train_images" in run.summary for run in runs),
        "ece_with_temperature": not any(run.has_temperature for run in runs),
        "baseline_accuracy": not any(run.selected_round is not None for run in runs),
    }
    known = (m for m in METRICS if any(metric_of(run, m) is not None for run in runs))
    return [metric for metric in known if not repeats.get(metric)]


def _titles(metrics: Sequence[str]) -> list[str]:
    return [metric.replace("_", " ") for metric in metrics]  # These wrap, so the table fits.


def setting_tables(settings: Sequence[Setting], lead: str) -> list[Table]:
    """Tables of each setting's means. The one with the metric `lead` comes first, unfolded."""
    shown, tables = shown_metrics([run for each in settings for run in each.counted]), list[Table]()
    note = "The mean ± the standard deviation of n seeds. " * several_seeds(settings)
    for title, metrics in sorted(_TABLES.items(), key=lambda item: lead not in item[1]):
        if known := [metric for metric in metrics if metric in shown]:
            rows = [
                [each.label, str(len(each.counted)), *(str(over_seeds(each, m)) for m in known)]
                for each in settings
            ]
            folded = title == "Other accuracies" and "accuracy" in shown and lead not in known
            header = ["setting", "n", *_titles(known)]
            own = ("" if tables else note) + _RETURNED * ("accuracy" in known)
            own += _SCALED * ("ece_with_temperature" in known)
            tables.append(Table(header, rows, title, own.strip(), folded=folded))
    return tables


def run_table(runs: Mapping[str, SavedRun], lead: str, folded: bool) -> list[Table]:
    """A row for each run, beginning with the metric `lead`. Empty columns are left out."""
    metrics = sorted(shown_metrics(list(runs.values())), key=lambda metric: metric != lead)
    if not folded and "accuracy" in metrics:
        metrics = [metric for metric in metrics if metric != "estimated_member_accuracy"]
    rounds = any(run.selected_round is not None for run in runs.values())
    rows = [
        [name, *(number(metric_of(run, m)) for m in metrics), *[cell(run.selected_round)] * rounds]
        for name, run in runs.items()
    ]
    header = ["run", *_titles(metrics), *["round"] * rounds]
    note = _RETURNED * ("accuracy" in metrics) + _SCALED * ("ece_with_temperature" in metrics)
    return [Table(header, rows, "Each run", note, folded=folded)] * bool(metrics)


def keys_of(settings: Sequence[Setting]) -> list[str]:
    return list(dict.fromkeys(key for each in settings for key in each.values))


def folders_of(runs: Sequence[SavedRun]) -> str:
    return shlex.join(str(run.folder.path) for run in runs)


def may_replace(path: Path) -> bool:
    """Whether `path` is free, or has the columns that `write` begins and ends with."""
    with contextlib.suppress(InputError, OSError):
        if path.is_file() and (header := read_table(path, _ENDS).header):
            return (header[0], header[-1]) == _ENDS
    return not path.exists()


def write(settings: Sequence[Setting], path: Path) -> None:
    """A row for each setting, with figures in full."""
    keys = keys_of(settings)
    columns = [f"{metric}_{part}" for metric in METRICS for part in ("mean", "std")]
    rows = [
        [
            each.label,
            *(text(v) if isinstance(v, list) else v for v in map(each.values.get, keys)),
            len(each.counted),
            *(part for metric in METRICS for part in over_seeds(each, metric)[1:]),
            " ".join(str(run.seed) for run in each.counted),
            folders_of(each.counted),
        ]
        for each in settings
    ]
    write_csv(path, [_ENDS[0], *keys, "n", *columns, "seeds", _ENDS[1]], rows)
