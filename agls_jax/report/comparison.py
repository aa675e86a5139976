"""The page that sets rival models side by side."""

from collections.abc import Sequence

from agls_jax.auditing.intervals import LIMITS
from agls_jax.auditing.verdict import Finding, Result, finding, sentence
from agls_jax.report import audit, audit_tables, many_rivals, panels, slices
from agls_jax.report.abbreviation import LONGEST_NAME, SHORT_NAME, abbreviate, listed
from agls_jax.report.page import Page, Plot, Section, Table, Tile, number, percent, span
from agls_jax.report.panels import Curve, Frame
from agls_jax.wording import some

_EXAMPLE_ROWS = 200
_MOST_IN_FULL = 3  # More models than this are summed up, and their own tables folded.
_MOST_TILES = 6
_INPUT = "How the input was read"


def _metrics(first: Result, model: Result, named: bool) -> Table:
    versus = model["versus_first"]
    rows = [
        [
            name,
            number(first["metrics"][name]),
            number(value),
            number(versus["changes"][name], sign="+"),
            span(versus["intervals"].get(name), sign="+"),
        ]
        for name, value in model["metrics"].items()
        if (value, first["metrics"][name]) != (None, None)
    ]
    clear = {name for name, (low, high) in versus["intervals"].items() if low > 0 or high < 0}
    names = [first["name"], model["name"]]
    names = names if named and max(map(len, names)) <= SHORT_NAME else ["the first", "this one"]
    return Table(
        ["metric", *names, "change", "95% paired interval"],
        rows,
        f"{model['name']} against {first['name']}",
        f"Marked rows have an interval that leaves out 0. {sentence(LIMITS)}",
        [index for index, row in enumerate(rows) if row[0] in clear],
    )


def _classes(models: list[Result]) -> list[Table]:
    recalls = [{row["class"]: row["recall"] for row in model["classes"]} for model in models]
    sizes = {row["class"]: row["examples"] for row in models[0]["classes"] if row["examples"]}
    change = {name: recalls[-1][name] - recalls[0][name] for name in sizes}
    names = sorted(sizes, key=change.__getitem__)[: audit_tables.MAX_CLASS_ROWS]
    hurt = {row["class"] for model in models[1:] for row in model["versus_first"]["classes_hurt"]}
    rows = [
        [
            name,
            f"{sizes[name]:,}",
            *(number(r[name], 3) for r in recalls),
            number(change[name], 3, "+"),
        ]
        for name in names
    ]
    header = ["class", "examples", *(model["name"] for model in models), "last - first"]
    note = "The greatest fall comes first. Marked classes fell by more than chance explains."
    marked = [index for index, name in enumerate(names) if name in hurt]
    title = "Each model's recall" * (len(models) > _MOST_IN_FULL)
    return [Table(header, rows, title, note, marked, folded=bool(title))] if rows else []


def _examples(model: Result, outcome: str) -> list[Table]:
    found = model["versus_first"][outcome]
    if not found:
        return []
    key = "row" if found[0]["id"] is None else "id"
    columns = [key, "label", "before", "after"]
    rows = [[str(example[column]) for column in columns] for example in found[:_EXAMPLE_ROWS]]
    note = "Rows count from 0. " * (key == "row")
    note += f"A list stops at {_EXAMPLE_ROWS} examples." * (len(found) > _EXAMPLE_ROWS)
    return [Table(columns, rows, f"{len(found):,} {outcome} by {model['name']}", note, folded=True)]


def _changed(model: Result) -> list[str]:
    lines = []
    for outcome in ("broken", "fixed"):
        if found := model["versus_first"][outcome]:
            names = [example["id"] or f"row {example['row']}" for example in found]
            lines.append(f"{outcome.capitalize()} by {model['name']}: {some(names)}.")
    return lines


def plots(models: list[Result]) -> list[Plot]:
    known = {m["name"]: m["curves"] for m in models if "reliability" in m["curves"]}
    bins = {name: curves["reliability"] for name, curves in known.items()}
    risks = {name: curves["hard_risk"] for name, curves in known.items()}
    return [
        *panels.plot(
            "reliability",
            "Reliability",
            "Below the diagonal is over-confident.",
            Frame("Confidence", "Accuracy", diagonal=True),
            {name: Curve(each["confidence"], each["accuracy"]) for name, each in bins.items()},
        ),
        *panels.plot(
            "hard_risk",
            "Risk against coverage",
            "Lower is better.",
            Frame("Coverage", "Error rate of the answers"),
            {name: Curve(c["coverage"], c["risk"]["confidence"]) for name, c in risks.items()},
        ),
    ]


