"""The known layouts of a table of predictions. To read another, add a row to `LAYOUTS`."""

from collections.abc import Callable

import numpy as np

from agls_jax.errors import InputError
from agls_jax.files.table_layout import name_key
from agls_jax.predictions import class_indices, known_names
from agls_jax.predictions.columns import Columns, Role
from agls_jax.predictions.feature_columns import are_features
from agls_jax.predictions.known_names import CONFIDENCE, SCORES, kind_of
from agls_jax.predictions.raw import is_whole


def _one_hot_labels(columns: Columns) -> list[int]:
    for name, group in columns.families().items():
        beside_scores = name in known_names.LABELS and len(group) < len(columns.numeric())
        if beside_scores and np.isin([columns.numbers[i] for i in group], (0, 1)).all():
            return group
    return []


def _ranked_classes(columns: Columns) -> list[int]:
    """Top-k classes, as indices before names. Without scores, their header must say so."""
    for group in sorted(columns.lists, key=lambda x: class_indices.has_words(columns.sample(x))):
        sure = columns.words(group[0]) & (known_names.RANK_WORDS - known_names.PREDICTED_WORDS)
        if set(group) <= set(columns.free) and (sure or _scores_beside(columns, group)):
            return group
    return []


def _scores_beside(columns: Columns, classes: list[int]) -> list[int]:
    for name, group in columns.blocks():
        named = known_names.words(name) & known_names.SCORE_WORDS
        if named and group not in columns.lists and len(group) == len(classes):
            return group
    return []


def _ranked_scores(columns: Columns) -> list[int]:
    predicted = columns.roles["predicted"]
    return _scores_beside(columns, predicted) if predicted in columns.lists else []


def _names_of_indices(columns: Columns) -> list[int]:
    """The names beside predicted indices, which timm calls 'label'."""
    predicted = columns.roles["predicted"]
    if predicted in columns.lists:
        others = [group for group in columns.lists if set(group) <= set(columns.free)]
        return next((group for group in others if len(group) == len(predicted)), [])
    names = columns.named(("label",))
    if not (names and predicted) or columns.header[predicted[0]] != "index":
        return []
    indices, texts = columns.samples[predicted[0]], columns.samples[names[0]]
    follow = len(set(zip(indices, texts, strict=True))) == len(set(indices))
    return names if follow and columns.has_words(names[0]) else []


def _prediction(columns: Columns) -> list[int]:
    named = columns.named(known_names.PREDICTED) if len(columns.roles["scores"]) < 2 else []
    return [i for i in named if not columns.is_list(i)]


def _predictions_by_word(columns: Columns) -> list[int]:
    """Columns such as vit_pred; but pred_cat,pred_dog with one sum in every row are scores."""
    group = [i for i in columns.free if known_names.says_predicted(columns.header[i])]
    if columns.chosen - {"labels"} or any(map(columns.has_fractions, group)):
        return []
    if group in columns.families().values():
        return group if np.ptp(sum(columns.numbers[i] for i in group)) else []
    return group


def _truth_of_prediction(columns: Columns) -> list[int]:
    subjects = [columns.words(i) - known_names.PREDICTED_WORDS for i in columns.roles["predicted"]]
    truths = [i for i in columns.free if columns.words(i) & known_names.TRUTH_WORDS]
    truths = [i for i in truths if not columns.has_fractions(i)]
    return [i for i in truths if columns.words(i) - known_names.TRUTH_WORDS in subjects][:1]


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


def _named_by_labels(columns: Columns) -> list[int]:
    """Columns named after the labels, if they sum to 1, which shows that no class is missing."""
    labels = set(map(name_key, class_indices.distinct([columns.label_sample()])))
    group = [i for i in columns.numeric() if name_key(columns.header[i]) in labels - {""}]
    return group if len(group) > 1 and columns.sum_to_one(group) else []


def _named_list(columns: Columns) -> list[int]:
    telling = known_names.SCORE_WORDS | known_names.PREDICTED_WORDS
    named = [i for i in columns.free if columns.is_list(i) and columns.words(i) & telling]
    return sorted(named, key=lambda i: columns.keys[i] not in SCORES)[:1]


def _family_of_most_columns(columns: Columns) -> list[int]:
    numeric = columns.numeric()
    all_whole = not columns.fractional(numeric)
    names = [n for n, group in columns.families().items() if all_whole or columns.fractional(group)]
    group = _only_family(columns, names)
    return group if 2 * len(group) > len(numeric) and not are_features(columns, group) else []


def _other_list(columns: Columns) -> list[int]:
    return [i for i in columns.free if columns.is_list(i) and not are_features(columns, [i])][:1]


def _named_score(columns: Columns) -> list[int]:
    others = columns.fractional(columns.numeric())
    alone = columns.roles["predicted"] or len(others) < 2 or are_features(columns, others)
    return columns.named((*CONFIDENCE, *SCORES)) if alone else []


