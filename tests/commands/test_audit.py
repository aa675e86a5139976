import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from agls_jax.main import main
from agls_jax.metrics import evaluate
from tests.metrics.samples import ensemble

NAMES = ["<b>x", "=1+1", "café", "$\\frac$", "\x1b[2J"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logits, labels = ensemble(sharpen=2)
    for name, member in zip(("a", "b", "_$c^$"), logits, strict=True):
        np.savez(f"{name}.npz", logits=member, labels=labels, class_names=NAMES)
    np.save("unlabelled.npy", logits)
    np.savez("top1.npz", predicted=logits[0].argmax(-1), confidence=[0.7] * 200, labels=labels)
    np.savez("classes.npz", predicted=logits.argmax(-1), labels=labels)
    np.savez("one.npz", logits=[[2.0, 0.5]], labels=[0])
    np.savez("certain.npz", probs=np.eye(5)[labels], labels=np.roll(labels, 1))
    return logits, labels


def test_json_is_one_object_with_the_librarys_figures(files, capsys):
    assert main(["audit", "a.npz", "b.npz", "--json", "--bins=10"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["metrics"] == evaluate(files[1], logits=files[0][:2], bins=10)
    assert [member["name"] for member in result["members"]] == ["a.npz", "b.npz"]


def test_classes_that_count_from_1_are_not_one_too_many(files, capsys):
    np.savez("from1.npz", predicted=files[0][0].argmax(-1) + 1, labels=files[1] + 1)
    assert main(["audit", "from1.npz", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["input"]["classes"] == 5


def test_the_page_and_the_text_keep_names_as_text(capsys):
    assert main(["audit", "a.npz", "b.npz", "--out=out"]) == 0
    text, page = capsys.readouterr().out, Path("out/report.html").read_text(encoding="utf-8")
    assert "One ensemble of 2 members" in text and "<b>x" in text and "\x1b" not in text
    assert "&lt;b&gt;x" in page and "<b>" not in page and "café" in page
    assert page.index("Over-confident") < page.index("<img")
    assert page.count("data:image/png") == len(list(Path("out/plots").iterdir())) == 6
    assert json.loads(Path("out/audit.json").read_text())["input"]["members"] == 2


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("unlabelled.npy", "Left out because there are no labels"),
        ("top1.npz", "no score for every class"),
        ("classes.npz", "by its members' vote"),
        ("one.npz", "every prediction is right"),
        ("certain.npz", "true class has probability 0"),
    ],
)
def test_poor_input_gets_a_page_and_its_reasons(name, words, capsys):
    assert main(["audit", name, "--out=out", "--agreement-temperature"]) == 0
    assert words in " ".join(capsys.readouterr().out.split())
    assert Path("out/report.html").exists()


def test_requirements_set_the_exit_status(capsys):
    assert main(["audit", "a.npz", "--require=accuracy>0.3", "--require=ece<0.9"]) == 0
    assert main(["audit", "a.npz", "--require=accuracy>0.3", "--require=ece<0.03"]) == 1
    assert "ece<0.03 failed: it is 0." in capsys.readouterr().err
    assert main(["audit", "unlabelled.npy", "--require=ece<0.9"]) == 1


def test_compare_lists_what_changed(files):
    assert main(["audit", "a.npz", "_$c^$.npz", "--compare", "--out=out"]) == 0
    with open("out/changes.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    right = files[0].argmax(-1) == files[1]
    assert sorted(int(row["row"]) for row in rows) == np.flatnonzero(right[0] != right[2]).tolist()
    assert "'=1+1" in {row["label"] for row in rows}


def test_compare_without_labels_or_scores(files, capsys):
    np.save("x.npy", files[0][0])
    np.save("y.npy", files[0][1])
    assert main(["audit", "x.npy", "y.npy", "--compare", "--out=out"]) == 0
    assert "neither can be called better" in capsys.readouterr().out
    assert main(["audit", "a.npz", "classes.npz", "top1.npz", "--compare", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["models"][2]["versus_first"]["changed"] == 0


def test_out_is_a_folder_even_if_named_like_a_page():
    assert main(["audit", "a.npz", "--out=audit.htm"]) == 0
    assert Path("audit.htm/audit.json").is_file()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.npz --compare", "two or more files"),
        ("a.npz b.npz --compare --reference=a.npz", "fits nothing"),
        ("a.npz --reference-labels=b.npz", "needs --reference"),
        ("a.npz --out=b.npz", "takes a folder"),
        ("a.npz --risk=5", "5% is 0.05"),
        ("a.npz --bins=0", "--bins"),
        ("changes.csv --out=.", "one of the inputs"),
    ],
)
def test_bad_arguments(arguments, message, capsys):
    Path("changes.csv").write_text("0.1,0.9\n")
    assert main(["audit", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


def test_an_audit_imports_neither_jax_nor_matplotlib():
    code = (
        "import sys; from agls_jax.main import main; main(['audit', 'a.npz']);"
        "sys.exit(any(name in sys.modules for name in ('jax', 'matplotlib')))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_labels_in_another_order_head_the_verdict(files, capsys):
    np.save("y.npy", np.roll(files[1], 1))
    for rivals in ([], ["b.npz", "--compare"]):
        assert main(["audit", "a.npz", *rivals, "--labels=y.npy", "--json"]) == 0
        result = json.loads(capsys.readouterr().out)
        assert "than chance" in result["warnings"][0]
        assert result["verdict"][0]["detail"].startswith("In a.npz, predictions are right no more")
    main(["calibrate", "b.npz", "--reference=a.npz", "--reference-labels=y.npy", "--out=new.npz"])
    assert "warning: in a.npz, predictions are right no more" in capsys.readouterr().err


def test_a_flags_file_may_lie_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert main(["calibrate", "a.npz", "--reference=~/b.npz", "--out=~/new.npz"]) == 0
    assert main(["calibrate", "a.npz", "--calibrator=~/new.calibrator.json", "--out=x.npz"]) == 0
