import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from agls_jax.errors import InputError
from agls_jax.predictions import read, read_rivals
from tests.predictions.samples import (
    CONFIDENCE,
    IDS,
    LABELS,
    LOGITS,
    NAMES,
    PREDICTED,
    PROBS,
    SHUFFLE,
    STACK,
    changed,
    npy,
    npz,
    table,
)


def test_members_are_joined_by_id_and_by_class_name():
    first = npz(logits=STACK[0], ids=IDS, labels=LABELS, class_names=NAMES)
    columns = IDS[SHUFFLE], STACK[1, SHUFFLE, ::-1], NAMES[LABELS[SHUFFLE]]
    found = read([first, table("id,sea lion,ant,plum,label", *columns)])
    assert_allclose(found.scores, STACK, rtol=1e-6)
    assert_array_equal(found.predicted, STACK.argmax(-1))
    assert_array_equal(found.labels, LABELS)
    assert found.member_names == ("p.npz", "p.csv")


def test_examples_missing_from_a_table_of_labels_are_unlabelled():
    labels = table("id,label", IDS[:0:-1], LABELS[:0:-1], name="y.csv")
    found = read([npz(logits=LOGITS, ids=IDS)], labels=[labels])
    assert_array_equal(found.labels, changed(LABELS, 0, -1))


def test_members_of_different_kinds_keep_what_they_share():
    logits, probs = npz(logits=STACK, labels=LABELS), npy(PROBS)
    top1 = table("prediction,confidence", PREDICTED, CONFIDENCE)
    expected = np.concatenate([softmax(STACK.astype(float), axis=-1), PROBS[None]])
    found = read([logits, probs])
    assert (found.kind, found.member_names) == ("probs", ("p.npz[0]", "p.npz[1]", "p.npy"))
    assert_allclose(found.scores, expected)
    assert_allclose(read([logits, top1]).confidence, expected.max(-1))
    found = read([logits, top1, npy(PREDICTED)])
    assert (found.kind, found.scores, found.confidence) == ("classes", None, None)


def test_rivals_keep_their_own_kinds_and_share_rows_and_labels():
    second = table("id,prediction", IDS[SHUFFLE], PREDICTED[SHUFFLE])
    ensemble, single = read_rivals([npz(logits=STACK, ids=IDS, labels=LABELS), second])
    assert (ensemble.kind, ensemble.scores.shape, single.kind) == ("logits", (2, 60, 3), "classes")
    assert_array_equal(single.predicted, [PREDICTED])
    assert_array_equal(single.labels, LABELS)


def test_a_rival_as_bad_as_chance_is_compared_with_a_warning():
    files = [npy(LOGITS), npy(LOGITS[SHUFFLE], "b.npy")]
    good, bad = read_rivals(files, labels=[npy(LABELS, "y.npy")])
    assert "chance" in bad.warnings[0] and not good.warnings


@pytest.mark.parametrize("reader", [read, read_rivals])
@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"labels": LABELS}, {"logits": LOGITS[SHUFFLE], "labels": LABELS[SHUFFLE]}, "differ in"),
        ({}, {"logits": LOGITS[SHUFFLE]}, "as by chance"),
        ({}, {"logits": LOGITS[1:]}, "60 examples and b.npz has 59"),
        ({}, {"logits": LOGITS[:, :2]}, "3 classes and b.npz has 2"),
        ({"classes": NAMES}, {"classes": IDS[:3]}, "the same names"),
        ({"ids": IDS}, {"ids": changed(IDS, 3, "x")}, "id 'img3.png' is not in b.npz"),
        ({"ids": IDS}, {"ids": changed(IDS, 3, IDS[0])}, "id 'img0.png' repeats"),
        ({"ids": IDS}, {"ids": SHUFFLE}, "share no id"),
        ({"ids": np.arange(60)}, {"ids": np.arange(1, 61)}, "number them alike"),
        ({"ids": IDS[1:]}, {}, "59 ids for 60 examples"),
    ],
)
def test_files_for_other_examples_are_refused(reader, first, second, message):
    files = [npz(logits=LOGITS, **first), npz(**{"logits": LOGITS, **second}, name="b.npz")]
    with pytest.raises(InputError, match=message):
        reader(files)


def test_one_file_of_labels_does_not_hide_a_shuffled_member():
    with pytest.raises(InputError, match="as by chance"):
        read([npy(LOGITS), npy(LOGITS[SHUFFLE], "b.npy")], labels=[npy(LABELS, "y.npy")])


def test_unrelated_members_of_one_file_need_labels_and_earn_a_warning():
    stack = np.stack([LOGITS, LOGITS[SHUFFLE]])
    assert "by chance" in read([npz(logits=stack, labels=LABELS)]).warnings[0]
    with pytest.raises(InputError, match="as by chance"):
        read([npy(stack)])


def test_a_column_that_is_no_class_earns_a_warning():
    file = table("a,b,c,seconds,label", LOGITS, np.linspace(0.1, 4.1, len(LOGITS)), LABELS)
    assert "classes that no label has" in read([file]).warnings[-1]
    assert not read([file], scores_key="a,b,c").warnings


def test_label_files_are_one_for_all_or_one_each():
    with pytest.raises(InputError, match="2 files of labels for 3"):
        read(["a", "b", "c"], labels=["y", "z"])


@pytest.mark.parametrize(
    ("name", "kind", "shape", "accuracy"),
    [
        ("top1_resnet110_cifar10.csv", "top1", (1, 10000), 0.9356),
        ("shaman_test.npz", "logits", (1, 10000), 0.9355),
        ("netcal_wrn_cifar100.npz", "probs", (1, 10000), 0.7543),
        ("torchuq_resnet18_cifar10.pt", "probs", (1, 10000), 0.9524),
        ("recht_30_models_cifar10.1.npz", "classes", (30, 2000), 0.85302),
    ],
)
def test_other_peoples_files(real_data, name, kind, shape, accuracy):
    if name.endswith(".pt"):
        pytest.importorskip("torch")
    found = read([real_data / "predictions" / name])
    assert (found.kind, found.predicted.shape) == (kind, shape)
    assert np.mean(found.predicted == found.labels) == pytest.approx(accuracy, abs=5e-6)


def test_other_peoples_models_in_their_own_row_orders(real_data):
    scores = sorted(real_data.glob("predictions/ferrer_*_scores.npy"))
    labels = sorted(real_data.glob("predictions/ferrer_*_targets.npy"))
    for given in ([], labels[:1], labels):
        with pytest.raises(InputError, match="not the same examples"):
            read(scores, labels=given)


def test_a_member_that_names_one_class_throughout_is_not_taken_for_shuffled():
    found = read([npy(LOGITS), npy(LOGITS + np.array([50, 0, 0]), "b.npy")])
    assert found.predicted[1].tolist() == [0] * len(LOGITS)