def _confidence_by_word(columns: Columns) -> list[int]:
    fractional = columns.fractional(columns.numeric())
    group = [i for i in fractional if known_names.says_confidence(columns.header[i])]
    return group if len(group) == len(columns.roles["predicted"]) == 1 else []


def _lone_column(columns: Columns) -> list[int]:
    unknown = len(columns.free) == 1 and columns.keys[columns.free[0]] not in known_names.ALL
    return list(columns.free) if unknown and not columns.roles["predicted"] else []


def _other_numbers(columns: Columns) -> list[int]:
    """Columns named after their classes, without those that cannot be scores, such as an age."""
    numeric = columns.numeric()
    fractional = columns.fractional(numeric)
    if columns.roles["predicted"] and (len(fractional) < 2 or are_features(columns, fractional)):
        return []
    if not fractional or not columns.table.header:
        return numeric
    unit = [i for i in numeric if np.nanmax(abs(columns.numbers[i]), initial=0) <= 1]
    if columns.sum_to_one(unit):
        return unit
    if len(columns.table) < 10 and len(fractional) > 1:  # A few scores may be whole by chance.
        largest = np.nanmax(np.abs([columns.numbers[i] for i in fractional]))
        return [i for i in numeric if not (abs(columns.numbers[i]) > 4 * largest).any()]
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
        truths = set(columns.samples[labels[0]])
        others = columns.named(known_names.PLAIN_LABELS)
        return [i for i in others if "label" in columns.keys[i] or truths & set(columns.samples[i])]
    predicts = columns.table.header and (not scores or _is_confidence(columns, *labels, *scores))
    return list(labels) if predicts else []


def _is_confidence(columns: Columns, label: int, score: int) -> bool:
    """Whether `score` is the confidence of the class in `label`, rather than class 1's score."""
    name = columns.keys[score]
    if name not in known_names.TOP_SCORES or columns.is_list(score):
        return False
    if "abstain" in columns.keys or len(set(columns.samples[label]) - {"", "-1", "NA"}) > 2:
        return True
    values = columns.table.numbers([score])  # All of them: a sample can miss a rare class.
    if name == "logit" or not values.min() >= 0.5:
        return False
    likely = columns.wanted.given is not None or columns.has_words(label)
    return likely or name in CONFIDENCE or (name == "score" and len(values) >= 20)


def _outcomes(columns: Columns) -> list[int]:
    main = columns.roles["scores"] or columns.roles["predicted"]
    single = len(main) == 1 and not columns.is_list(main[0])
    return columns.named(known_names.CORRECT) if single and not columns.roles["labels"] else []


# A role, and a function that returns its columns if the table has this layout, or else none. Rows
# are tried in order until their role is filled, and each sees the roles that those above gave.
LAYOUTS: tuple[tuple[Role, Callable[[Columns], list[int]]], ...] = (
    ("predicted", _ranked_classes),  # "[2 0 1]"  index_0,index_1  top1_label,top2_label
    ("scores", _ranked_scores),  # "[0.7 0.2 0.1]"  prob_0,prob_1  top1_prob,top2_prob
    ("predicted", _prediction),  # y_pred  filename,index,prob  output.label,output.score
    ("predicted", _predictions_by_word),  # predicted_digit  resnet_pred,vit_pred
    ("names", _names_of_indices),  # filename,index,label,prob
    ("labels", lambda columns: columns.named(known_names.LABELS)),  # y_true
    ("labels", _one_hot_labels),  # y_0,y_1,y_2
    ("labels", _truth_of_prediction),  # actual_digit,predicted_digit
    ("scores", _family_named_as_scores),  # logit_0,logit_1  P(cat),P(dog)
    ("scores", _probabilities),  # any names, over rows that sum to 1
    ("scores", _named_list),  # probs: "[0.1, 0.9]"
    ("scores", _named_by_labels),  # cat,dog,height,label
    ("scores", _family_of_most_columns),  # V1,V2,V3
    ("scores", _other_list),  # "[0.1, 0.9]"
    ("scores", _named_score),  # confidence
    ("scores", _confidence_by_word),  # prediction,Confidence Score  prediction,prob_spam
    ("scores", _lone_column),  # species
    ("scores", _other_numbers),  # cat,dog,age
    ("labels", _labels_without_header),  # 0.1,0.9,1
    ("predicted", _label_as_prediction),  # id,label  label,confidence  true_label,label
    ("correct", _outcomes),  # confidence,correct
)


def assign_roles(columns: Columns) -> None:
    """Fills the roles for which the user chose no columns."""
    for role, find in LAYOUTS:
        if not columns.roles[role]:
            columns.assign(role, find(columns))
