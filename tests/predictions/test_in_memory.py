import collections
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from agls_jax.errors import InputError
from agls_jax.inference.prediction import interpret
from agls_jax.networks.network import Outputs
from agls_jax.predictions import InMemory, read
from tests.predictions.samples import (
    IDS,
    LABELS,
    LOGITS,
    NAMES,
    PREDICTED,
    PROBS,
    SHUFFLE,
    STACK,
    changed,
)

COLUMNS = {f"logit_{k}": LOGITS[:, k] for k in range(3)}
RANK = np.argsort(np.argsort(NAMES))  # Each class's place among the sorted names.


def given(value, labels=None, **options):
    labels = [] if labels is None else [InMemory("labels", labels)]
    return read([InMemory("predictions", value)], labels=labels, **options)


@pytest.mark.parametrize(
    "value",
    [
        LOGITS,
        LOGITS.tolist(),
        list(LOGITS),
        [tuple(row) for row in LOGITS],
        np.split(LOGITS, [25, 50]),
        LOGITS.astype(object),
        jnp.asarray(LOGITS),
        {"logits": LOGITS, "loss": 0.3, "best": None},
        pd.DataFrame(LOGITS),
        pd.DataFrame(COLUMNS, index=SHUFFLE),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame({"logits": list(LOGITS), "when": pd.Timestamp(0), "any": [1, "a"] * 30}),
        pd.Series(list(LOGITS)),
        pd.Series(list(LOGITS)).to_numpy(),
        pl.DataFrame(COLUMNS),
        pl.LazyFrame(COLUMNS),
        pl.DataFrame({"logits": LOGITS, "path": IDS}),
        pl.Series(LOGITS.tolist()),
        pa.table(COLUMNS),
        pd.DataFrame(COLUMNS).to_dict("records"),
        pd.DataFrame(COLUMNS).to_records(index=False),
        COLUMNS,
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_holder_of_scores(value):
    found = given(value, LABELS)
    assert (found.kind, found.member_names, found.warnings) == ("logits", ("predictions",), ())
    assert_array_equal(found.scores, LOGITS[None])
    assert_array_equal(found.labels, LABELS)


@pytest.mark.parametrize(
    "value",
    [
        (LOGITS, LABELS),
        {"logits": LOGITS, "labels": pd.Series(LABELS)},
        collections.namedtuple("Output", "predictions label_ids metrics")(LOGITS, LABELS, {}),
        [{"logits": LOGITS[i : i + 25], "labels": LABELS[i : i + 25]} for i in (0, 25, 50)],
        pl.DataFrame(COLUMNS | {"label": LABELS}),
    ],
)
def test_labels_beside_the_scores(value):
    found = given(value)
    assert_array_equal(found.scores, LOGITS[None])
    assert_array_equal(found.labels, LABELS)


@pytest.mark.parametrize("pack", [list, tuple, lambda x: [x[0], jnp.asarray(x[1])]])
def test_a_sequence_of_members(pack):
    assert_array_equal(given(pack(STACK), LABELS).scores, STACK)


def test_narrow_floats_and_tensors_with_gradients():
    found = given(jnp.asarray(PROBS, jnp.bfloat16), jnp.asarray(LABELS))
    assert found.kind == "probs"
    assert_allclose(found.scores[0], PROBS, rtol=2**-8)
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(PROBS, requires_grad=True).bfloat16()
    assert_array_equal(given(tensor, list(torch.tensor(LABELS))).scores, found.scores)
    assert_array_equal(given(pd.DataFrame({"probs": list(tensor)})).scores, found.scores)


@pytest.mark.parametrize(
    "labels",
    [
        [None, *NAMES[LABELS[1:]].tolist()],
        [np.nan, *NAMES[LABELS[1:]].tolist()],
        [None, *LABELS[1:].tolist()],
        np.r_[np.nan, LABELS[1:]],
        np.ma.masked_array(LABELS, np.arange(60) == 0),
        pd.Series([None, *LABELS[1:]], index=SHUFFLE, name="id"),
        pd.Series([None, *LABELS[1:]], dtype="Int64"),
        pd.Series([None, *NAMES[LABELS[1:]]], dtype="string").array,
        pd.Series([None, *NAMES[LABELS[1:]]], dtype="category"),
        pd.Categorical([None, *NAMES[LABELS[1:]]]),
        pl.Series([None, *NAMES[LABELS[1:]].tolist()], dtype=pl.Categorical),
        pl.DataFrame({"species": [None, *NAMES[LABELS[1:]].tolist()]}),
    ],
)
def test_every_holder_of_labels_and_its_missing_value(labels):
    found = given(PROBS, labels, class_names=NAMES)
    assert found.class_names == tuple(NAMES)
    assert_array_equal(found.labels, changed(LABELS, 0, -1))


def test_unnamed_scores_take_the_order_of_names_that_the_labels_bear_out():
    for labels in (
        pd.Categorical(NAMES[LABELS], NAMES),
        pl.Series(NAMES[LABELS], dtype=pl.Enum(NAMES)),
    ):
        assert given(PROBS, labels).class_names == tuple(NAMES)
    found = given(PROBS[:, np.argsort(NAMES)], NAMES[LABELS])
    assert_array_equal(found.labels, RANK[LABELS])
    assert "in the order 'ant', 'plum', 'sea lion'" in " ".join(found.notes)
    with pytest.raises(InputError, match=r"labels, row 0 .* --class-names"):
        given(PROBS, NAMES[LABELS])


def test_the_labels_never_choose_the_order_of_the_classes():
    in_order = PROBS[:, np.argsort(NAMES)]
    with pytest.raises(InputError, match="--class-names"):
        given(in_order, pd.Categorical(NAMES[LABELS], NAMES))
    found = given(in_order, pl.Series(NAMES[LABELS], dtype=pl.Categorical))
    assert_array_equal(found.labels, RANK[LABELS])


def test_the_order_of_classes_that_are_never_predicted_is_checked_too():
    probs, names = 0.3 * PROBS + [0.7, 0, 0], np.array(["a", "b", "c"])
    assert_array_equal(given(probs, names[LABELS]).labels, LABELS)
    with pytest.raises(InputError, match="--class-names"):
        given(probs[:, [0, 2, 1]], names[LABELS])


def test_rows_that_pandas_would_pair_in_another_way_are_refused():
    frame, labels = pd.DataFrame(COLUMNS), pd.Series(LABELS)
    assert_array_equal(given(frame.iloc[SHUFFLE], labels.iloc[SHUFFLE]).labels, LABELS[SHUFFLE])
    assert_array_equal(given(frame, labels.set_axis(7 * SHUFFLE)).labels, LABELS)
    with pytest.raises(InputError, match="same index in different orders"):
        given(frame.sort_values("logit_0"), labels)
    with pytest.raises(InputError, match="same index in different orders"):
        read([InMemory("a", frame), InMemory("b", frame.iloc[SHUFFLE])])


def test_parts_of_one_frame_stay_paired_whatever_its_ids():
    frame = pd.DataFrame(COLUMNS | {"id": SHUFFLE, "y": LABELS}).rename_axis("row_id")
    assert_array_equal(given(frame.drop(columns="y"), frame.y).labels, LABELS)


def test_boolean_labels_name_their_columns():
    found = given(pd.DataFrame({True: PROBS[:, 0], False: 1 - PROBS[:, 0]}), LABELS == 0)
    assert_array_equal(found.labels, LABELS != 0)


def test_an_index_of_names_joins_the_rows():
    found = given(pd.DataFrame(COLUMNS, index=IDS), pd.Series(LABELS, index=IDS).iloc[SHUFFLE])
    assert_array_equal(found.labels, LABELS)


def test_a_models_own_answer_is_not_taken_for_the_truth():
    answers = interpret(Outputs(STACK, None), 2.0, None)
    found = given(answers)
    assert found.labels is None
    assert_array_equal(found.final_probs, answers.probabilities)


def test_stated_names_stand_for_class_indices():
    found = given(PREDICTED, NAMES[LABELS], class_names=NAMES)
    assert_array_equal([found.predicted[0], found.labels], [PREDICTED, LABELS])


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (None, {}, "predictions is a NoneType"),
        (LOGITS * 1j, {}, "real numbers"),
        ([], {}, "predictions holds no predictions"),
        ([[0.1, 0.9], [1.0]], {}, "unequal shape"),
        (pd.DataFrame(COLUMNS)[:0], {}, "predictions has no rows"),
        (pd.DataFrame(), {}, "holds no predictions"),
        (pd.DataFrame(changed(LOGITS, (7, 1), np.nan)), {}, "predictions, row 7 .* missing"),
        (LOGITS, {"class_names": NAMES[:2]}, "2 class names for 3 classes"),
        (LOGITS, {"class_names": ["a", "b", "a"]}, "different names"),
        (pd.DataFrame(PROBS, columns=NAMES), {"class_names": ["ant", "b", "c"]}, "make them the"),
    ],
)
def test_what_is_wrong_is_named(value, options, message):
    with pytest.raises(InputError, match=message):
        given(value, **options)


def test_arrays_import_no_framework():
    code = (
        "import sys; from agls_jax.predictions import InMemory, read;"
        "read([InMemory('p', [[0.2, 0.8]])], labels=[InMemory('y', [1])]);"
        "assert not {'jax', 'torch', 'pandas', 'polars', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
