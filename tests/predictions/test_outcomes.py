import json

import numpy as np
import pytest

from agls_jax.errors import InputError
from agls_jax.main import main
from agls_jax.predictions import read, read_rivals
from tests.predictions.samples import (
    CONFIDENCE,
    IDS,
    LABELS,
    LOGITS,
    PREDICTED,
    SHUFFLE,
    changed,
    npy,
    npz,
    table,
)

RIGHT = LABELS == PREDICTED


def audit(capsys, *arguments):
    capsys.readouterr()
    assert main(["audit", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    "save",
    [
        lambda: table("correct,confidence", 1 * RIGHT, CONFIDENCE),
        lambda: table("id,Score,Is Correct", IDS, CONFIDENCE, RIGHT),
        lambda: table("conf,correct", CONFIDENCE, np.where(RIGHT, "Yes", "No")),
        lambda: table("prediction,confidence,correct", PREDICTED, CONFIDENCE, 1.0 * RIGHT),
        lambda: npz(confidence=CONFIDENCE, correct=RIGHT),
    ],
)
def test_outcomes_give_a_top1_tables_figures_but_none_by_class(save, capsys):
    full = table("label,prediction,confidence", LABELS, PREDICTED, CONFIDENCE, name="full.csv")
    expected, found = audit(capsys, full), audit(capsys, save())
    assert found["metrics"] == expected["metrics"] | {"balanced_accuracy": None}
    assert found["abstention"] == expected["abstention"]
    assert (found["classes"], found["input"]["classes"], found["warnings"]) == ([], None, [])


def test_true_classes_come_before_outcomes():
    path = table("prediction,confidence,correct", PREDICTED, CONFIDENCE, ~RIGHT)
    found = read([path], labels=[npy(LABELS)])
    assert found.kind == "top1" and found.labels.tolist() == LABELS.tolist()


def test_the_probability_of_class_1_is_not_taken_for_a_confidence():
    positive = np.linspace(0.01, 0.99, len(RIGHT))
    found = read([table("prediction,probability,correct", 1 * (positive > 0.5), positive, RIGHT)])
    assert (found.kind, found.labels) == ("probs", None)


def test_an_empty_outcome_is_unlabelled_and_any_other_is_refused():
    right = RIGHT.astype(str)
    found = read([table("confidence,correct", CONFIDENCE, changed(right, 3, ""))])
    assert np.flatnonzero(found.labels < 0).tolist() == [3]
    with pytest.raises(InputError, match=r"line 5: '0\.5' does not say whether"):
        read([table("confidence,correct", CONFIDENCE, changed(right, 3, "0.5"))])


def test_outcomes_are_rivals_of_outcomes_alone(capsys):
    first = table("id,confidence,correct", IDS, CONFIDENCE, RIGHT)
    worse = changed(RIGHT, RIGHT.argmax(), False)
    columns = (each[SHUFFLE] for each in (IDS, CONFIDENCE, worse))
    second = table("id,confidence,correct", *columns, name="q.csv")
    versus = audit(capsys, first, second, "--compare", "--out=out")["models"][1]["versus_first"]
    assert [row["id"] for row in versus["broken"]] == [IDS[RIGHT.argmax()]] and not versus["fixed"]
    for reader, other in ((read, second), (read_rivals, npy(LOGITS))):
        with pytest.raises(InputError, match="says only which predictions are right"):
            reader([first, other])


@pytest.mark.parametrize("out", ["out.csv", "out.npz"])
def test_abstention_writes_the_outcomes_back(out, capsys):
    path = table("confidence,correct", CONFIDENCE, RIGHT)
    flags = [f"--reference={path}", "--method=abstain", "--risk=0.3", f"--out={out}"]
    assert main(["calibrate", path, *flags]) == 0
    assert audit(capsys, out, "--out=page")["metrics"] == audit(capsys, path)["metrics"]
