import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from agls_jax.errors import InputError
from agls_jax.predictions import InMemory, read, read_rivals
from tests.predictions.samples import (
    CONFIDENCE,
    IDS,
    LABELS,
    LOGITS,
    PREDICTED,
    ROWS,
    SHUFFLE,
    changed,
    npy,
    npz,
    table,
)

SITE = np.array(["NA", "EU"] * (ROWS // 2))
BLUR = np.linspace(0.1, 7.3, ROWS)


@pytest.mark.parametrize(
    "save",
    [
        lambda: table("Site,a,b,blur,c,label", SITE, LOGITS[:, :2], BLUR, LOGITS[:, 2], LABELS),
        lambda: npz(output=LOGITS, y=LABELS, site=SITE, blur=BLUR),
        lambda: InMemory("p", pd.DataFrame(LOGITS).assign(site=SITE, blur=BLUR, y=LABELS)),
    ],
)
def test_columns_to_slice_by_are_no_scores(save):
    found = read([save()], by=("site", "blur"))
    assert_allclose(found.scores[0], LOGITS, rtol=1e-6)
    assert_array_equal(found.columns["site"], SITE)
    assert_array_equal(found.columns["blur"], BLUR)
    assert found.unused_columns == ()


def test_columns_of_the_labels_are_joined_as_the_labels_are():
    kept = SHUFFLE[SHUFFLE != 3]
    labels = table("id,site,blur,kind", IDS[kept], SITE[kept], BLUR[kept], LABELS[kept])
    found = read([npz(logits=LOGITS, ids=IDS)], labels=[labels], by=("site", "blur"))
    assert_array_equal(found.labels, changed(LABELS, 3, -1))
    assert_array_equal(found.columns["site"], changed(SITE, 3, ""))
    assert_array_equal(found.columns["blur"], changed(BLUR, 3, np.nan))


def test_rivals_share_a_column_that_one_of_them_has():
    second = npz(logits=LOGITS[SHUFFLE], ids=IDS[SHUFFLE], site=SITE[SHUFFLE], name="b.npz")
    for found in read_rivals([npz(logits=LOGITS, ids=IDS), second], by=("site",)):
        assert_array_equal(found.columns["site"], SITE)


def test_the_labels_and_the_confidence_keep_their_roles():
    file = table("label,pred,confidence", LABELS, PREDICTED, CONFIDENCE)
    found = read([file], by=("label", "confidence"))
    assert_array_equal([found.labels, found.columns["label"]], [LABELS, LABELS])
    assert_array_equal([found.confidence[0], found.columns["confidence"]], [CONFIDENCE] * 2)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "", "NA"], [1.5, np.nan, np.nan]),
        (["007", "7", ""], ["007", "7", ""]),
        (["True", "False", ""], ["True", "False", ""]),
    ],
)
def test_numbers_are_told_from_names(cells, expected):
    found = read([table("p0,p1,p2,x", LOGITS, cells * 20)], by=("x",))
    assert_array_equal(found.columns["x"], expected * 20)


def test_unused_columns_of_few_values_are_offered():
    file = table("logit_0,logit_1,logit_2,site,blur,usage", LOGITS, SITE, BLUR, ["x"] * ROWS)
    labels = npz(labels=LABELS, night=BLUR > 3, paths=IDS)
    assert read([file], labels=[labels]).unused_columns == ("site", "night")


def test_a_column_that_is_missing_or_of_another_length_is_named():
    file = npz(logits=LOGITS, site=SITE, short=SITE[1:])
    with pytest.raises(InputError, match=r"no column or array 'sit' .* 'logits', 'site', 'short'"):
        read([file], by=("sit",))
    with pytest.raises(InputError, match=r"'short' of shape \(59,\) for 60 examples"):
        read([file], by=("short",))
    with pytest.raises(InputError, match="the input names none"):
        read([npy(LOGITS)], by=("site",))
