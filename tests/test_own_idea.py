"""docs/own-idea.md, run as it is written."""

import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy import special

from agls_jax.main import main

PAGE = (Path(__file__).parents[1] / "docs" / "own-idea.md").read_text()


def test_the_pages_example_learns_and_its_model_opens_without_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("idea.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    script = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].replace("\\\n", "")
    for words in filter(None, (shlex.split(line, comments=True) for line in script.splitlines())):
        assert main(words[1:]) == 0

    summary = json.loads(Path("runs/all_five/summary.json").read_text())
    assert summary["selected"]["accuracy"] > 0.85
    probs = special.softmax(np.load("runs/all_five/predictions/unlabeled.npz")["logits"], axis=-1)
    kept = summary["rounds"][summary["selected"]["round"]]
    assert kept["next_epsilon"] == pytest.approx(1 - probs.mean(0).max(-1).mean(), abs=1e-5)
    with Path("runs/losses/table.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["method"] for row in rows] == ["cross_entropy", "focal", "idea.py:brier"]
    assert len({row["brier"] for row in rows}) == 3

    np.save("blank.npy", np.zeros((3, 8, 8), np.uint8))
    predict = ["predict", "runs/all_five", "blank.npy"]
    assert main([*predict, "--out=source.npz", "--module=idea.py:Net"]) == 0
    Path("idea.py").write_text("raise AssertionError('imported')")
    assert main([*predict, "--out=stored.npz"]) == 0
    assert main(["report", "runs/all_five"]) == main(["report", "runs/losses"]) == 0
    np.testing.assert_allclose(*(np.load(f"{x}.npz")["logits"] for x in ("source", "stored")), 1e-5)
