from pathlib import Path

import pytest

from agls_jax.commands import next_steps
from agls_jax.runs.folder import RunFolder
from agls_jax.runs.record import RunRecord


@pytest.mark.parametrize(
    ("name", "following"),
    [
        ("pass1", "pass2"),
        ("birds_Pass-09", "birds_Pass-10"),
        ("seed=1-pass2", "seed=1-pass3"),
        *((name, f"{name}-pass2") for name in ("seed=1", "rate=0.1", "a.npz-c6d9", "compass1")),
    ],
)
def test_the_next_pass_counts_on_only_from_a_pass_number(tmp_path, monkeypatch, name, following):
    monkeypatch.chdir(tmp_path)
    folder = RunFolder(name)
    folder.write_record(RunRecord({"data": {}}, {}, {}, flags=("--config=few_labels",)))
    folder.write_summary({"data": {}})
    text = next_steps.after_suggesting(folder.path, Path("pile"), Path("learn.csv"), None)
    assert text.endswith(f" --workdir={following}")
