import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"


def test_the_tutorials_commands_label_the_images(tmp_path):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "HOME": str(tmp_path), "JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for phrase in ("member-epochs", "held out of the labelled images", "Estimated accuracy"):
        assert phrase in done.stdout

    with (tmp_path / "predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    truth = load_digits().target[[int(Path(row["path"]).stem) for row in rows]]
    right = np.array([int(row["class"]) for row in rows]) == truth
    abstain = np.array([row["abstain"] == "True" for row in rows])
    assert len(rows) == 1297 and right.mean() > 0.8
    assert right[~abstain].mean() >= right.mean()
    summary = json.loads((tmp_path / "my_run/summary.json").read_text())
    assert {name: part["examples"] for name, part in summary["data"].items()} == {
        "train": 340,
        "unlabeled": 1297,
        "test": 100,
        "calibration": 60,
    }
    assert (tmp_path / "my_audit/report.html").exists()
