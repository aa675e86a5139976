import html
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax

import agls_jax
from agls_jax import InputError, metrics
from agls_jax.main import main
from tests.metrics.samples import ensemble

NAMES = np.array(["ant", "bee", "cat", "dog", "eel"])
LOGITS, LABELS = ensemble(examples=300)
CAMERA = np.array(["a", "<b>", "c"])[np.arange(300) % 3]
COLUMNS = {f"logit_{name}": LOGITS[0, :, k] for k, name in enumerate(NAMES)}
COLUMNS |= {"label": NAMES[LABELS], "camera": CAMERA}


@pytest.mark.parametrize(
    ("predictions", "labels", "options"),
    [
        (LOGITS[0], LABELS, {"by": CAMERA}),
        (LOGITS[0].tolist(), LABELS.tolist(), {"by": CAMERA.tolist()}),
        (LOGITS[0], NAMES[LABELS].tolist(), {"class_names": NAMES, "by": {"camera": CAMERA}}),
        (LOGITS[0], pd.Categorical(NAMES[LABELS]), {"class_names": NAMES, "by": pd.Series(CAMERA)}),
        ({"logits": LOGITS[0], "labels": LABELS, "camera": CAMERA}, None, {"by": "camera"}),
        (pd.DataFrame(COLUMNS), None, {"by": ["camera"]}),
        (pd.DataFrame(COLUMNS).rename(columns={"label": "kind"}), "kind", {"by": "camera"}),
        (pl.DataFrame(COLUMNS), None, {"by": pl.DataFrame({"camera": CAMERA})}),
    ],
)
def test_every_form_gives_the_same_figures(predictions, labels, options):
    result = agls_jax.audit(predictions, labels, **options)
    assert result.metrics == pytest.approx(metrics.evaluate(LABELS, logits=LOGITS[0]))
    correct = LOGITS[0].argmax(-1) == LABELS
    expected = {name: correct[name == CAMERA].mean() for name in CAMERA[:3]}
    assert {row["value"]: row["accuracy"] for row in result.slices} == expected


def test_it_is_the_commands_json_and_saves_its_files(tmp_path, capsys):
    path = tmp_path / "test.csv"
    pd.DataFrame(COLUMNS).to_csv(path, index=False)
    result = agls_jax.audit(path, by="camera", require="accuracy>0.99")
    assert main(["audit", str(path), "--by=camera", "--require=accuracy>0.99", "--json"]) == 1
    assert json.loads(capsys.readouterr().out) == result.to_dict()
    assert not result.passed and not result and "FAILED" in str(result)
    page = result.save(tmp_path / "out").read_text()
    assert "Accuracy by slice" in page and "Confusion matrix" in page and "<b>" not in page
    assert json.loads((tmp_path / "out/audit.json").read_text()) == result.to_dict()


def test_a_notebook_gets_the_page_in_a_frame(tmp_path):
    result = agls_jax.audit(LOGITS[0].argmax(-1), LABELS, by={"camera": CAMERA})
    frame = result._repr_html_()
    assert frame.count("<") == 2 and "&lt;b&gt;" in html.unescape(frame)
    assert result.save(tmp_path / "page.html").is_file() and len(list(tmp_path.iterdir())) == 1
    assert "Audit of predictions" in repr(result)


def test_members_rivals_and_a_reference():
    members = agls_jax.audit(list(LOGITS), LABELS)
    assert members.metrics == metrics.evaluate(LABELS, logits=LOGITS)
    rivals = agls_jax.audit({"old": LOGITS[0], "new": LOGITS}, LABELS, compare=True)
    assert [model["name"] for model in rivals.to_dict()["models"]] == ["old", "new"]
    assert rivals.metrics == members.metrics and rivals.intervals == members.intervals
    seen, labels = ensemble(1, examples=300)
    blind = agls_jax.audit(
        softmax(LOGITS, -1), reference=softmax(seen, -1), reference_labels=labels
    )
    assert blind.to_dict()["abstention"]["fitted_on"] == "reference"


def test_the_reference_names_its_own_column_of_labels():
    frame = pd.DataFrame(COLUMNS).rename(columns={"label": "kind"})
    seen = frame[::2].rename(columns={"kind": "verified"})
    options = {"reference": seen, "reference_labels": "verified"}
    blind = agls_jax.audit(frame.drop(columns="kind"), **options).to_dict()
    assert blind["input"]["labelled"] == 0 and blind["reference"]["labelled"] == 150
    both = agls_jax.audit(frame.assign(verified=np.roll(frame["kind"], 1)), "kind", **options)
    assert both.metrics["accuracy"] == metrics.evaluate(LABELS, logits=LOGITS[0])["accuracy"]


