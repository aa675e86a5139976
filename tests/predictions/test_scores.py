import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from agls_jax.errors import InputError
from agls_jax.predictions import read
from tests.predictions.samples import (
    LABELS,
    LOGITS,
    PREDICTED,
    PROBS,
    ROWS,
    STACK,
    changed,
    npy,
    npz,
    table,
)

WIDE = softmax(np.random.default_rng(1).normal(size=(ROWS, 40)), axis=-1)


@pytest.mark.parametrize(
    ("scores", "kind"),
    [
        (PROBS * 1.0009, "probs"),
        (changed(PROBS, 0, [1.0000001, 0, 0]), "probs"),
        (WIDE.round(2), "probs"),
        (WIDE.round(3).astype(np.float32), "probs"),
        (np.char.mod("%.2g", PROBS).astype(float), "probs"),
        (PROBS.astype(np.float16), "probs"),
        (np.eye(3, dtype=int)[PREDICTED], "probs"),
        (np.log(PROBS), "logits"),
        (abs(LOGITS), "logits"),
        (changed(LOGITS, (3, 1), -np.inf), "logits"),
        (np.array([[4, 0]] * 4), "logits"),
        (np.float32([[20, 0], [25, 0], [30, 0], [35, 0]]), "logits"),
        (LOGITS[:1], "logits"),
        (LOGITS[:2], "logits"),
    ],
)
@pytest.mark.parametrize("save", [npy, lambda scores: table("", scores.astype(float))])
def test_the_kind_is_decided_and_the_values_are_kept(save, scores, kind):
    found = read([save(scores)])
    assert found.kind == kind
    assert_array_equal(found.scores, scores[None])
    assert kind[:4] in found.notes[-1]


def test_the_user_overrides_the_kind():
    assert read([npy(PROBS)], scores="logits").kind == "logits"
    assert_allclose(read([npy(100 * PROBS)], scores="probs").scores[0], PROBS)
    found = read([npy(expit(LOGITS))], scores="probs")
    assert_array_equal(found.scores[0], expit(LOGITS))
    assert "do not sum to 1" in found.notes[0]
    with pytest.raises(InputError, match="is not a probability"):
        read([npy(LOGITS)], scores="probs")


@pytest.mark.parametrize("shape", [(ROWS,), (ROWS, 1)])
def test_one_column_of_logits(shape):
    found = read([npy(LOGITS[:, 0].reshape(shape))])
    assert (found.kind, found.num_classes) == ("logits", 2)
    assert_allclose(softmax(found.scores[0], axis=-1)[:, 1], expit(LOGITS[:, 0]), rtol=1e-6)


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (STACK, STACK),
        (STACK.swapaxes(0, 1), STACK),
        (LOGITS[:, None], LOGITS[None]),
        (LOGITS[..., None, None], LOGITS[None]),
        (LOGITS.reshape(4, 15, 3), LOGITS[None]),
        (PROBS.T, PROBS[None]),
    ],
)
def test_the_labels_length_tells_the_axes_apart(saved, expected):
    assert_array_equal(read([npz(scores=saved, labels=LABELS)]).scores, expected)


@pytest.mark.parametrize("labels", [{}, {"labels": LABELS}])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_class_indices_in_either_order(labels, order):
    found = read([npz(predictions=STACK.argmax(-1).transpose(order), **labels)])
    assert (found.kind, found.scores, found.num_classes) == ("classes", None, 3)
    assert_array_equal(found.predicted, STACK.argmax(-1))


@pytest.mark.parametrize(
    "labels",
    [
        LABELS[:, None],
        LABELS.astype(np.uint16),
        LABELS.astype(np.float32),
        LABELS.astype(str),
        np.eye(3)[LABELS],
        np.eye(3, dtype=bool)[LABELS],
        np.stack([LABELS, LABELS]),
    ],
)
def test_every_form_of_labels_gives_integers(labels):
    found = read([npy(STACK)], labels=[npy(labels, "y.npy")])
    assert found.labels.dtype == np.int64
    assert_array_equal(found.labels, LABELS)


def test_unlabelled_examples():
    assert read([npz(logits=LOGITS, labels=changed(LABELS, 0, -100))]).labels[0] == -1
    assert read([npz(logits=LOGITS, labels=np.full(ROWS, -1))]).labels is None


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        (100 * PROBS, None, "percentages: pass --scores=probs"),
        ((100 * WIDE).round(1), None, "percentages"),
        (expit(LOGITS), None, "sigmoids.*--scores"),
        (changed(PROBS, (7, 0), -0.5), None, "row 7 .* -0.5 is not a probability"),
        (changed(STACK, (1, 7, 0), np.nan), None, r"p.npz, row 7 \(counting from 0\) of member 1"),
        (changed(LOGITS, (7, 0), np.inf), None, "row 7 .* inf"),
        (changed(LOGITS, 7, -np.inf), None, "row 7 .* -inf"),
        (changed(PROBS[:, 0], 7, 1.5), None, "row 7 .* 1.5 is not a probability"),
        (np.stack([PROBS, LOGITS]), None, "mixes probabilities and logits"),
        (STACK.swapaxes(0, 1), None, "more members than examples"),
        (np.argsort(WIDE)[:, -5:], None, "top-k"),
        (np.zeros((0, 3)), None, "no predictions"),
        (np.zeros((2, 3, 4, 5)), None, "shape"),
        (LOGITS.astype(complex), None, "complex"),
        (STACK, LABELS[:-1], "59 examples"),
        (LOGITS, LABELS[:-1], "60 examples .* 59 labels"),
        (LOGITS.T, LABELS, "transposed"),
        (LOGITS, LABELS + 1, "run from 1 to 3"),
        (np.c_[LOGITS, np.full(ROWS, -9)], LABELS + 1, "count from 1"),
        (LOGITS, changed(LABELS, 7, 255), "row 7 .* no class 255"),
        (LOGITS, changed(LABELS, 7, 0.5), "row 7 .* 0.5 is not a class"),
        (LOGITS, changed(LABELS, 7, np.nan), "row 7 .* nan is not a class"),
        (LOGITS, PROBS, "not one-hot"),
        (PROBS[:, 0], LABELS, "two classes only"),
        (PROBS[:, 0], np.where(LABELS, 1, -1), "-1 and 1"),
    ],
)
def test_what_is_wrong_or_unclear_is_named(scores, labels, message):
    with pytest.raises(InputError, match=message):
        read([npz(arr_0=scores, **({} if labels is None else {"labels": labels}))])
