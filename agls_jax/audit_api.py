"""`agls_jax.audit` and its result. `agls audit` calls it; neither loads JAX."""

import copy
import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agls_jax.auditing import analysis, arguments, comparison, requirements, suspect_lists, suspects
from agls_jax.auditing.analysis import Options
from agls_jax.auditing.inputs import Inputs
from agls_jax.auditing.suspects import Judged
from agls_jax.auditing.verdict import Finding, Result
from agls_jax.errors import InputError
from agls_jax.files.locations import local_path
from agls_jax.files.table_layout import split_names
from agls_jax.files.writing import write_csv, write_json
from agls_jax.predictions import ReadOptions
from agls_jax.report import html, text
from agls_jax.report.audit import audit_page
from agls_jax.report.comparison import comparison_page
from agls_jax.report.page import Page
from agls_jax.runs import ownership
from agls_jax.wording import some

PAGE, DATA, CHANGES = "report.html", "audit.json", "changes.csv"


def _without_curves(result: Result) -> Result:
    kept = {key: value for key, value in result.items() if key != "curves"}
    if "models" in kept:
        kept["models"] = list(map(_without_curves, kept["models"]))
    return kept


def _write_changes(path: Path, models: list[Result]) -> None:
    columns = ["row", "id", "label", "before", "after"]
    rows = (
        [model["name"], outcome, *(example[column] for column in columns)]
        for model in models[1:]
        for outcome in ("broken", "fixed")
        for example in model["versus_first"][outcome] or ()
    )
    write_csv(path, ["model", "outcome", *columns], rows)


def check_folder(out: Path, inputs: Inputs) -> None:
    """Refuses a folder in which an audit's files would replace others."""
    if out.suffix == ".html" or (out.exists() and not out.is_dir()):
        raise InputError(f"--out takes a folder to write {PAGE} in, not a file such as {out}")
    if (out / "history.jsonl").exists():
        raise InputError(f"{out} is a run's folder, with its own {PAGE}: choose another --out")
    files = [out / name for name in (PAGE, DATA, CHANGES, suspect_lists.NAME)]
    inputs.protect(files)
    ownership.protect([*files, out / "plots", *out.glob("plots/*")])


class Audit:
    """The result of `audit`. Printed, it is the command's text; a notebook shows its page.

    The attributes are those parts of `to_dict()`. In a comparison, `metrics`, `intervals` and
    `slices` are the last model's.
    """

    def __init__(
        self, result: Result, page: Page, inputs: Inputs, judged: Judged | None = None
    ) -> None:
        self._data, self._page, self._inputs = _without_curves(result), page, inputs
        self._judged = judged
        self.metrics: dict[str, float | None] = result["metrics"]
        self.intervals: dict[str, list[float]] = result["intervals"]
        self.slices: list[Result] = result["slices"]
        self.verdict: list[Finding] = result["verdict"]
        self.warnings: list[str] = result["warnings"]
        self.requirements: list[requirements.Check] = result["requirements"]

    @property
    def passed(self) -> bool:
        """Whether every requirement holds."""
        return all(check["passed"] for check in self.requirements)

    def __bool__(self) -> bool:
        """So that `assert audit(..., require=...)` cannot pass a model that failed."""
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        """What `agls audit --json` prints."""
        return copy.deepcopy(self._data)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the page to an .html file, or all that `--out` does to a folder.

        Returns the page's path.
        """
        out = Path(local_path("path", path))
        if out.suffix.lower() in (".html", ".htm"):
            ownership.protect([out])
            html.write_page(self._page, out)
            return out
        return write_folder(self, out)

    def __str__(self) -> str:
        return text.format_page(self._page)

    def __repr__(self) -> str:
        return text.format_page(dataclasses.replace(self._page, sections=()))

    def _repr_html_(self) -> str:
        return html.framed(self._page)


def write_folder(audit: Audit, out: Path) -> Path:
    """Writes the page, its plots, its figures and its suspects, and returns the page's path."""
    check_folder(out, audit._inputs)
    suspects.save(audit._judged, out)
    html.write_page(audit._page, out / PAGE, out / "plots")
    write_json(out / DATA, audit._data)
    if "models" in audit._data:
        _write_changes(out / CHANGES, audit._data["models"])
    return out / PAGE


def _compare(inputs: Inputs, options: Options) -> Result:
    if len(inputs.files) < 2:
        raise InputError("--compare needs two or more files: the old model, then its rivals")
    if inputs.reference or options.agreement_temperature:
        raise InputError(
            "--compare fits nothing, so it takes no --reference or --agreement-temperature: "
            "run 'agls calibrate' on each model first"
        )
    return comparison.compare(inputs.names, inputs.read_rivals(), options.bins)


def audit_inputs(inputs: Inputs, options: Options, compare: bool, require: Sequence[str]) -> Audit:
    required = [requirements.parse(each, compare) for each in require]
    judged = None
    if compare:
        result = _compare(inputs, options)
    else:
        target, reference = inputs.read()
        result = analysis.audit(target, reference, options)
        judged = suspects.add_to_audit(result, target, inputs.names[0])
    result["requirements"] = requirements.check(required, result)
    page = comparison_page(result) if compare else audit_page(result, some(inputs.names, 3))
    return Audit(result, page, inputs, judged)


def audit(
    predictions: Any,
    labels: Any = None,
    *,
    by: Any = None,
    reference: Any = None,
    reference_labels: Any = None,
    compare: bool = False,
    require: str | Sequence[str] = (),
    class_names: Sequence[str] | None = None,
    scores: str | None = None,
    scores_key: str | None = None,
    labels_key: str | None = None,
    risk: float = Options.risk,
    coverage: float = Options.coverage,
    bins: int = Options.bins,
    agreement_temperature: bool = False,
) -> Audit:
    """Measures how far a classifier's predictions can be trusted.

    Arguments that are not described here are the flags of `agls audit` with the same names.

    Args:
        predictions: a NumPy, JAX or torch array, a pandas or Polars DataFrame, a dict of arrays or
            a path. A list of these holds an ensemble's members.
        labels: class indices or names in any of those forms, or the name of a table's column.
        by: what to slice by: a column's name or several, or values for each example, alone or in
            a dict by name.
        compare: `predictions` is a list of rival models, or a dict of them by name. The first is
            the one to beat.
        require: conditions such as "ece<0.03". One that fails raises nothing: see `Audit.passed`.
        class_names: what an array's columns stand for, in order, if the labels are names.

    Raises:
        InputError: for input that cannot be read, or that could be read in two ways.
    """
    if not isinstance(compare, bool):
        raise InputError("compare= takes True: give the models as audit([old, new], compare=True)")
    if arguments.names_a_column(labels):
        labels, labels_key = None, labels
    reference_labels_key = None
    if arguments.names_a_column(reference_labels):
        reference_labels, reference_labels_key = None, reference_labels
    if isinstance(class_names, str):
        class_names = split_names(class_names)
    inputs = Inputs(
        arguments.sources("predictions", predictions, rivals=compare),
        arguments.sources("labels", labels),
        arguments.sources("reference", reference),
        arguments.sources("reference_labels", reference_labels),
        ReadOptions(
            scores=scores,
            scores_key=scores_key,
            labels_key=labels_key,
            class_names=None if class_names is None else list(map(str, class_names)),
        ),
        *arguments.slicing(by),
        titles=list(map(str, predictions)) if compare and isinstance(predictions, Mapping) else (),
        reference_labels_key=reference_labels_key,
    )
    required = [require] if isinstance(require, str) else require or ()
    options = Options(risk, coverage, bins, agreement_temperature)
    return audit_inputs(inputs, options, compare, required)
