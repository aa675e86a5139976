"""A comparison of many models, summed up in one table and a few findings."""

import collections
from collections.abc import Iterator, Sequence

from agls_jax.auditing.verdict import Finding, Result, Tone, finding
from agls_jax.report.abbreviation import listed
from agls_jax.report.page import MISSING, Table, number, span
from agls_jax.wording import count

TOPICS = ("accuracy", "calibration", "class", "slice")  # Of the findings that these replace.


def _side(model: Result, metric: str) -> int:
    """1 if the metric clearly rose from the first model's, -1 if it clearly fell, and else 0."""
    low, high = model["versus_first"]["intervals"].get(metric, (0, 0))
    return (low > 0) - (high < 0)


def _names(models: Sequence[Result]) -> str:
    return listed([model["name"] for model in models])


def _tally(models: Sequence[Result], topic: str, metric: str, better: int) -> Finding:
    first, *rivals = models
    known = [model for model in rivals if metric in model["versus_first"]["intervals"]]
    known.sort(key=lambda model: -better * model["metrics"][metric])
    ahead, behind = ([m for m in known if _side(m, metric) == side] for side in (better, -better))
    headline = (
        f"In {topic}, {first['name']} is clearly behind {len(ahead)} of "
        f"{count(len(known), 'rival')}, and clearly ahead of {len(behind)}."
    )
    detail = f"The best: {_names(ahead)}. " * bool(ahead)
    detail += f"The worst: {_names(behind[::-1])}." * bool(behind)
    tone: Tone = "plain" if bool(ahead) == bool(behind) else "good" if ahead else "bad"
    return finding(topic, tone, headline, detail.strip())


def findings(models: Sequence[Result]) -> Iterator[Finding]:
    first, *rivals = models
    if rivals[0]["versus_first"]["fixed"] is None:
        changed = [model["versus_first"]["changed"] for model in rivals]
        headline = (
            f"The rivals change {min(changed):,} to {max(changed):,} of the predictions of "
            f"{first['name']}."
        )
        yield finding("accuracy", "plain", headline, "Without labels, none can be called better.")
        return
    yield _tally(models, "accuracy", "accuracy", 1)
    if any("ece" in model["versus_first"]["intervals"] for model in rivals):
        yield _tally(models, "calibration", "ece", -1)
    hurt = {
        "class": [model for model in rivals if model["versus_first"]["classes_hurt"]],
        "slice": [model for model in rivals if any(row["hurt"] for row in model["slices"])],
    }
    for topic, found in hurt.items():
        if found:
            headline = f"Some {topic} is clearly worse under {count(len(found), 'rival')}."
            yield finding(topic, "bad", headline, f"{_names(found)}.")
    detail = "Among many rivals, some pass one by chance, and the best one's figure is too high."
    yield finding("rivals", "plain", "Each 95% interval is for one pair of models.", detail)


def notes(lines: Sequence[str], models: int) -> list[str]:
    """Says once what was noted of every model's file, as `FILE: note`."""
    tails = collections.Counter(line.partition(": ")[2] for line in lines)
    alike = [tail for tail, times in tails.items() if tail and times == models]
    rest = [line for line in lines if line.partition(": ")[2] not in alike]
    return [*(f"Every model: {tail}" for tail in alike), *rest]


def _row(model: Result) -> list[str]:
    versus, figures = model["versus_first"] or {}, model["metrics"]
    counts = (versus.get(key) for key in ("fixed", "broken"))
    return [
        model["name"],
        number(figures["accuracy"]),
        span(versus.get("intervals", {}).get("accuracy"), sign="+") or MISSING,
        *(MISSING if found is None else f"{len(found):,}" for found in counts),
        number(figures["ece"]),
        number(figures["auroc"]),
        f"{versus['changed']:,}" if versus else MISSING,
    ]


def table(models: Sequence[Result]) -> Table:
    header = ["model", "accuracy", "its change", "fixed", "broken", "ece", "auroc", "changed"]
    note = (
        "Changes are from the first model, as 95% paired intervals. Marked rows have one that "
        "leaves out 0. The last column counts the predictions that differ."
    )
    marked = [place for place, model in enumerate(models) if place and _side(model, "accuracy")]
    return Table(header, list(map(_row, models)), "Each model", note, marked)
