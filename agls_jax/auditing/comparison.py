"""Rival models on the same examples: each later one against the first."""

from collections.abc import Iterator, Sequence

import numpy as np

from agls_jax.auditing import analysis, slices, verdict
from agls_jax.auditing.intervals import Interval, paired_intervals
from agls_jax.auditing.sample import Sample
from agls_jax.auditing.verdict import Finding, Result, Tone, finding, points
from agls_jax.files.writing import to_plain
from agls_jax.wording import count, some


def _examples(first: Sample, rival: Sample, chosen: np.ndarray) -> list[Result]:
    return [
        {
            "row": row,
            "id": None if first.ids is None else str(first.ids[row]),
            "label": first.class_name(first.labels[row]),
            "before": first.class_name(first.outputs.predicted[row]),
            "after": rival.class_name(rival.outputs.predicted[row]),
        }
        for row in np.flatnonzero(chosen).tolist()
    ]


def _classes_hurt(first: Sample, rival: Sample, copies: float) -> list[Result]:
    """The classes whose recall clearly fell, allowing for how many classes are looked at."""
    classes, group, sizes = np.unique(first.labels, return_inverse=True, return_counts=True)
    before, after = first.correct, rival.correct
    fixed, broken = (
        np.bincount(group[rows], minlength=len(classes))
        for rows in (after > before, after < before)
    )
    hurt = [
        {"class": first.class_name(classes[k]), "change": (fixed[k] - broken[k]) / sizes[k]}
        for k in np.flatnonzero(slices.hurt(fixed, broken, copies))
    ]
    return sorted(hurt, key=lambda row: row["change"])


def _against(first: Sample, rival: Sample, old: Result, new: Result, bins: int) -> Result:
    labelled = first.has_labels
    by_class = labelled and first.has_classes
    before, after = old["metrics"], new["metrics"]
    return {
        "changes": {
            name: None if None in (before[name], value) else value - before[name]
            for name, value in after.items()
        },
        "intervals": paired_intervals(first.labelled, rival.labelled, bins) if labelled else {},
        "changed": np.count_nonzero(first.outputs.predicted != rival.outputs.predicted),
        "fixed": _examples(first, rival, rival.correct & ~first.correct) if labelled else None,
        "broken": _examples(first, rival, first.correct & ~rival.correct) if labelled else None,
        "classes_hurt": _classes_hurt(first.labelled, rival.labelled, first.copies)
        if by_class
        else [],
    }


def _judge(interval: Interval, rises: Tone, falls: Tone) -> Tone:
    return rises if interval[0] > 0 else falls if interval[1] < 0 else "plain"


def _slices_hurt(model: Result) -> Iterator[Finding]:
    rows = [row for row in model["slices"] if row["labelled"]]
    hurt = sorted((r for r in rows if r["hurt"]), key=lambda r: r["accuracy_change_interval"][1])
    allowing = verdict.slice_caveats(model["slices"])
    if hurt:
        falls = [
            f"from {row['accuracy'] - row['accuracy_change']:.1%} to {row['accuracy']:.1%} where "
            f"{verdict.slice_name(row)}"
            for row in hurt
        ]
        headline = f"{model['name']} is clearly worse where {verdict.slice_name(hurt[0])}."
        yield finding("slice", "bad", headline, f"Accuracy falls {some(falls)}. {allowing}")
    elif rows:
        headline = f"{model['name']} is not clearly worse on any slice."
        yield finding("slice", "plain", headline, allowing)


def _findings(first: Result, model: Result) -> Iterator[Finding]:
    name, versus = model["name"], model["versus_first"]
    if versus["fixed"] is None:
        headline = f"{name} changes {versus['changed']:,} of the predictions of {first['name']}."
        detail = "Without labels, neither can be called better."
        yield finding("accuracy", "plain", headline, detail)
        return
    old, new = first["metrics"], model["metrics"]
    low, high = versus["intervals"]["accuracy"]
    tone = _judge([low, high], "good", "bad")
    word = {"good": "more", "bad": "less"}.get(tone, "not clearly more or less")
    detail = (
        f"{new['accuracy']:.1%} against {old['accuracy']:.1%}: "
        f"{points(versus['changes']['accuracy'], '+')} (95% interval {100 * low:+.1f} to "
        f"{100 * high:+.1f}). It fixes {len(versus['fixed']):,} examples and breaks "
        f"{len(versus['broken']):,}."
    )
    yield finding("accuracy", tone, f"{name} is {word} accurate than {first['name']}.", detail)
    if "ece" in versus["intervals"]:
        tone = _judge(versus["intervals"]["ece"], "bad", "good")
        word = {"good": "better", "bad": "worse"}.get(tone, "not clearly better or worse")
        own = verdict.calibration(model)["headline"]
        detail = f"ECE is {new['ece']:.3f} against {old['ece']:.3f}. {own}"
        yield finding("calibration", tone, f"{name} is {word} calibrated.", detail)
    if hurt := versus["classes_hurt"]:
        detail = ", ".join(f"'{row['class']}' ({points(row['change'], '+')})" for row in hurt[:5])
        headline = f"{name} is clearly worse on {count(len(hurt), 'class')}."
        yield finding("class", "bad", headline, f"Recall falls most for {detail}.")
    yield from _slices_hurt(model)


def compare(names: Sequence[str], samples: Sequence[Sample], bins: int) -> Result:
    """Compares samples whose rows and labels are aligned.

    The top level repeats the last model's `metrics`, `intervals` and `slices`.
    """
    parts = slices.cut(samples[0].columns)
    models = [
        {"name": name, **analysis.measure(sample, bins, parts), "versus_first": None}
        for name, sample in zip(names, samples, strict=True)
    ]
    for model, sample in zip(models[1:], samples[1:], strict=True):
        model["versus_first"] = to_plain(_against(samples[0], sample, models[0], model, bins))
        changes = to_plain(slices.changes(samples[0], sample, parts))
        model["slices"] = [row | more for row, more in zip(model["slices"], changes, strict=True)]
    warnings = [*analysis.input_warnings(*samples), *filter(None, [models[-1]["missing_labels"]])]
    warnings += analysis.slice_warnings(models[-1])
    findings = [found for model in models[1:] for found in _findings(models[0], model)]
    return {
        "format_version": analysis.FORMAT_VERSION,
        **{key: models[-1][key] for key in ("metrics", "intervals", "slices")},
        "models": models,
        "warnings": warnings,
        "verdict": verdict.warnings(warnings) + findings + verdict.unused_columns(models[0]),
    }
