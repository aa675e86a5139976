"""The lists that `agls suggest` writes, once filled in. Neither kind is a fair sample."""

import dataclasses
import shlex
from pathlib import Path

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files.data_table import DataTable
from agls_jax.files.label_lists import AS_WRITTEN, CHECK, LEARN, PURPOSE, SUSPECT_COLUMNS
from agls_jax.files.table_layout import name_key
from agls_jax.predictions.known_names import quoted
from agls_jax.predictions.raw import RawLabels, map_values

DESIGN = ("weight", "stratum", "stratum_size", "stratum_draws", "pile_size", "list_size")
LIST = "list"  # The column that tells one draw from another.
DRAW_ONE = "agls suggest RUN PILE --purpose=check --count=100 --out=check.csv"


@dataclasses.dataclass
class CheckList(RawLabels):
    """A `check` list. `ids` are its paths, and `values` its labels as they were typed."""

    suggested: np.ndarray | None = None
    design: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # By column.
    others: int = 0  # Rows of other lists, which were left out.


def _purposes(table: DataTable) -> np.ndarray | None:
    """Each row's purpose, if `agls suggest` wrote the table. Other words are the user's own."""
    if len(table.find(DESIGN)) == len(DESIGN):  # Weights tell, whatever became of the purpose.
        weighted = np.any([np.array(table.column(i)) != "" for i in table.find(DESIGN)], axis=0)
        return np.where(weighted, CHECK, "")
    if not (found := table.find([PURPOSE])):
        return None
    cells = map_values(name_key, np.array(table.column(found[0])))
    words = set(cells.tolist()) - {""}
    only_ours = words <= {LEARN, CHECK} or table.find(["suggested"])
    return cells if only_ours and words & {LEARN, CHECK} else None


def are_suspects(table: DataTable) -> bool:
    return len(table.find(SUSPECT_COLUMNS)) == len(SUSPECT_COLUMNS)


def is_of_a_run(suspects: Path) -> bool:
    return (suspects.parent / AS_WRITTEN).is_file()


def _refuse_learn(table: DataTable) -> InputError:
    return InputError(
        f"{table.path} was chosen to learn from (purpose={LEARN}), so it is no fair sample, and "
        "every figure from it would mislead. It belongs in a run's data.labels. To measure "
        f"accuracy, fill in and audit the list of: {DRAW_ONE}"
    )


def refuse_as_predictions(table: DataTable) -> None:
    purposes = _purposes(table)
    if purposes is not None and CHECK not in purposes:
        raise _refuse_learn(table)
    if are_suspects(table) and is_of_a_run(table.path):
        scored = shlex.quote(str(table.path.parent / "predictions" / "cross_validated.npz"))
        raise InputError(
            f"{table.path} is a run's list of labels. For its predictions: agls audit {scored}"
        )
    if purposes is not None or are_suspects(table):
        labels = shlex.quote(f"--labels={table.path}")
        raise InputError(
            f"{table.path} is a list of labels. Give it beside the model's predictions, such as "
            f"'agls predict' writes: agls audit predictions.csv {labels}"
        )


def read(table: DataTable, labels_key: str | None) -> CheckList | None:
    """Returns a table's rows to check, or None for ordinary labels. Refuses a `learn` list."""
    if (purposes := _purposes(table)) is None:
        return None
    if not len(rows := np.flatnonzero(purposes == CHECK)):
        raise _refuse_learn(table)
    label = name_key(labels_key) if labels_key and table.find([name_key(labels_key)]) else "label"
    if lacking := [name for name in ("path", label, *DESIGN, LIST) if not table.find([name])]:
        raise InputError(
            f"{table.path} is a weighted sample, and cannot be read without {quoted(lacking)}: "
            "keep every column that 'agls suggest' wrote"
        )
    text = {name_key(name): np.array(table.column(i))[rows] for i, name in _named(table)}
    if len(lists := sorted(set(text[LIST].tolist()))) > 1:
        raise InputError(
            f"{table.path} joins the lists {quoted(lists)}, each with weights of its own: audit "
            "them one at a time, or draw one list with a larger --count"
        )
    numbers = table.numbers([table.find([name])[0] for name in DESIGN])[rows]
    return CheckList(
        table.path,
        text["path"],
        table.lines and [table.lines[row] for row in rows.tolist()],
        values=text[label],
        suggested=text.get("suggested"),
        design=dict(zip(DESIGN, numbers.T, strict=True)),
        others=len(table) - len(rows),
    )


def _named(table: DataTable) -> list[tuple[int, str]]:
    """Each column and its name, last first, so that the first of two of one name counts."""
    return list(enumerate(table.header or ()))[::-1]
