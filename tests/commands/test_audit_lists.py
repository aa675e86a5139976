"""Audits with the lists of `agls suggest`, and the list of suspects that an audit writes."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import agls_jax
from agls_jax import posthoc
from agls_jax.auditing import check_lists
from agls_jax.errors import InputError
from agls_jax.files.writing import write_csv
from agls_jax.main import main
from agls_jax.report import html

NAMES = np.array(["cat", "dog", "Sea Lion"])
PATHS = np.array([f"pile/{i}.jpg" for i in range(400)])
_rng = np.random.default_rng(0)
TRUTH = _rng.integers(3, size=400)
LOGITS = (2 * np.eye(3)[TRUTH] + _rng.normal(size=(400, 3))) * 2 + _rng.normal(size=(2, 400, 3)) / 2
PROBS = special.softmax(LOGITS, -1).mean(0)
SAID, SURE, FOREIGN = PROBS.argmax(1), PROBS.max(1), np.arange(400) % 20 == 0
DRAWN = posthoc.draw_checks(SURE, 60, foreign=FOREIGN)
EXPECTED = posthoc.checked_accuracy(DRAWN, (SAID == TRUTH)[DRAWN.rows])


def save(name, rows):
    write_csv(name, rows[0], (row.values() for row in rows))
    return name


def load(name):
    with open(name, newline="") as file:
        return list(csv.DictReader(file))


def filled(seed=0, paths=PATHS, purpose="check"):
    rows, columns = check_lists.draw(SURE, FOREIGN, np.arange(400, dtype=np.uint64), 60, seed)
    first = {"path": paths, "label": NAMES[TRUTH], "suggested": NAMES[SAID], "confidence": SURE}
    table = {name: values[rows] for name, values in first.items()} | {"purpose": [purpose] * 60}
    table |= columns if purpose == "check" else {}
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def audit(rows, predictions="p.csv", **options):
    return agls_jax.audit(predictions, save("list.csv", rows), **options)


def accuracy(result):
    return pytest.approx((result.metrics["accuracy"], *result.intervals["accuracy"]))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(html, "write_page", lambda *args: None)  # Drawing is slow.
    rows = zip(PATHS, NAMES[SAID], SURE.round(6), [1.0] * 400, SURE < 0.6, FOREIGN, strict=True)
    header = ("path", "class", "confidence", "agreement", "abstain", "foreign")
    write_csv("p.csv", header, [*rows, ("pile/broken.jpg", None, None, None, True, None)])
    marks = {"foreign": FOREIGN, "digests": np.arange(400, dtype=np.uint64) + np.uint64(2**63)}
    np.savez("p.npz", logits=LOGITS, paths=PATHS, class_names=NAMES, **marks)
    np.savez("bare.npz", logits=LOGITS, class_names=NAMES)
    np.savez("fair.npz", logits=LOGITS[:, ::-1], class_names=NAMES, labels=TRUTH[::-1])
    save("check.csv", filled())
    save("learn.csv", filled(purpose="learn"))


@pytest.mark.parametrize("predictions", ["p.csv", "p.npz"])
def test_a_check_list_gives_the_piles_accuracy_and_no_biased_figure(predictions, capsys):
    assert main(["audit", predictions, "--labels=check.csv", "--json", "--by=foreign"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["metrics"]["accuracy"], *result["intervals"]["accuracy"]) == EXPECTED
    assert result["verdict"][0]["headline"].startswith("Accuracy on the pile")
    assert not result["warnings"] and "weighted sample" in result["reasons"]["ece"]
    unlabelled = agls_jax.audit(predictions, by="foreign").to_dict()
    assert result["metrics"] | {"accuracy": None} == unlabelled["metrics"]
    for part in ("slices", "classes", "members", "calibrators", "abstention", "suspects"):
        assert result[part] == unlabelled[part]


def test_requirements_use_the_weighted_figures():
    required = [f"accuracy.low>={EXPECTED.low}", "accuracy>0.1", "ece<1", "recall.cat>0"]
    low, value, *others = audit(filled(), require=required).requirements
    assert low["passed"] and value["passed"] and "accuracy.low" in value["note"]
    assert all("weighted sample" in each["reason"] for each in others)


def test_a_reference_is_still_fitted_on_beside_checks():
    result = audit(filled(), "p.npz", reference="fair.npz")
    assert accuracy(result) == EXPECTED and "reference examples" in str(result)
    assert result.to_dict()["abstention"]["observed_risk"] is None


def test_a_spreadsheets_changes_make_no_difference():
    rows = sorted(filled(), key=lambda row: row["label"])
    for row in rows:
        row |= {"label": f" {row['label'].upper()} ", "weight": f"{row['weight']:.2f}"}
        row |= {"weight": row["weight"].replace(".", ","), "purpose": "Checked!"}
    lines = [";".join(map(str, row)) for row in (rows[0], *(row.values() for row in rows * 2))]
    Path("saved.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert accuracy(agls_jax.audit("p.csv", "saved.csv")) == EXPECTED
    columns = {name: [row[name] for row in filled()] for name in rows[0]}
    assert accuracy(agls_jax.audit("p.csv", columns)) == EXPECTED


@pytest.mark.parametrize("start", ["./pile/", "{}/pile/", "..\\work\\pile\\", ""])
def test_paths_may_be_spelt_from_another_folder(start, tmp_path):
    paths = np.array([path.replace("pile/", start.format(tmp_path)) for path in PATHS])
    assert accuracy(audit(filled(paths=paths))) == EXPECTED


def test_rows_of_an_array_are_found_by_their_numbers():
    rows = filled(paths=np.array([f"pile.npy[{i}]" for i in range(400)]))
    assert accuracy(audit(rows, "bare.npz")) == EXPECTED
    with pytest.raises(InputError, match="no paths"):
        audit(rows, LOGITS[:, :399], class_names=NAMES)


def test_a_row_of_a_data_set_need_not_name_its_part():
    plain, test, train = (
        np.array([f"d.npz{part}[{i}]" for i in range(400)]) for part in ("", ":test", ":train")
    )
    np.savez("run.npz", logits=LOGITS, paths=test, class_names=NAMES)
    assert accuracy(audit(filled(paths=plain), "run.npz")) == EXPECTED
    with pytest.raises(InputError, match="another pile"):
        audit(filled(paths=train), "run.npz")


def test_an_example_of_no_class_is_an_error():
    rows = [row | {"label": "(None)"} if row["stratum"] == 0 else row for row in filled()]
    result = audit(rows, "p.npz")
    correct = (SAID == TRUTH)[DRAWN.rows] & (DRAWN.strata > 0)
    assert accuracy(result) == posthoc.checked_accuracy(DRAWN, correct)
    assert f"{DRAWN.draws[0]} examples of no class" in result.verdict[0]["detail"]


@pytest.mark.parametrize("how", ["blank", "deleted", "whole stratum"])
def test_skipping_the_hard_rows_cannot_raise_the_lower_end(how):
    rows = [row for row in filled() if row["label"] == row["suggested"]]
    if how == "blank":
        rows = [row if row in rows else row | {"label": ""} for row in filled()]
    rows = [row for row in rows if how != "whole stratum" or row["stratum"]]
    result = audit(rows)
    assert result.intervals["accuracy"][0] <= EXPECTED.low < result.metrics["accuracy"] == 1
    assert f"{60 - sum(bool(row['label']) for row in rows)} of the 60" in result.warnings[0]


def test_other_predictions_than_the_lists_are_warned_of():
    np.savez("part.npz", logits=LOGITS[:, :350], paths=PATHS[:350], class_names=NAMES)
    part = audit(filled(), "part.npz")
    assert "drawn from 400" in part.warnings[0] and "by 'suggested'" in part.warnings[1]
    assert accuracy(part) == EXPECTED
    np.savez("other.npz", logits=np.eye(3)[TRUTH[:350]] * 3, paths=PATHS[:350], class_names=NAMES)
    other = audit(filled(), "other.npz")
    assert other.metrics["accuracy"] == 1 and "another model" in other.warnings[1]
    assert "only if this model has not learnt" in other.verdict[0]["headline"]
    assert not audit(filled(), "other.npz", require="accuracy>0.1")
    assert "unanswered" in other.warnings[2] and other.intervals["accuracy"][0] < 350 / 400


def test_another_models_checks_void_no_figure_that_the_reference_gives():
    logits = LOGITS[:, :, [1, 0, 2]]
    np.savez("other.npz", logits=logits, paths=PATHS, class_names=NAMES)
    options = {"reference": "fair.npz", "require": ["abstention_coverage>0", "accuracy.low>=0"]}
    coverage, low = audit(filled(), "other.npz", risk=0.2, **options).requirements
    unchecked = agls_jax.audit("other.npz", risk=0.2, **options).requirements[0]
    assert coverage["passed"] and coverage["value"] == unchecked["value"]
    assert not low["passed"] and "another model" in low["reason"]


def test_top_classes_alone_cannot_tell_a_slip_from_a_class_never_predicted():
    first, *rest = filled()
    assert "did you mean 'dog'" in audit([first | {"label": "dogg"}, *rest]).warnings[0]


def test_rows_to_learn_from_are_left_out_of_a_joined_list():
    blank = dict.fromkeys(filled()[0])
    result = audit(filled() + [blank | row for row in filled(1, purpose="learn")])
    assert accuracy(result) == EXPECTED and "left out 60 rows" in result.warnings[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: [row | {"label": ""} for row in rows], "no label is filled in"),
        (lambda rows: [rows[0] | {"label": "dogg"}, *rows[1:]], "line 2: 'dogg'.*mean 'dog'"),
        (lambda rows: rows + filled(1), "joins the lists"),
        (lambda rows: [*rows, rows[0] | {"label": "(none)"}], "another label"),
        (lambda rows: [*rows, rows[0] | {"path": "pile/new.jpg"}], "no longer add up"),
        (lambda rows: [rows[0] | {"weight": ""}, *rows[1:]], "no longer add up"),
        (lambda rows: [dict(list(row.items())[:5]) for row in rows], "keep every column"),
        (lambda rows: [row | {"path": "other" + row["path"]} for row in rows], "another pile"),
    ],
)
def test_a_list_that_cannot_be_trusted_is_refused(change, words):
    with pytest.raises(InputError, match=words):
        audit(change(filled()), "p.npz")


@pytest.mark.parametrize("name", ["check.csv", "learn.csv"])
@pytest.mark.parametrize(
    "command",
    [
        "audit {}",
        "audit p.npz --reference={}",
        "audit bare.npz --reference=p.npz --reference-labels={}",
        "audit p.npz p.csv --compare --labels={}",
        "calibrate p.npz --reference=p.npz --reference-labels={} --out=new.npz",
        "calibrate p.npz --reference=fair.npz --labels={} --out=new.npz",
    ],
)
def test_neither_list_passes_for_a_fair_sample(name, command, capsys):
    assert main(command.format(name).split()) == 2
    said = capsys.readouterr().err
    assert name in said and ("--purpose=check" in said) == (name == "learn.csv")


def test_a_learn_list_is_refused_as_labels_in_any_form():
    columns = {name: [row[name] for row in load("learn.csv")] for name in load("learn.csv")[0]}
    for labels in ("learn.csv", columns, load("learn.csv")):
        with pytest.raises(InputError, match="--purpose=check"):
            agls_jax.audit("p.csv", labels)


def test_a_column_purpose_or_foreign_may_be_the_users_own():
    rows = zip(*LOGITS[0, :, :2].T, TRUTH % 2, ["check", "loan"] * 200, strict=True)
    write_csv("own.csv", ["domestic", "foreign", "label", "purpose"], rows)
    assert agls_jax.audit("own.csv").metrics["accuracy"] == np.mean(
        LOGITS[0, :, :2].argmax(1) == TRUTH % 2
    )


def test_foreign_rows_raise_no_warning_and_stay_out_of_the_estimate():
    result, table = agls_jax.audit("p.npz"), agls_jax.audit("p.csv")
    assert not result.warnings and not table.warnings and "1 file that could not" in str(table)
    assert not any(each.to_dict()["input"]["unused_columns"] for each in (result, table))
    members = LOGITS[:, ~FOREIGN].argmax(-1)
    assert result.to_dict()["estimates"][0]["value"] == np.mean(members[0] == members[1])
    detail = next(each["detail"] for each in result.verdict if each["topic"] == "estimate")
    assert "20 examples marked foreign" in detail and "--purpose=check" in detail


@pytest.mark.parametrize("top1", [False, True])
def test_suspects_lead_with_wrong_labels_and_can_be_corrected(top1):
    logits = 5 * np.eye(3)[TRUTH] + LOGITS[0] / 4
    labels = np.where(np.arange(400) < 20, (TRUTH + 1) % 3, TRUTH)
    arrays = {"predicted": logits.argmax(1), "confidence": special.softmax(logits, 1).max(1)}
    np.savez("m.npz", **(arrays if top1 else {"logits": logits}), labels=labels, class_names=NAMES)
    result = agls_jax.audit("m.npz")
    result.save("out")
    rows = load("out/suspects.csv")
    assert list(rows[0]) == ["path", "label", "suggested", "score", "flagged"] and len(rows) == 400
    assert {row["path"] for row in rows[:20]} == {f"m.npz[{i}]" for i in range(20)}
    assert result.to_dict()["suspects"] == {"flagged": 20} and "20 of 400 labels" in str(result)
    assert [row["flagged"] for row in rows] == ["True"] * 20 + ["False"] * 380
    assert agls_jax.audit("m.npz", "out/suspects.csv").metrics == result.metrics
    save("fixed.csv", [row | {"label": row["suggested"]} for row in rows[:10]] + rows[10:])
    assert agls_jax.audit("m.npz", "fixed.csv").metrics["accuracy"] == 390 / 400


def test_suspects_are_judged_after_calibration():
    counts = [agls_jax.audit(LOGITS[0] * k, TRUTH).to_dict()["suspects"] for k in (0.2, 10)]
    assert counts[0] == counts[1] and 0 < counts[0]["flagged"] < np.sum(SAID != TRUTH)


def test_an_edited_list_of_suspects_is_never_replaced(capsys):
    assert main(["audit", "fair.npz", "--out=out"]) == main(["audit", "fair.npz", "--out=out"]) == 0
    assert main(["audit", "fair.npz", "--labels=out/suspects.csv", "--out=out"]) == 2
    assert main(["audit", "bare.npz", "--out=out"]) == 0 and not Path("out/suspects.csv").exists()
    assert main(["audit", "fair.npz", "--out=out"]) == 0
    edited = [row | {"label": "cat"} for row in load("out/suspects.csv")]
    save("out/suspects.csv", edited)
    assert main(["audit", "bare.npz", "--out=out"]) == 0
    assert main(["audit", "fair.npz", "--out=out"]) == 2
    assert "your corrections" in capsys.readouterr().err and load("out/suspects.csv") == edited
