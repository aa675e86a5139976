"""What each format version wrote must keep opening, and resume to the numbers that it gave then."""

import json
import re
import shutil
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

import agls_jax
from agls_jax import posthoc
from agls_jax.datasets.dataset import Split
from agls_jax.main import main
from agls_jax.runs import model_files
from tests import tiny
from tests.stored.examples import CALIBRATORS, FINISHED, REBUILT, STOPPED

FORMATS = sorted(Path(__file__).parent.glob("format*"))
FEW_LABELS = "they share many mistakes"
LATER_WARNINGS = "gives an epsilon of|gives no estimate of accuracy|Pre-training was cut short"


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
        atol = 1e-2 if name == "familiarity" else 1e-4  # It is divided by a small deviation.
        np.testing.assert_allclose(found[name], array.astype(float), atol=atol, err_msg=name)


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


@pytest.mark.usefixtures("no_reports")
@in_each_format(FINISHED)
def test_a_finished_run_is_found_finished_by_its_command(stored, name, tmp_path):
    summary = FINISHED[name].run(stored, shutil.copytree(stored / name, tmp_path / "run"))
    assert summary == json.loads((stored / name / "summary.json").read_text())


@pytest.mark.usefixtures("no_reports")
@in_each_format([REBUILT])
def test_a_finished_run_is_rebuilt_from_its_checkpoint_alone(stored, name, tmp_path):
    shutil.copytree(stored / name / "checkpoints", tmp_path / "checkpoints")
    summary = FINISHED[name].run(stored, tmp_path)
    assert_holds(summary, json.loads((stored / name / "summary.json").read_text()))
    chex.assert_trees_all_equal(tiny.weights(tmp_path), tiny.weights(stored / name))
    assert (tmp_path / "history.jsonl").read_text() == (stored / name / "history.jsonl").read_text()


@in_each_format(["twelve_bits"])
def test_a_model_keeps_its_pixel_scale_and_knows_its_train_images(stored, name):
    data = np.load(stored / "twelve_bits.npz")
    prediction = agls_jax.load(stored / name, tiny.Net()).predict(data["test_images"])
    assert_same_arrays(vars(prediction), np.load(stored / f"{name}.predicted.npz"))
    digests = Split.from_arrays(tiny.examples(70)[0]).digests()
    assert np.isin(digests, model_files.load(stored / name).train_digests).sum() == 40


def layout(run):
    """The names of what a later release must read in a finished run."""
    model = jax.tree.leaves_with_path(json.loads((run / "model/model.json").read_text()))
    return {
        *(tuple(part.key for part in path if hasattr(part, "key")) for path, _ in model),
        *json.loads((run / "config.json").read_text()),
        *(path.name for path in (run / "model").iterdir()),
        *np.load(run / "predictions/test.npz"),
    }


def test_the_newest_examples_have_all_that_a_run_writes_today(finished):
    assert layout(finished.workdir) <= set().union(*(layout(FORMATS[-1] / n) for n in FINISHED))


def assert_ends_as_it_did_unbroken(stored, name, workdir, resumed):
    events = []
    summary = STOPPED[name].run(stored, workdir, events.append)
    assert any("resumed" in getattr(event, "text", "") for event in events) == resumed
    expected = json.loads((stored / f"{name}.unbroken.json").read_text())
    if not expected["summary"]["warnings"]:  # The first examples predate these.
        summary["warnings"] = [w for w in summary["warnings"] if not re.search(LATER_WARNINGS, w)]
    if not any(FEW_LABELS in w for w in expected["summary"]["warnings"]):  # Most predate this one.
        summary["warnings"] = [w for w in summary["warnings"] if FEW_LABELS not in w]
    rule = expected["summary"].get("abstention")
    if rule and rule["threshold"] is None and "cutoff" not in rule:  # It went by disagreement.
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