def test_class_names_may_be_typed_with_spaces_and_quotes(tmp_path, capsys):
    np.savez(tmp_path / "a.npz", logits=LOGITS[0], labels=LABELS)
    typed = 'ant, bee, "cat, wild",dog ,eel'
    assert main(["audit", str(tmp_path / "a.npz"), f"--class-names={typed}", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [row["class"] for row in result["classes"]] == ["ant", "bee", "cat, wild", "dog", "eel"]
    assert agls_jax.audit(tmp_path / "a.npz", class_names=typed).to_dict() == result


def test_missing_values_to_slice_by_are_a_slice():
    by = pd.Series(["x", None, "None"] * 100, dtype="string", name="site")
    rows = agls_jax.audit(LOGITS[0], LABELS, by=by).slices
    assert [(row["column"], row["value"]) for row in rows] == [
        ("site", v) for v in ("None", "x", None)
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": CAMERA[:7]}, "one value for each of 300"),
        ({"by": "camera"}, "no column or array 'camera'"),
        ({"compare": LOGITS[1]}, r"audit\(\[old, new\]"),
        ({"compare": True}, "two or more"),
        ({"reference_labels": LABELS}, "needs --reference"),
        ({"reference_labels": "kind"}, "needs --reference"),
    ],
)
def test_arguments_that_cannot_be_meant(options, message):
    with pytest.raises(InputError, match=message):
        agls_jax.audit(LOGITS[0], LABELS, **options)


def test_it_loads_no_framework():
    code = (
        "import sys, agls_jax; agls_jax.audit([[.2, .8], [.6, .4], [.1, .9]], [1, 0, 0]);"
        "print({'jax', 'torch', 'pandas', 'polars', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (np.array([2**60, 2**60 + 1]), [str(2**60), str(2**60 + 1)]),
        (np.array(["2024-01-01", "NaT"], "M8[ns]"), ["2024-01-01", None]),
        (pd.Series(pd.to_datetime(["2024-01-01", None])), ["2024-01-01", None]),
        (pd.Series([10, None, 9], dtype="Int64"), ["9", "10", None]),
        (pl.Series([True, False, None]), ["False", "True", None]),
        (np.array([True, False]), ["False", "True"]),
    ],
)
def test_slices_are_named_as_their_values(values, names):
    by = values[np.arange(300) % len(values)]
    assert [row["value"] for row in agls_jax.audit(LOGITS[0], LABELS, by=by).slices] == names


def test_values_to_slice_by_follow_their_ids():
    frame = pd.DataFrame(COLUMNS, index=[f"img{i}" for i in range(300)])
    shuffled = frame["camera"].sample(frac=1, random_state=0).rename("again")
    rows = agls_jax.audit(frame, by=["camera", shuffled]).slices
    assert [row["accuracy"] for row in rows[:3]] == [row["accuracy"] for row in rows[3:]]


def test_a_pair_is_scores_and_labels_and_uneven_parts_are_batches():
    expected = metrics.evaluate(LABELS, logits=LOGITS[0])
    assert agls_jax.audit((LOGITS[0], LABELS)).metrics == expected
    assert agls_jax.audit(np.array_split(LOGITS[0], 7), LABELS).metrics == expected
    assert agls_jax.audit(tuple(LOGITS), LABELS).to_dict()["input"]["members"] == 3


def test_values_to_slice_by_whose_order_is_in_doubt_are_refused():
    frame = pd.DataFrame(COLUMNS)
    with pytest.raises(InputError, match="same index in different orders"):
        agls_jax.audit(frame, by=frame["camera"][::-1])
    frame["id"] = [f"img{i}" for i in range(300)]
    scores, labels = frame.drop(columns="label"), frame[["id", "label", "camera"]][::-1]
    with pytest.raises(InputError, match="could follow either"):
        agls_jax.audit(scores, labels, by=labels["camera"].to_numpy())
    assert not agls_jax.audit(scores, labels, by="camera").warnings
    (warning,) = agls_jax.audit(scores.assign(camera="a"), labels, by="camera").warnings
    assert "'camera' differs from that of labels in 200 rows" in warning


def test_dates_in_an_npz_are_slices(tmp_path):
    days = np.datetime64("2024-01-01") + np.arange(300) % 2
    np.savez(tmp_path / "a.npz", logits=LOGITS[0], labels=LABELS, day=days)
    rows = agls_jax.audit(tmp_path / "a.npz", by="day").slices
    assert [row["value"] for row in rows] == ["2024-01-01", "2024-01-02"]
