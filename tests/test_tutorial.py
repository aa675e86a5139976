import csv
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from agls_jax.main import main
from tests.networks import tiny_backbone

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"


def test_the_tutorials_commands_close_the_loop(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr(
        "huggingface_hub.constants.HF_HUB_CACHE", tiny_backbone.as_dinov2(tmp_path / "hub")
    )
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL))
    parts = re.split(r"^(agls .*)\n", re.sub(r"\\\n *", "", script), flags=re.M)
    for part in parts:
        if part.startswith("agls "):  # In this process, which has imported JAX already.
            assert main(shlex.split(part)[1:]) == 0, part
        else:
            subprocess.run(["bash", "-ec", part], check=True)
    printed, log = capsys.readouterr()
    assert "Labels from runs/pass1/suspects.csv: 6 corrected" in log
    for start in ("suggest runs/pass1", "--config", "predict runs/pass2", "audit"):
        assert re.search(f"^  (agls {start}.*)", printed, re.M)[1] in parts

    with (tmp_path / "predictions.csv").open() as file:
        rows = {Path(row["path"]).stem: row for row in csv.DictReader(file)}
    truth = dict(enumerate(load_digits().target.astype(str)))
    right = np.mean([n.isdigit() and row["class"] == truth[int(n)] for n, row in rows.items()])
    assert len(rows) == 520 and right > 0.75
    assert sum(row["foreign"] == "True" for n, row in rows.items() if "scrap" in n) >= 15
    interval = re.search(r"on the pile is .*? interval (\S+)% to (\S+)%", printed).groups()
    assert float(interval[0]) <= 100 * right <= float(interval[1])

    change = json.loads((tmp_path / "runs/pass2/summary.json").read_text())["previous_pass"]
    assert (change["run"], change["examples"], change["relabelled"]) == ("pass1", 150, 6)
    for page, pictures in (("runs/pass1/report.html", True), ("to_share.html", False)):
        assert ("image/jpeg" in (tmp_path / page).read_text()) == pictures
    assert (tmp_path / "learn.html").exists() and (tmp_path / "model.onnx").exists()