def _in_one_fold(title: str, tables: Sequence[Table]) -> list[Table]:
    """Joins the tables that have the same columns. A new first column has their titles."""
    joined: dict[tuple[str, ...], Table] = {}
    for table in tables:
        old = joined.get(key := tuple(table.header), Table([], []))
        rows = [*old.rows, *([table.title, *row] for row in table.rows)]
        marked = [*old.marked, *(len(old.rows) + place for place in table.marked)]
        note = max(old.note, table.note, key=len)
        joined[key] = Table(["", *key], rows, title, note, marked, folded=True)
    return list(joined.values())


def _cut(models: list[Result]) -> list[Result]:
    """The models, with long names abbreviated to where they differ."""
    names = abbreviate([model["name"] for model in models], LONGEST_NAME)
    return [model | {"name": name} for model, name in zip(models, names, strict=True)]


def findings(result: Result) -> list[Finding]:
    """The verdict. With many models, a summary replaces the findings on each."""
    if len(result["models"]) <= _MOST_IN_FULL:
        return result["verdict"]
    rest = [each for each in result["verdict"] if each["topic"] not in many_rivals.TOPICS]
    if len(texts := [each["detail"] for each in rest if each["topic"] == "warning"]) > 1:
        rest = [each for each in rest if each["topic"] != "warning"]
        detail = f"{texts[0]} The others are under '{_INPUT}'."
        rest.insert(0, finding("warning", "bad", f"{len(texts)} warnings.", detail))
    return [*rest, *many_rivals.findings(_cut(result["models"]))]


def sections(models: list[Result]) -> list[Section]:
    first, *rivals = models
    many, by_slice = len(models) > _MOST_IN_FULL, slices.comparison_section(models)
    tables = [_metrics(first, model, named=not many) for model in rivals]
    changed = [line for model in rivals for line in _changed(model)]
    examples = [t for m in rivals for kind in ("broken", "fixed") for t in _examples(m, kind)]
    if many:
        tables = [many_rivals.table(models), *_in_one_fold("Each metric's change", tables)]
        changed, examples = [], _in_one_fold("Each model's examples", examples)
        hurt = [any(row["hurt"] for row in model["slices"]) for model in rivals]
        drawn = [plot for plot, shown in zip(by_slice.plots, hurt, strict=False) if shown]
        folded = _in_one_fold("Each model's slices", by_slice.tables)
        by_slice = Section(by_slice.title, (), drawn[:_MOST_IN_FULL], folded)
    return [
        Section("Side by side", plots=plots(models), tables=tables),
        by_slice,
        Section("Recall by class", tables=_classes(models)),
        Section("Examples fixed and broken", changed, tables=examples),
    ]


def comparison_page(result: Result) -> Page:
    models, names = _cut(result["models"]), [model["name"] for model in result["models"]]
    notes = [
        line
        for model in models
        for line in (*model["input"]["notes"], *audit_tables.left_out(model))
    ]
    full = [[m["name"], name] for m, name in zip(models, names, strict=True) if m["name"] != name]
    in_full = [Table(["here", "in full"], full, "The models' names", folded=True)] * bool(full)
    few, short = len(models) <= _MOST_IN_FULL, [model["name"] for model in models]
    notes = list(dict.fromkeys(notes))
    if not few:
        notes = [*map(sentence, result["warnings"][1:]), *many_rivals.notes(notes, len(models))]
    return Page(
        f"Comparison of {listed(short) if few else f'{len(models)} models'}",
        f"{len(models)} rival models, each against the first: "
        f"{audit.describe_examples(models[0]['input'])}.",
        findings(result),
        [
            Tile(
                model["name"],
                percent(figures["accuracy"]),
                f"accuracy; ECE {number(figures['ece'], 3)}",
            )
            for model in models
            if (figures := model["metrics"])["accuracy"] is not None and len(models) <= _MOST_TILES
        ],
        [
            Section("Requirements", tables=audit_tables.requirements(result)),
            *sections(models),
            Section(_INPUT, notes, tables=in_full),
        ],
        alerts=audit.gate(result),
    )
