"""Other tools' layouts, in every format and at every size."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from agls_jax.errors import InputError
from agls_jax.predictions import InMemory, read
from tests.predictions.samples import (
    CONFIDENCE,
    IDS,
    LABELS,
    LOGITS,
    NAMES,
    PREDICTED,
    PROBS,
    ROWS,
    SHUFFLE,
    STACK,
    changed,
    npy,
    npz,
    table,
)

ORDER = np.argsort(-PROBS)
SORTED = np.take_along_axis(PROBS, ORDER, 1)
UNNAMED = np.array(["LABEL_0", "LABEL_1", "LABEL_2"])
FEATURES = {f"x{k}": x for k, x in enumerate(np.random.default_rng(2).normal(size=(4, ROWS)))}


def numbered(pattern, values, start=0):
    return {pattern.format(k): column for k, column in enumerate(values.T, start)}


def records(names, k):
    return [
        [{"label": str(names[i]), "score": float(row[i])} for i in order[:k]]
        for row, order in zip(PROBS, ORDER, strict=True)
    ]


# The columns after 'filename', and whether the labels are names.
TOP1 = {
    "timm": ({"index": PREDICTED, "prob": CONFIDENCE}, False),
    "timm by name": ({"label": NAMES[PREDICTED], "prob": CONFIDENCE}, True),
    "timm with both": ({"index": PREDICTED, "label": NAMES[PREDICTED], "prob": CONFIDENCE}, False),
    "timm with both, named labels": (
        {"index": PREDICTED, "label": NAMES[PREDICTED], "prob": CONFIDENCE},
        True,
    ),
    "timm top-2": ({"index": list(ORDER[:, :2]), "prob": list(SORTED[:, :2])}, False),
    "timm top-2 with names": (
        {
            "index": list(ORDER[:, :2]),
            "label": list(NAMES[ORDER[:, :2]]),
            "prob": list(SORTED[:, :2]),
        },
        True,
    ),
    "timm separate columns": (
        numbered("index_{}", ORDER[:, :2]) | numbered("prob_{}", SORTED[:, :2]),
        False,
    ),
    "ranks from 1": (
        numbered("top{}_label", NAMES[ORDER[:, :2]], 1) | numbered("top{}_score", SORTED[:, :2], 1),
        True,
    ),
    "pipeline": ({"label": UNNAMED[PREDICTED], "score": CONFIDENCE}, False),
    "pipeline's record": ({"result": [row[0] for row in records(NAMES, 1)]}, True),
    "pipeline's list of one": ({"result": records(NAMES, 1)}, True),
    "pipeline's top-2": ({"result": records(UNNAMED, 2)}, False),
    "PyCaret": (FEATURES | {"prediction_label": PREDICTED, "prediction_score": CONFIDENCE}, False),
    "beside an embedding": (
        {"vec": list(np.c_[*FEATURES.values()]), "pred": PREDICTED, "conf": CONFIDENCE},
        False,
    ),
    "own words": ({"Predicted Species": NAMES[PREDICTED], "Model Confidence": CONFIDENCE}, True),
}
FULL = {
    "timm": ({"index": list(ORDER), "prob": list(SORTED)}, False),
    "timm logits": ({"index": list(ORDER), "logit": list(np.log(SORTED))}, False),
    "timm separate columns": (numbered("index_{}", ORDER) | numbered("prob_{}", SORTED), False),
    "timm unranked": ({"prob": list(PROBS)}, False),
    "pipeline": ({"output": records(NAMES, 3)}, True),
    "pipeline without names": ({"output": records(UNNAMED, 3)}, False),
    "zero-shot": ({"labels": NAMES[ORDER].tolist(), "scores": SORTED.tolist()}, True),
    "a list of any name": ({"vec": list(PROBS)}, False),
    "a list beside its best class": (
        {"pred": PREDICTED, "vec": list(PROBS), "conf": CONFIDENCE},
        False,
    ),
    "beside an embedding": ({"embedding": list(STACK[1]), "probs": list(PROBS)}, False),
}
FORMATS = {
    "p.csv": lambda frame, name: frame.to_csv(name, index=False),
    "p.parquet": lambda frame, name: frame.set_index("filename").to_parquet(name),
    "p.jsonl": lambda frame, name: frame.to_json(name, orient="records", lines=True),
}


def read_layout(columns, by_name, file, rows):
    frame = pd.DataFrame({"filename": IDS, **columns})[:rows]
    if file:
        FORMATS[file](frame, file)
    labels = table("filename,label", IDS, NAMES[LABELS] if by_name else LABELS, name="y.csv")
    found = read([file or InMemory("p", frame)], labels=[labels])
    true_class = np.arange(3)
    if by_name:
        true_class = np.array([NAMES.tolist().index(name) for name in found.class_names])
    assert_array_equal(true_class[found.predicted[0]], PREDICTED[:rows])
    assert_array_equal(true_class[found.labels], LABELS[:rows])
    assert found.warnings == ()
    return found, true_class


@pytest.mark.parametrize("rows", [3, ROWS])
@pytest.mark.parametrize("file", [*FORMATS, None])
@pytest.mark.parametrize("layout", TOP1)
def test_the_best_class_and_its_confidence(layout, file, rows):
    found, _ = read_layout(*TOP1[layout], file, rows)
    assert found.kind == "top1"
    assert_allclose(found.confidence[0], CONFIDENCE[:rows], atol=1e-7)


@pytest.mark.parametrize("rows", [3, ROWS])
@pytest.mark.parametrize("file", [*FORMATS, None])
@pytest.mark.parametrize("layout", FULL)
def test_lists_of_every_class_give_every_score(layout, file, rows):
    found, true_class = read_layout(*FULL[layout], file, rows)
    probs = np.exp(found.scores[0]) if found.kind == "logits" else found.scores[0]
    assert_allclose(probs, PROBS[:rows, true_class], atol=1e-7)


@pytest.mark.parametrize("columns", [{"index": PREDICTED}, {"index": list(ORDER[:, :2])}])
def test_timm_without_scores(columns):
    assert read_layout(columns, False, "p.csv", ROWS)[0].kind == "classes"


@pytest.mark.parametrize("rows", [3, ROWS])
@pytest.mark.parametrize(
    "columns",
    [
        {"resnet_pred": PREDICTED, "vit_pred": (PREDICTED + (SHUFFLE < 9)) % 3},
        {"pred_resnet": NAMES[PREDICTED], "pred_vit": NAMES[LABELS]},
        {"resnet": PREDICTED, "vit": (PREDICTED + (np.arange(ROWS) < 3)) % 3},
    ],
)
def test_a_column_for_each_model(columns, rows):
    found = read([InMemory("p", pd.DataFrame(columns)[:rows])])
    assert (found.kind, found.member_names) == ("classes", tuple(columns))


def test_a_pipelines_output_as_it_is_returned_or_dumped():
    with open("p.jsonl", "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in records(NAMES, 3))
    for source in ("p.jsonl", InMemory("p", records(NAMES, 3))):
        assert_allclose(read([source], labels=[npy(LABELS)], class_names=NAMES).scores[0], PROBS)
        with pytest.raises(InputError, match=r"only names them .* --class-names"):
            read([source], labels=[npy(LABELS)])


@pytest.mark.parametrize("rows", [4, ROWS])
def test_a_pipelines_two_classes_are_its_predictions(rows):
    sure, names = np.linspace(0.6, 0.99, rows), np.array(["NEG", "POS"])[LABELS[:rows] % 2]
    found = read([table("label,score", names, sure)])
    assert (found.kind, found.labels, found.confidence.tolist()) == ("top1", None, [sure.tolist()])


@pytest.mark.parametrize(
    ("arrays", "kind"),
    [
        ({"values": SORTED[:, :2], "indices": ORDER[:, :2]}, "top1"),
        ({"topk_probs": SORTED, "topk_classes": ORDER}, "probs"),
        ({"prob": CONFIDENCE, "index": PREDICTED, "filenames": IDS}, "top1"),
        ({"preds": PREDICTED, "confidence_scores": CONFIDENCE}, "top1"),
    ],
)
def test_ranked_arrays(arrays, kind):
    found = read([npz(**arrays, labels=LABELS)])
    assert (found.kind, found.warnings) == (kind, ())
    assert_array_equal([found.predicted[0], found.labels], [PREDICTED, LABELS])


@pytest.mark.parametrize("index", [np.arange(ROWS), np.arange(ROWS) % 20, 7 * SHUFFLE])
@pytest.mark.parametrize("header", ["index,filename,label,prob", "filename,index,label,prob"])
def test_row_numbers_are_no_classes(header, index):
    first = (index, IDS) if header.startswith("index") else (IDS, index)
    found = read([table(header, *first, LABELS == 1, PROBS[:, 1])])
    assert found.kind == "probs"
    assert_allclose(found.scores[0, :, 1], PROBS[:, 1])


def test_features_are_no_scores():
    found = read([InMemory("p", pd.DataFrame(FEATURES | {"y": LABELS, "pred": PREDICTED}))])
    assert (found.kind, found.predicted.tolist()) == ("classes", [PREDICTED.tolist()])
    frame = pd.DataFrame(FEATURES | {"y": LABELS == 1, "y_prob": PROBS[:, 1]})
    assert_allclose(read([InMemory("p", frame)]).scores[0, :, 1], PROBS[:, 1])


def test_truth_and_prediction_of_one_subject():
    found = read([table("actual_digit,predicted_digit", LABELS, PREDICTED)])
    assert_array_equal([found.labels, *found.predicted], [LABELS, PREDICTED])
    found = read([table("True Species,Predicted Species", NAMES[LABELS], NAMES[PREDICTED])])
    assert_array_equal(np.array(found.class_names)[found.labels], NAMES[LABELS])


def test_predicted_classes_are_no_confidence():
    found = read([table("model_pred,correct", PREDICTED % 2, PREDICTED == LABELS)])
    assert (found.kind, found.labels) == ("classes", None)


def test_a_key_names_the_class_and_its_confidence():
    file = table("truth,guess,other,sureness", LABELS, PREDICTED, LABELS, CONFIDENCE)
    found = read([file], scores_key="guess,sureness")
    assert_array_equal([found.predicted[0], found.confidence[0]], [PREDICTED, CONFIDENCE])


@pytest.mark.parametrize(
    "names",
    [
        ["-1", "0", "1"],
        ["NA", "EU", "SA"],
        ["None", "null", "x"],
        ["None", "1", "2"],
        ["?", "nan", "x"],
    ],
)
@pytest.mark.parametrize(
    "save",
    [
        lambda n: table("label,pred", n[LABELS], n[PREDICTED]),
        lambda n: table("label,pred,conf", n[LABELS], n[PREDICTED], CONFIDENCE),
        lambda n: table(f"label,{','.join(n)}", n[LABELS], PROBS),
        lambda n: table("label," + ",".join(f"prob_{x}" for x in n), n[LABELS], PROBS),
        lambda n: npz(probs=PROBS, labels=n[LABELS], classes=n),
    ],
)
def test_classes_may_be_named_like_missing_values(save, names):
    found = read([save(np.array(names))])
    assert (sorted(found.class_names), found.warnings) == (sorted(names), ())
    own = np.array([names.index(name) for name in found.class_names])
    assert_array_equal([own[found.predicted[0]], own[found.labels]], [PREDICTED, LABELS])


def test_classes_of_minus_one_and_one():
    signs, positive = np.where(LABELS == 1, 1, -1), PROBS[:, 1]
    for found in (
        read([table("y_true,y_pred,y_prob", signs, np.where(positive > 0.5, 1, -1), positive)]),
        read([npy(positive)], labels=[npy(signs, "y.npy")], class_names=[-1, 1]),
        read([npz(probs=np.c_[1 - positive, positive], y=1.0 * signs, classes=[-1.0, 1.0])]),
    ):
        assert_allclose(found.scores[0, :, 1], positive)
        assert_array_equal(found.labels, LABELS == 1)


def test_a_mark_that_is_never_predicted_still_means_no_label():
    found = read([table("label,pred", changed(NAMES[LABELS], 2, "NA"), NAMES[PREDICTED])])
    assert (found.num_classes, found.labels[2]) == (3, -1)


OTHER = changed(PREDICTED, slice(4), (PREDICTED[:4] + 1) % 3)
HALF = np.arange(ROWS) % 2


@pytest.mark.parametrize(
    ("save", "warning"),
    [
        (lambda: npz(logits=LOGITS, preds=OTHER), "'preds' is not used, and differs in 4 of 60"),
        (lambda: npz(**numbered("p{}", PROBS), pred=PREDICTED), "'p0' is not used"),
        (lambda: npz(logits=STACK, preds=OTHER), "'preds' is not used"),
        (lambda: npz(logits=STACK, conf=CONFIDENCE / 2), "'conf' is not used"),
        (lambda: npz(logits=3 * STACK, probs=PROBS), "'probs' is not used"),
        (lambda: npz(logits=LOGITS, confidence=CONFIDENCE[:, None] / 2), "'confidence' is not"),
        (lambda: table("p0,p1,p2,Model Confidence", PROBS, CONFIDENCE / 2), "the top probability"),
        (
            lambda: table("plum,ant,sea lion,blur,y", LOGITS, CONFIDENCE - 9, NAMES[LABELS]),
            "no label is of the class 'blur'",
        ),
        (lambda: table("pred,final_pred,y", PREDICTED, OTHER, LABELS), "--scores-key='final_pred'"),
        (lambda: table("p0,p1,p2,confidence", PROBS, CONFIDENCE / 2), "the top probability"),
        (lambda: npz(logits=2 * LOGITS, probs=PROBS), "softmax: .* --scores-key='probs'"),
        (lambda: table("logit_0,logit_1,logit_2,p0,p1,p2", 2 * LOGITS, PROBS), "softmax"),
        (
            lambda: table("label,target,p0,p1,p2", LABELS, changed(LABELS, 0, 0), PROBS),
            "1 of 60 .* --labels-key='target'",
        ),
        (lambda: table("y,pred,correct", LABELS, PREDICTED, HALF), "'correct' is not used"),
        (lambda: table("y,pred,weight", LABELS, PREDICTED, 1 + HALF), "every row counts the same"),
        (
            lambda: table("y,pred,split", LABELS, PREDICTED, np.where(HALF, "train", "test")),
            "--by=split",
        ),
        (
            lambda: table("y,pred,sureness", LABELS, PREDICTED, CONFIDENCE),
            "--scores-key='sureness'",
        ),
        (lambda: table("id,guess,prob", IDS, PREDICTED, CONFIDENCE), "--scores-key='guess,prob'"),
        (lambda: table("y_true,prob", HALF, 0.5 + CONFIDENCE / 2), "--scores-key=CLASS,CONFIDENCE"),
        (lambda: table("height,width,prob", LOGITS[:, :2], PROBS[:, 1]), "--scores-key='prob'"),
        (lambda: table("prob_0,prob_1,prob_2", SORTED), "sorted by rank"),
        (
            lambda: table("y,pred", changed(NAMES[LABELS], 2, "None"), NAMES[PREDICTED]),
            "'None' is never",
        ),
        (lambda: npy(np.tile(PROBS, (3, 1))), "there 3 times"),
        (lambda: npy(1e4 * LOGITS), r"scale of \de\+04"),
        (lambda: table("y,pred", LABELS, 0 * LABELS), "no more often than chance"),
    ],
)
def test_what_could_change_the_reading_earns_a_warning(save, warning):
    assert any(re.search(warning, text) for text in read([save()]).warnings)


def test_columns_that_repeat_the_reading_earn_none():
    columns = LABELS, PREDICTED, CONFIDENCE.round(2), PREDICTED == LABELS, LOGITS, PROBS, HALF
    found = read(
        [table("y_true,label,conf,correct,logit0,logit1,logit2,p0,p1,p2,category", *columns)]
    )
    assert (found.warnings, found.unused_columns) == ((), ("label", "category"))
    assert read([npy(changed(LOGITS, (slice(None), 2), -1e9))]).warnings == ()


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda: npz(probs=PROBS, labels=LABELS - 1), "count from -1.* --class-names"),
        (lambda: table("y,pred", LABELS, changed(PREDICTED, 1, -1)), "line 3: no class"),
        (lambda: table("id,index,logit", IDS, PREDICTED, LOGITS.max(1)), "only the top logit"),
        (
            lambda: table("a_pred,a_conf,b_pred,b_conf", PREDICTED, CONFIDENCE, OTHER, CONFIDENCE),
            "--scores-key='a_pred,a_conf'",
        ),
        (lambda: table("index,prob", ["[1 0 2]"] * 3, ["[0.6 0.3]"] * 3), "not as many scores"),
        (
            lambda: table("id,out", [1, 2], ["[{'label': 'a', 'score': 1}]", "[{'l"]),
            "line 3: .* cut",
        ),
    ],
)
def test_what_is_unclear_stops_the_reading(save, message):
    with pytest.raises(InputError, match=message):
        read([save()])


def test_names_that_differ_only_in_spelling_earn_a_warning():
    (warning,) = read(
        [table("y,pred", changed(NAMES[LABELS], 0, "PLUM"), NAMES[PREDICTED])]
    ).warnings
    assert "'PLUM' is also spelt another way" in warning


@pytest.mark.parametrize("rows", [4, ROWS])
def test_scores_are_found_beside_numbered_features(rows):
    for scores in ({"probs": list(PROBS)}, dict(zip(NAMES, PROBS.T, strict=True))):
        frame = pd.DataFrame(FEATURES | scores | {"label": NAMES[np.arange(ROWS) % 3]})[:rows]
        assert_allclose(read([InMemory("p", frame)], class_names=NAMES).scores[0], PROBS[:rows])


def test_an_ensembles_own_confidence_is_used_whoever_saved_it():
    found = read([npz(logits=STACK, confidence=CONFIDENCE / 2, labels=LABELS)])
    assert_array_equal(found.final_confidence, CONFIDENCE / 2)


@pytest.mark.parametrize("labelled", [0, 2])
def test_named_classes_with_few_labels_or_none(labelled):
    labels = changed(NAMES[LABELS], slice(labelled, None), "")
    found = read([table("true_label,pred", labels, NAMES[PREDICTED])])
    assert found.class_names == tuple(sorted(NAMES))
    assert labelled == (0 if found.labels is None else np.sum(found.labels >= 0))


@pytest.mark.parametrize("write", [str, float])
def test_lists_in_json_lines_as_python_dumps_them(write):
    rows = [
        {"note": "NaN", "label": int(y) if i else np.nan, "logits": [*map(write, x), write("-inf")]}
        for i, (x, y) in enumerate(zip(LOGITS.tolist(), LABELS, strict=True))
    ]
    with open("p.jsonl", "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    found = read(["p.jsonl"], by=["note"])
    assert_array_equal(found.scores[0, :, :3], LOGITS)
    assert_array_equal(found.labels, changed(LABELS, 0, -1))
    assert found.scores[0, :, 3].max() < -1e38 and found.columns["note"][0] == "NaN"
