"""What each format version wrote must keep opening, and resume to the numbers that it gave then."""

import json
import shutil
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

import agls_jax
from agls_jax import posthoc
from agls_jax.main import main
from tests import tiny
from tests.stored.examples import CALIBRATORS, FINISHED, STOPPED

FORMATS = sorted(Path(__file__).parent.glob("format*"))


def in_each_format(names, pattern="{}"):
    """Each example, from the format that introduced it onwards."""
    found = [(path, name) for path in FORMATS for name in names]
    found = [(path, name) for path, name in found if (path / pattern.format(name)).exists()]
    return pytest.mark.parametrize(
        ("stored", "name"), found, ids=lambda each: getattr(each, "name", each)
    )


def assert_holds(found, expected, path=""):
    """`found` has every number of `expected`, to rounding. Its wording may differ."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{path}/{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{path}/{index}")
    elif not isinstance(expected, str) and path != "/summary/format_version":
        assert found == pytest.approx(expected, abs=1e-4), path


def assert_same_arrays(found, expected):
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array.astype(float), atol=1e-4, err_msg=name)


@in_each_format(FINISHED)
def test_a_finished_run_predicts_and_reports(stored, name, tmp_path):
    images = np.load(stored / "data.npz")["test_images"]
    model = agls_jax.load(stored / name, FINISHED[name].module)
    assert_same_arrays(vars(model.predict(images)), np.load(stored / f"{name}.predicted.npz"))
    assert main(["report", str(stored / name), f"--out={tmp_path / 'page.html'}"]) == 0


@in_each_format(["exported"])
def test_a_users_module_runs_from_its_exported_program(stored, name):
    record = json.loads((stored / name / "config.json").read_text())
    if record["versions"]["jax"] != jax.__version__:
        pytest.skip("JAX reads another version's programs for a limited time only")
    images = np.load(stored / "data.npz")["test_images"]
    prediction = agls_jax.load(stored / name).predict(images)
    assert_same_arrays(vars(prediction), np.load(stored / "exported.predicted.npz"))


@in_each_format(FINISHED)
def test_a_finished_run_is_found_finished_by_its_command(stored, name, tmp_path):
    summary = FINISHED[name].run(stored, shutil.copytree(stored / name, tmp_path / "run"))
    assert summary == json.loads((stored / name / "summary.json").read_text())


def assert_ends_as_it_did_unbroken(stored, name, workdir, resumed):
    events = []
    summary = STOPPED[name].run(stored, workdir, events.append)
    assert ("resumed" in events[0].text) == resumed
    expected = json.loads((stored / f"{name}.unbroken.json").read_text())
    # A run may have more to warn of now, and its new model abstains by confidence.
    assert set(expected["summary"].pop("warnings")) <= set(summary["warnings"])
    if rule := expected["summary"].get("abstention"):
        del rule["test_coverage"], rule["test_risk"]
    assert_holds({"history": tiny.history(workdir), "summary": summary}, expected)
    if name == "stopped":
        weights = tiny.weights(workdir), tiny.weights(stored / "finished")
        chex.assert_trees_all_close(*weights, atol=1e-4)


@pytest.mark.usefixtures("no_reports")
@in_each_format(STOPPED)
def test_a_stopped_run_resumes(stored, name, tmp_path):
    workdir = shutil.copytree(stored / name, tmp_path / "run")
    assert_ends_as_it_did_unbroken(stored, name, workdir, resumed=True)


# Over a whole run, Adam and Muon magnify the rounding in which CPUs differ. SGD does not.
@pytest.mark.usefixtures("no_reports")
@in_each_format([name for name, each in STOPPED.items() if "train.optimizer" not in each.changes])
def test_the_same_seed_gives_the_same_numbers(stored, name, tmp_path):
    assert_ends_as_it_did_unbroken(stored, name, tmp_path, resumed=False)


@in_each_format(CALIBRATORS, "calibrators/{}.npz")
def test_a_calibrator_gives_what_it_gave(stored, name, tmp_path):
    saved, scores, expected = (
        stored / "calibrators" / f"{name}.{end}" for end in ("calibrator.json", "input.npz", "npz")
    )
    out = tmp_path / "out.npz"
    assert main(["calibrate", str(scores), f"--calibrator={saved}", f"--out={out}"]) == 0
    assert_same_arrays(np.load(out), np.load(expected))
    fit = json.loads(saved.read_text())
    assert posthoc.from_dict(fit).to_dict().items() <= fit.items()
