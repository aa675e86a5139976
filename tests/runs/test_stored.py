"""Run folders that were written in each format version must keep opening. Never regenerate them."""

import shutil
from pathlib import Path

import chex
import numpy as np
import pytest

import agls_jax
from agls_jax.main import main
from tests import tiny

FORMATS = sorted((Path(__file__).parents[1] / "stored").iterdir())
pytestmark = pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)


def test_a_finished_run_predicts_and_reports(stored, tmp_path):
    images = np.load(stored / "data.npz")["test_images"]
    logits = agls_jax.load(stored / "finished", tiny.Net()).predict(images).logits
    expected = np.load(stored / "finished/predictions/test.npz")["logits"]
    np.testing.assert_allclose(logits, expected, atol=1e-4)
    assert main(["report", str(stored / "finished"), f"--out={tmp_path / 'page.html'}"]) == 0


@pytest.mark.usefixtures("no_reports")
def test_a_run_stopped_inside_a_round_resumes(stored, tmp_path):
    workdir = shutil.copytree(stored / "stopped", tmp_path / "run")
    events = []
    tiny.run(stored / "data.npz", workdir, progress=events.append)
    assert "resumed" in events[0].text
    expected = tiny.weights(stored / "finished")
    chex.assert_trees_all_close(tiny.weights(workdir), expected, atol=1e-4)
