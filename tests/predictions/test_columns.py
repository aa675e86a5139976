from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from agls_jax.errors import InputError
from agls_jax.predictions import read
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
    table,
)

INDEX = np.arange(ROWS)
NOISE = np.linspace(1.5, 9.25, ROWS)
BINARY = np.minimum(LABELS, 1)
POSITIVE = 1 - PROBS[:, 0]

LAYOUTS = {
    "clean": ("label,p0,p1,p2", LABELS, PROBS),
    "pandas index": (",0,1,2,y_true", INDEX, PROBS, LABELS),
    "index saved twice": (",Unnamed: 0,0,1,2,Label", INDEX, SHUFFLE, PROBS, LABELS),
    "no header, labels last": ("", PROBS, LABELS.astype(float)),
    "no header, labels first": ("", LABELS, PROBS),
    "no header, ids": ("", IDS, LABELS, PROBS),
    "no header, row numbers": ("", INDEX, PROBS, LABELS),
    "columns out of order": ("prob_2,prob_0,prob_1,True Label", PROBS[:, [2, 0, 1]], LABELS),
    "class names": ("ImageId,plum,ant,sea lion,target", IDS, PROBS, NAMES[LABELS]),
    "names in capitals": ("plum,ant,sea lion,class", PROBS, np.char.upper(NAMES[LABELS])),
    "named columns, numbered labels": ("P(plum),P(ant),P(sea lion),y", PROBS, LABELS),
    "suffixes": ("plum_prob,ant_prob,sea lion_prob,y", PROBS, NAMES[LABELS]),
    "tidymodels": (
        ".pred_class,.pred_plum,.pred_ant,.pred_sea lion,truth",
        *(NAMES[PREDICTED], PROBS, NAMES[LABELS]),
    ),
    "R counts from 1": (",1,2,3,obs", INDEX + 1, PROBS, LABELS + 1),
    "Kaggle": (
        "id,Class_1,Class_2,Class_3,target",
        INDEX,
        PROBS,
        np.char.add("Class_", (LABELS + 1).astype(str)),
    ),
    "classes with reserved names": ("time,y,file,label", PROBS, LABELS),
    "classes that end in numbers": ("B1,B2,none,label", PROBS, LABELS),
    "unknown id": ("PassengerId,a,b,c,label", INDEX + 892, PROBS, LABELS),
    "everything": (
        "path,label,prediction,confidence,correct,loss,p_0,p_1,p_2",
        *(IDS, LABELS, PREDICTED, CONFIDENCE, PREDICTED == LABELS, NOISE, PROBS),
    ),
    "stray columns": ("a,b,c,height,age,site,label", PROBS, NOISE, LABELS + 30, IDS, LABELS),
    "a derived column": ("p_0,p_1,p_2,p_true,label", PROBS, PROBS[INDEX, LABELS], LABELS),
    "one-hot labels": ("y_0,y_1,y_2,p_0,p_1,p_2", np.eye(3, dtype=int)[LABELS], PROBS),
    "lists": ("probs,label", [str(row) for row in PROBS.tolist()], LABELS),
    "printed arrays": (
        "softmax,label",
        [str(row) for row in PROBS],
        [f"tensor({y})" for y in LABELS],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_predictions(layout):
    found = read([table(*LAYOUTS[layout])])
    assert found.kind == "probs"
    assert_allclose(found.scores, PROBS[None], atol=1e-8)
    assert_array_equal(found.labels, LABELS)


@pytest.mark.parametrize(
    "columns",
    [
        ("p0,p1,p2,logit0,logit1,logit2", PROBS, LOGITS),
        ("id,V1,V2,V3,latitude", INDEX, LOGITS, NOISE),
        ("a,b,c,age", LOGITS, LABELS + 30),
        ("logit_0,logit_1,logit_2,true_logit", LOGITS, LOGITS[INDEX, LABELS]),
        ("logit_a,logit_b,logit_c,max_logit", LOGITS, LOGITS.max(-1)),
        ("o,p,q", LOGITS),
        ("0,1,2", LOGITS),
        ("", LOGITS),
    ],
)
def test_logits_are_found_among_other_columns(columns):
    found = read([table(*columns)])
    assert (found.kind, found.labels) == ("logits", None)
    assert_allclose(found.scores, LOGITS[None], rtol=1e-6)


def test_numpy_text_with_a_commented_header():
    np.savetxt("p.txt", np.c_[LOGITS, LABELS], header="a b c label")
    found = read(["p.txt"])
    assert found.class_names == ("a", "b", "c")
    assert_array_equal(found.labels, LABELS)


def test_keys_pick_columns():
    file = table("a_0,a_1,a_2,b_0,b_1,b_2,digit", STACK[0], STACK[1], LABELS)
    with pytest.raises(InputError, match="--scores-key=PREFIX"):
        read([file])
    for key in ("b_", "b_0,b_1,b_2"):
        found = read([file], scores_key=key, labels_key="Digit")
        assert_allclose(found.scores, STACK[1:], rtol=1e-6)
        assert_array_equal(found.labels, LABELS)
    assert "did not use 'a_0', 'a_1', 'a_2', 'digit'" in read([file], scores_key="b_").notes[0]
    with pytest.raises(InputError, match="did you mean 'digit'"):
        read([file], labels_key="digt")


@pytest.mark.parametrize(
    ("header", "names"),
    [("y_true,y_pred,score", np.arange(3)), ("Actual,Predicted Class,Probability", np.sort(NAMES))],
)
def test_top1_tables(header, names):
    found = read([table(header, names[LABELS], names[PREDICTED], CONFIDENCE)])
    assert (found.kind, found.scores, found.num_classes) == ("top1", None, 3)
    assert_array_equal(found.predicted, [PREDICTED])
    assert_array_equal(found.confidence, [CONFIDENCE])
    assert_array_equal(found.labels, LABELS)


@pytest.mark.parametrize("name", ["confidence", "score"])
def test_a_classifiers_own_label_is_its_prediction(name):
    found = read([table(f"path,label,{name}", IDS, np.sort(NAMES)[PREDICTED], CONFIDENCE)])
    assert (found.kind, found.labels) == ("top1", None)
    assert_array_equal(found.predicted, [PREDICTED])


@pytest.mark.parametrize(
    "columns",
    [
        ("label,score", BINARY, POSITIVE),
        ("label,confidence", BINARY, POSITIVE),
        ("y_true,y_pred", BINARY == 1, POSITIVE),
        ("label,prediction,probability", BINARY, (POSITIVE > 0.5) * 1, POSITIVE),
        ("label,prob_ham", np.array(["spam", "ham"])[BINARY], POSITIVE),
        ("", POSITIVE, BINARY),
    ],
)
def test_one_column_is_the_probability_of_class_1(columns):
    found = read([table(*columns)])
    assert found.kind == "probs"
    assert_allclose(found.scores[0], np.c_[1 - POSITIVE, POSITIVE])
    assert_array_equal(found.labels, BINARY)


@pytest.mark.parametrize(("header", "warns"), [("prob_0", True), ("p_1", False), ("0", False)])
def test_a_lone_column_named_for_class_0_gets_a_warning(header, warns):
    found = read([table(f"id,{header}", IDS, POSITIVE)])
    assert_allclose(found.scores[0, :, 1], POSITIVE)
    assert any("if it is class 0's" in text for text in found.warnings) == warns


def test_a_model_that_predicts_two_of_three_classes_keeps_its_confidence():
    found = read([table("label,pred,score", [0, 1, 2], [0, 1, 1], [0.4, 0.8, 0.9])])
    assert (found.kind, found.confidence.tolist()) == ("top1", [[0.4, 0.8, 0.9]])


def test_submissions_are_joined_to_the_solution_by_id():
    truth = table("Id,Label,Usage", IDS[SHUFFLE], BINARY[SHUFFLE], ["Public"] * ROWS, name="y.csv")
    found = read([table("Id,Label", IDS, POSITIVE)], labels=[truth])
    assert_allclose(found.scores[0, :, 1], POSITIVE)
    assert_array_equal(found.labels, BINARY)
    found = read([table("Id,Label", IDS, 1 * (POSITIVE > 0.5))], labels=[truth])
    assert found.kind == "classes"
    assert_array_equal(found.predicted, [POSITIVE > 0.5])


def test_a_column_of_classes_for_each_model():
    found = read([table("label,resnet,vgg", LABELS, STACK.argmax(-1).T)])
    assert (found.kind, found.member_names) == ("classes", ("resnet", "vgg"))
    assert_array_equal(found.predicted, STACK.argmax(-1))


@pytest.mark.parametrize(
    "columns",
    [
        ("", LABELS),
        ("0", LABELS),
        (",0", INDEX, LABELS),
        (",species", SHUFFLE, LABELS),
        ("x", NAMES[LABELS]),
        ("", LABELS[None]),
        ("ant,plum,sea lion", np.eye(3, dtype=int)[LABELS][:, [1, 0, 2]]),
        ("id,ant,plum,sea lion", IDS, np.eye(3, dtype=bool)[LABELS][:, [1, 0, 2]]),
    ],
)
def test_tables_of_labels(columns):
    scores = table(",plum,ant,sea lion", INDEX, PROBS)
    assert_array_equal(read([scores], labels=[table(*columns, name="y.csv")]).labels, LABELS)


def test_an_unnamed_pandas_column_is_not_an_example():
    labels = [npy(BINARY)]
    found = read([table("0", POSITIVE)])
    assert_allclose(found.scores[0, :, 1], POSITIVE)
    assert "as the header" in found.notes[0]
    assert_array_equal(read([table("0", BINARY)], labels=labels).predicted, [BINARY])


def test_empty_labels_are_counted():
    found = read([table("label,a,b,c", changed(LABELS, 4, ""), PROBS)])
    assert_array_equal(found.labels, changed(LABELS, 4, -1))
    assert "1 of 60 examples have no label." in found.notes


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (("a,b,c", changed(PROBS, (5, 1), "")), "p.csv, line 7: a score is missing"),
        (("a,b,c", changed(PROBS, (0, 1), "#DIV/0!")), "line 2: '#DIV/0!' in column 'b'"),
        (("", changed(PROBS, (0, 1), "oops")), "line 1: 'oops'"),
        (("a,b,c", changed(PROBS, (5, 1), 0.999)), "line 7: the probabilities sum to"),
        (("label,p0,p1,p2", LABELS + 1, PROBS), "labels run from 1 to 3"),
        (("label,p0,p1,p2", changed(LABELS, 2, "two"), PROBS), "line 4: 'two' is not a class"),
        (("label,a,b,c", NAMES[LABELS], PROBS), "is not one of the classes 'a', 'b', 'c'"),
        (("label,a,b,a", LABELS, PROBS), "column 'a' twice"),
        (("label,label,a,b,c", LABELS, PREDICTED, PROBS), "column 'label' twice"),
        (("true_label,confidence", LABELS, CONFIDENCE), "no predicted class"),
        (("true_label", LABELS), "name the predictions"),
        (("y,pred,conf", LABELS, PREDICTED, 100 * CONFIDENCE), "percentages"),
        (("y,pred,conf", LABELS, changed(PREDICTED, 1, ""), CONFIDENCE), "line 3: no class"),
        (("y,pred", LABELS, changed(PREDICTED, 1, "x")), "line 3: 'x'"),
        (("y,pred", LABELS + 1, PREDICTED), "count from 1"),
        (("y,pred", NAMES[LABELS], PREDICTED), "name no classes"),
        (("", LABELS, PREDICTED, CONFIDENCE), "has no header"),
        (("model,a,b,c", BINARY, PROBS), "several models"),
        (("id,a,b,c", changed(IDS, -1, "Total"), LOGITS), "line 61: this row sums up"),
        (("probs", ["[0.1 0.2 ... 0.1]"] * 3), "shortened"),
    ],
)
def test_what_is_wrong_or_unclear_is_named(columns, message):
    with pytest.raises(InputError, match=message):
        read([table(*columns)])


