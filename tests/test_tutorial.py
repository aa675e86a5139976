import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from tests.networks import tiny_backbone

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"


def with_a_tiny_dinov2(cache):
    """Hugging Face's cache, with small random weights under DINOv2's name."""
    model, commit = cache / "models--facebook--dinov2-small", "0" * 40
    sizes = {"hidden_size": 96, "num_hidden_layers": 1, "image_size": 8, "patch_size": 8}
    tiny_backbone.write(model / "snapshots" / commit, **sizes)
    (model / "refs").mkdir()
    (model / "refs/main").write_text(commit)
    return str(cache)


def test_the_tutorials_commands_close_the_loop(tmp_path):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "HOME": str(tmp_path), "JAX_NUM_CPU_DEVICES": "2"}
    environment["HF_HUB_CACHE"] = with_a_tiny_dinov2(tmp_path / "hub")
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Labels from runs/pass1/suspects.csv: 6 corrected" in done.stderr
    typed = " ".join(script.replace("\\\n", "").split())
    for start in (
        "agls suggest runs/pass1",
        "agls --config",
        "agls predict runs/pass2",
        "agls audit",
    ):
        assert re.search(f"^  ({start}.*)", done.stdout, re.M)[1] in typed

    with (tmp_path / "predictions.csv").open() as file:
        rows = {Path(row["path"]).stem: row for row in csv.DictReader(file)}
    truth = dict(enumerate(load_digits().target.astype(str)))
    right = np.mean([n.isdigit() and row["class"] == truth[int(n)] for n, row in rows.items()])
    assert len(rows) == 520 and right > 0.75
    assert sum(row["foreign"] == "True" for n, row in rows.items() if "scrap" in n) >= 15
    interval = re.search(r"on the pile is .*? interval (\S+)% to (\S+)%", done.stdout).groups()
    assert float(interval[0]) <= 100 * right <= float(interval[1])

    change = json.loads((tmp_path / "runs/pass2/summary.json").read_text())["previous_pass"]
    assert (change["run"], change["examples"], change["relabelled"]) == ("pass1", 150, 6)
    for page, pictures in (("runs/pass1/report.html", True), ("to_share.html", False)):
        assert ("image/jpeg" in (tmp_path / page).read_text()) == pictures
    assert (tmp_path / "learn.html").exists() and (tmp_path / "model.onnx").exists()
