"""The page that sets rival models side by side."""

from agls_jax.auditing.intervals import LIMITS
from agls_jax.auditing.verdict import Result, sentence
from agls_jax.report import audit, audit_tables, slices
from agls_jax.report.audit_plots import rival_plots
from agls_jax.report.page import Page, Section, Table, Tile, number, percent, span
from agls_jax.wording import some

_EXAMPLE_ROWS = 200


def _metrics(first: Result, model: Result) -> Table:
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
    return Table(
        ["metric", first["name"], model["name"], "change", "95% paired interval"],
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
    return [Table(header, rows, note=note, marked=marked)] if rows else []


def _examples(model: Result, outcome: str) -> list[Table]:
    found = model["versus_first"][outcome]
    if not found:
        return []
    key = "row" if found[0]["id"] is None else "id"
    columns = [key, "label", "before", "after"]
    rows = [[str(example[column]) for column in columns] for example in found[:_EXAMPLE_ROWS]]
    note = "Rows count from 0. " * (key == "row")
    note += f"These are the first {_EXAMPLE_ROWS}." * (len(found) > _EXAMPLE_ROWS)
    return [Table(columns, rows, f"{len(found):,} {outcome} by {model['name']}", note, folded=True)]


def _changed(model: Result) -> list[str]:
    lines = []
    for outcome in ("broken", "fixed"):
        if found := model["versus_first"][outcome]:
            names = [example["id"] or f"row {example['row']}" for example in found]
            lines.append(f"{outcome.capitalize()} by {model['name']}: {some(names)}.")
    return lines


def sections(result: Result) -> list[Section]:
    first, *rivals = models = result["models"]
    return [
        Section(
            "Side by side",
            plots=rival_plots({model["name"]: model["curves"] for model in models}),
            tables=[_metrics(first, model) for model in rivals],
        ),
        slices.comparison_section(models),
        Section("Recall by class", tables=_classes(models)),
        Section(
            "Examples fixed and broken",
            [line for model in rivals for line in _changed(model)],
            tables=[t for m in rivals for kind in ("broken", "fixed") for t in _examples(m, kind)],
        ),
    ]


def comparison_page(result: Result) -> Page:
    models = result["models"]
    notes = [
        line
        for model in models
        for line in (*model["input"]["notes"], *audit_tables.left_out(model))
    ]
    return Page(
        f"Comparison of {some([model['name'] for model in models], 3)}",
        f"{len(models)} rival models, each against the first: "
        f"{audit.describe_examples(models[0]['input'])}.",
        audit.gate(result) + result["verdict"],
        [
            Tile(
                model["name"],
                percent(figures["accuracy"]),
                f"accuracy; ECE {number(figures['ece'], 3)}",
            )
            for model in models
            if (figures := model["metrics"])["accuracy"] is not None
        ],
        [
            Section("Requirements", tables=audit_tables.requirements(result)),
            *sections(result),
            Section("How the input was read", list(dict.fromkeys(notes))),
        ],
    )
