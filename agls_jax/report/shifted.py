"""What a run's page and closing output say of the sets of `data.shifted`."""

from collections.abc import Iterator

from agls_jax.auditing.intervals import wilson
from agls_jax.auditing.verdict import Finding, Result, finding
from agls_jax.metrics.calibration import reliability
from agls_jax.posthoc.estimators import labels_refute
from agls_jax.report import panels
from agls_jax.report.cells import table_of
from agls_jax.report.page import Section, Table
from agls_jax.report.saved_run import SavedRun
from agls_jax.runs.folder import SHIFTED
from agls_jax.wording import count

_METRICS = ("accuracy", "member_accuracy", "hard_agreement", "ece", "auroc")
_CLEAR_RISE = 0.03  # In ECE.
_LEAST_IN_A_BIN = 10
_NOTE = (
    "The saved model, after any temperature. answered is the share that it is sure enough of, "
    "and risk the share of those answers that are wrong."
)


def findings(summary: Result) -> Iterator[Finding]:
    for name, figures in summary.get("shifted", {}).items():
        saved, test, rule = figures["calibrated"], summary["calibrated"], summary["abstention"]
        low, high = figures["accuracy_interval"]
        headline = (
            f"On the shifted set {name}, accuracy is {saved['accuracy']:.3f} (95% interval "
            f"{low:.3f} to {high:.3f}) and ECE {saved['ece']:.3f}."
        )
        details, failed = [], False
        if test:
            details.append(f"The test set gives {test['accuracy']:.3f} and {test['ece']:.3f}.")
            failed = saved["ece"] > test["ece"] + max(_CLEAR_RISE, figures["ece_noise_limit"])
            accuracies = saved["accuracy"], figures["examples"], test["accuracy"]
            fell = labels_refute(*accuracies, summary["data"]["test"]["examples"])
            failed |= fell and saved["accuracy"] < test["accuracy"]
        risk = figures["abstention"]["test_risk"]
        if (risk or 0) > rule["risk"]:
            answered = round(figures["abstention"]["test_coverage"] * figures["examples"])
            details.append(f"Of its {count(answered, 'answer')}, {risk:.1%} are wrong.")
            if rule["threshold"] is not None:
                failed |= wilson(round(risk * answered), answered)[0] > rule["risk"]
                details.append(f"The threshold was fitted for {100 * rule['risk']:g}%.")
        agreement, member, size = (
            saved["hard_agreement"],
            saved["member_accuracy"],
            figures["examples"],
        )
        if agreement is not None and labels_refute(agreement, size, member, size):
            details.append(
                f"Agreement would mislead here: it is {agreement:.3f}, and a member scores "
                f"{member:.3f}."
            )
        yield finding("shifted", "bad" if failed else "plain", headline, " ".join(details))


def tables(summary: Result) -> list[Table]:
    """A row for the test set, and one for each shifted set."""
    if not (sets := summary.get("shifted")):
        return []
    named = list(sets.items())
    if summary["calibrated"]:
        named.insert(0, ("the test set", summary | summary["data"]["test"]))
    rows = [
        [
            name,
            each["examples"],
            *(each["calibrated"][metric] for metric in _METRICS),
            *(each["abstention"][key] for key in ("test_coverage", "test_risk")),
        ]
        for name, each in named
    ]
    header = ("set", "examples", "accuracy", "member", "agreement", "ECE", "AUROC")
    return [table_of((*header, "answered", "risk"), rows, note=_NOTE)]


def _reliability(run: SavedRun, name: str) -> panels.Curve | None:
    sample = run.sample(name, run.summary["temperature"]["value"])
    if sample is None or (confidence := sample.outputs.confidence) is None:
        return None
    bins = reliability(confidence, sample.outputs.predicted == sample.labels)
    full = bins.examples >= min(_LEAST_IN_A_BIN, bins.examples.max())
    return panels.Curve(bins.confidence[full].tolist(), bins.accuracy[full].tolist())


def _by_round(run: SavedRun, name: str | None) -> panels.Curve | None:
    rows = [row if name is None else row["shifted"][name] for row in run.rounds]
    if len(rows) < 2 or "accuracy" not in rows[0]:
        return None
    return panels.Curve([row["round"] for row in run.rounds], [row["accuracy"] for row in rows])


def section(run: SavedRun) -> Section:
    if not (names := list(run.summary.get("shifted", ()))):
        return Section("Shifted sets")
    plots = panels.plot(
        "shifted_reliability",
        "Reliability under shift",
        "The saved model. Under the diagonal it is over-confident. Bins of under "
        f"{_LEAST_IN_A_BIN} examples are left out.",
        panels.Frame("Confidence", "Accuracy", diagonal=True),
        {"the test set": _reliability(run, "test")}
        | {name: _reliability(run, SHIFTED + name) for name in names},
    )
    plots += panels.plot(
        "shifted_accuracy_by_round",
        "Accuracy by round under shift",
        "Round 0 is the baseline.",
        panels.Frame("Round", "Accuracy", whole=True),
        {"the test set": _by_round(run, None)} | {name: _by_round(run, name) for name in names},
    )
    text = "Their labels were only scored: no model, round, temperature or threshold used them."
    return Section("Shifted sets", [text], plots, tables(run.summary))