def test_a_file_cut_inside_a_row_is_refused():
    file = Path(table("a,b,c", LOGITS))
    file.write_text(file.read_text().rpartition(",")[0])
    with pytest.raises(InputError, match=r"p\.csv, line 61: other rows have 3"):
        read([file])


def test_a_model_that_never_predicts_the_rare_class_keeps_its_probability():
    found = read([table("y_true,y_pred,y_prob", BINARY, 0 * BINARY, POSITIVE / 3)])
    assert found.kind == "probs"
    assert ["every prediction is the same class" in text for text in found.warnings] == [True]
    assert_allclose(found.scores[0, :, 1], POSITIVE / 3)


@pytest.mark.parametrize(("threshold", "warnings"), [(0.5, 0), (0.2, 1), (0.8, 1)])
def test_a_threshold_of_the_users_own_is_pointed_out(threshold, warnings):
    found = read([table("y_true,y_pred,y_prob", BINARY, threshold < POSITIVE, POSITIVE)])
    assert ["another threshold" in text for text in found.warnings] == [True] * warnings


def test_one_low_score_among_many_shows_that_label_is_the_truth():
    scores, labels = changed(np.linspace(0.6, 0.99, 500), 1, 0.1), changed(np.ones(500, int), 1, 0)
    found = read([table("label,score", labels, scores)])
    assert found.kind == "probs"
    assert_array_equal(found.labels, labels)


def test_the_columns_of_two_models_are_not_chosen_between():
    header = ",".join(f"{model}_logit_{k}" for model in ("resnet", "vit") for k in range(3))
    with pytest.raises(InputError, match="--scores-key=PREFIX"):
        read([table(header, *STACK)])


def test_a_prefix_is_no_part_of_the_class_names():
    header = ",".join(f"{model}_{name}" for model in ("resnet", "vit") for name in NAMES)
    found = read([table(header + ",label", *STACK, NAMES[LABELS])], scores_key="vit_")
    assert found.class_names == tuple(NAMES)
    assert_array_equal(found.labels, LABELS)
