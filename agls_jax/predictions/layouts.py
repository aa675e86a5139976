"""The known layouts of a table of predictions. To read another, add a row to `LAYOUTS`."""

from collections.abc import Callable

import numpy as np

from agls_jax.errors import InputError
from agls_jax.predictions import known_names
from agls_jax.predictions.columns import Columns, Role
from agls_jax.predictions.known_names import CONFIDENCE, SCORES, kind_of
from agls_jax.predictions.raw import is_whole


def _one_hot_labels(columns: Columns) -> list[int]:
    for name, group in columns.families().items():
        beside_scores = name in known_names.LABELS and len(group) < len(columns.numeric())
        if beside_scores and np.isin([columns.numbers[i] for i in group], (0, 1)).all():
            return group
    return []


def _prediction(columns: Columns) -> list[int]:
    return columns.named(known_names.PREDICTED) if len(columns.roles["scores"]) < 2 else []


def _only_family(columns: Columns, names: list[str]) -> list[int]:
    if len(names) > 1:
        raise InputError(
            f"{columns.table.path} has several sets of columns ({known_names.quoted(names)}): "
            "pick one with --scores-key=PREFIX, or save one file a member"
        )
    return columns.families()[names[0]] if names else []


def _family_named_as_scores(columns: Columns) -> list[int]:
    """Prefers logits, and a plain 'prob' to 'resnet_prob' and 'vit_prob', which are equals."""
    usual = (*SCORES, *CONFIDENCE)
    named = [name for name in columns.families() if kind_of(name) or name in usual]
    best = [name for name in named if kind_of(name) == "logits"] or named
    return _only_family(columns, [name for name in best if name in usual][:1] or best)


def _probabilities(columns: Columns) -> list[int]:
    numeric = columns.numeric()
    return numeric if len(numeric) > 1 and columns.sum_to_one(numeric) else []


def _family_of_most_columns(columns: Columns) -> list[int]:
    numeric = columns.numeric()
    all_whole = not columns.fractional(numeric)
    names = [n for n, group in columns.families().items() if all_whole or columns.fractional(group)]
    group = _only_family(columns, names)
    return group if 2 * len(group) > len(numeric) else []


def _lists(columns: Columns) -> list[int]:
    named_first = sorted(columns.free, key=lambda i: columns.keys[i] not in SCORES)
    return [i for i in named_first if columns.is_list(i)][:1]


def _named_score(columns: Columns) -> list[int]:
    alone = columns.roles["predicted"] or len(columns.fractional(columns.numeric())) < 2
    return columns.named((*CONFIDENCE, *SCORES)) if alone else []


def _lone_column(columns: Columns) -> list[int]:
    unknown = len(columns.free) == 1 and columns.keys[columns.free[0]] not in known_names.ALL
    return list(columns.free) if unknown and not columns.roles["predicted"] else []


def _other_numbers(columns: Columns) -> list[int]:
    """Columns named after their classes, without those that cannot be scores, such as an age."""
    numeric = columns.numeric()
    fractional = columns.fractional(numeric)
    if columns.roles["predicted"] and len(fractional) < 2:
        return [i for i in fractional if kind_of(columns.header[i])]
    if not fractional or not columns.table.header:
        return numeric
    unit = [i for i in numeric if np.nanmax(abs(columns.numbers[i]), initial=0) <= 1]
    if columns.sum_to_one(unit):
        return unit
    if len(columns.table) < 10 and len(fractional) > 1:  # Too few rows to tell.
        return numeric
    return [i for i in numeric if i in fractional or not columns.numbers[i].any()]


def _labels_without_header(columns: Columns) -> list[int]:
    """A first or last column of classes beside fractions."""
    scores, numbers = columns.roles["scores"], columns.numbers
    if columns.table.header or columns.chosen or (columns.sum_to_one(scores) and not columns.free):
        return []
    every = sorted(scores + columns.free)
    whole = [i for i in every if is_whole(numbers[i]) and not (numbers[i] < -1).any()]
    if len(whole) in (0, len(every)):
        return []
    whole = [i for i in whole if numbers[i].any()] or whole
    if len(whole) > 1 and len(columns.table) >= 10:
        raise InputError(
            f"{columns.table.path} has no header, so its columns of whole numbers are unclear: "
            "add one, such as label,prediction,confidence"
        )
    if whole not in (every[:1], every[-1:]):
        return []
    rest = [i for i in scores if i not in whole]  # Beside logits, zeros are a logit fixed at 0.
    return whole if numbers[whole[0]].any() or columns.sum_to_one(rest) else []


def _label_as_prediction(columns: Columns) -> list[int]:
    """A column called 'label', where the truth has a clearer name or seems to be absent."""
    labels, scores = columns.roles["labels"], columns.roles["scores"]
    if len(labels) != 1 or len(scores) > 1 or "labels" in columns.chosen:
        return []
    if columns.keys[labels[0]] in known_names.TRUE_LABELS:
        return columns.named(("labels", "label"))
    predicts = columns.table.header and (not scores or _is_confidence(columns, *labels, *scores))
    return list(labels) if predicts else []


def _is_confidence(columns: Columns, label: int, score: int) -> bool:
    """Whether `score` is the confidence of the class in `label`, rather than class 1's score."""
    name = columns.keys[score]
    if name not in (*CONFIDENCE, "score") or np.isnan(columns.numbers[score]).all():
        return False
    values = columns.table.numbers([score])  # All of them: a sample can miss a rare class.
    many = len(set(columns.samples[label]) - {"", "-1", "NA"}) > 2
    return many or (values.min() >= 0.5 and (name in CONFIDENCE or len(values) >= 20))


def _outcomes(columns: Columns) -> list[int]:
    main = columns.roles["scores"] or columns.roles["predicted"]
    single = len(main) == 1 and not columns.is_list(main[0])
    return columns.named(known_names.CORRECT) if single and not columns.roles["labels"] else []


# A role, and a function that returns its columns if the table has this layout, or else none. Rows
# are tried in order until their role is filled, and each sees the roles that those above gave.
LAYOUTS: tuple[tuple[Role, Callable[[Columns], list[int]]], ...] = (
    ("labels", lambda columns: columns.named(known_names.LABELS)),  # y_true
    ("labels", _one_hot_labels),  # y_0,y_1,y_2
    ("predicted", _prediction),  # y_pred
    ("scores", _family_named_as_scores),  # logit_0,logit_1  P(cat),P(dog)
    ("scores", _probabilities),  # any names, over rows that sum to 1
    ("scores", _family_of_most_columns),  # V1,V2,V3
    ("scores", _lists),  # "[0.1, 0.9]"
    ("scores", _named_score),  # confidence
    ("scores", _lone_column),  # species
    ("scores", _other_numbers),  # cat,dog,age  prediction,prob_spam
    ("labels", _labels_without_header),  # 0.1,0.9,1
    ("predicted", _label_as_prediction),  # id,label  label,confidence  true_label,label
    ("correct", _outcomes),  # confidence,correct
)


def assign_roles(columns: Columns) -> None:
    """Fills the roles for which the user chose no columns."""
    for role, find in LAYOUTS:
        if not columns.roles[role]:
            columns.assign(role, find(columns))
