"""Foreign inputs, suspects and passes, for networks of images."""

import shutil

import numpy as np
import pytest
from PIL import Image

import agls_jax
from agls_jax import settings
from agls_jax.datasets.dataset import Split
from agls_jax.inference.familiarity import Familiarity, features_of
from agls_jax.networks.architecture import InputSpec
from agls_jax.networks.network import Outputs
from agls_jax.progress import silent
from agls_jax.report import predict_summary
from agls_jax.runs import model_files
from agls_jax.tasks import loading
from tests import tiny
from tests.networks import tiny_backbone

pytestmark = pytest.mark.usefixtures("no_reports")
TRAIN = {"task": "train", "data.unlabeled_size": 0}


@pytest.mark.parametrize("diversity", ["init_order", "folds"])
def test_a_network_marks_noise_at_its_stated_rate_and_estimates_without_it(tmp_path, diversity):
    (images, labels), (test, test_labels) = tiny.examples(300), tiny.examples(199, seed=1)
    arrays = {"train_images": images, "train_labels": labels}
    source = tiny.write_data(
        tmp_path / "d.npz", **arrays, test_images=test, test_labels=test_labels
    )
    changes = TRAIN | {"ensemble.diversity": diversity}
    summary = tiny.run(source, tmp_path / "run", changes, module=None)
    assert summary["foreign"]["rate"] == pytest.approx(0.02, abs=0.001)
    model, stored = agls_jax.load(tmp_path / "run"), model_files.load(tmp_path / "run")
    noise = 255 * np.random.default_rng(0).integers(2, size=(100, *tiny.SHAPE), dtype=np.uint8)
    mixed = np.concatenate([tiny.examples(600, seed=7)[0], noise])
    answers = model.predict(mixed)
    assert answers.foreign[:600].mean() < 0.05 and answers.foreign[600:].mean() > 0.5
    assert answers.abstain[answers.foreign].all()
    np.testing.assert_allclose(model.predict(mixed[:1]).familiarity, answers.familiarity[:1], 1e-3)

    def estimates(images):
        lines = predict_summary.describe(stored, model.predict(images), Split.from_arrays(images))
        return [line for line in lines if "accuracy" in line and "foreign" not in line]

    assert estimates(mixed) == estimates(mixed[~answers.foreign]) != []


def test_too_few_held_out_examples_give_no_rule(tmp_path):
    test, labels = tiny.examples(18, seed=1)
    source = tiny.write_data(tmp_path / "d.npz", test_images=test, test_labels=labels)
    assert tiny.run(source, tmp_path / "run", TRAIN)["foreign"] is None
    assert agls_jax.load(tmp_path / "run").predict(test).foreign is None


def test_more_rounds_keep_a_corrected_list_of_suspects(source, tmp_path):
    changes = {"ensemble.diversity": "folds", "agls.rounds": 1, "agls.keep_baseline": False}
    tiny.run(source, tmp_path, changes)
    listed = (tmp_path / "suspects.csv").read_text()
    assert listed.count(":train[") == 40 and listed.count(":test[") == 45
    (tmp_path / "suspects.csv").write_text("corrected")
    (tmp_path / "predictions/test.npz").unlink()
    assert not any("suspects" in text for text in tiny.run(source, tmp_path, changes)["warnings"])
    (tmp_path / "predictions/suspects.csv").unlink()
    summary = tiny.run(source, tmp_path, changes | {"agls.rounds": 2})
    assert summary["selected"]["round"] == 2
    assert (tmp_path / "suspects.csv").read_text() == "corrected"
    assert (tmp_path / "suspects2.csv").read_text().startswith("path,")
    assert any("suspects2.csv" in text for text in summary["warnings"])


def test_more_labels_in_the_source_make_a_pass_but_a_sweep_does_not(tmp_path):
    def run(name, labels, **changes):
        images, classes = tiny.examples(labels)
        np.savez(tmp_path / "d.npz", train_images=images, train_labels=classes)
        changes |= TRAIN | {"data.test_split": "by_content", "train.batch_size": None}
        return tiny.run(tmp_path / "d.npz", tmp_path / name, changes)

    first = run("first", 100)  # The automatic batch is 16, and then 32.
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/config.json").write_text("{")
    assert "previous_pass" not in run("other seed", 200, seed=1)
    change = run("second", 200)["previous_pass"]
    assert (change["run"], change["data"], change["labels"]) == ("first", "test", 200)
    assert change["examples"] == first["data"]["test"]["examples"]
    assert change["accuracy_before"] == pytest.approx(first["baseline"]["accuracy"])


def test_few_wide_vectors_are_not_foreign_for_being_new():
    """A vector is shorter when it has helped to set the scale of each feature."""
    rng, alarms = np.random.default_rng(0), []
    for _ in range(20):
        known, new = np.split(rng.normal(size=(224, 300)).astype(np.float32), [24])
        spec = InputSpec("vectors", (300,), 1, tuple(known.mean(0)), tuple(known.std(0)))
        scorer = Familiarity(spec, features_of(spec, Split.from_arrays(known), None), 0)
        own, others = (
            scorer.signals(Split.from_arrays(x), Outputs(np.zeros((1, len(x), 2))), among)[0, :, 2]
            for x, among in ((known, 24), (new, 0))
        )
        alarms.append((others < own.min()).mean())
    assert np.mean(alarms) == pytest.approx(1 / 25, abs=0.025)


@pytest.mark.parametrize("backbone", [False, True])
def test_labels_bring_in_images_from_outside_the_pile(tmp_path, monkeypatch, backbone):
    monkeypatch.chdir(tmp_path)
    images, labels = tiny.examples(14)
    for i, (image, label) in enumerate(zip(images, labels, strict=True)):
        folder = tmp_path / (f"own/{label}" if i < 10 else "new")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(folder / f"{i}.png")
    shutil.make_archive("more", "zip", "new")
    (tmp_path / "l.csv").write_text(
        "path,label\nnew/10.png,4\nmore.zip/11.png,3\nnew/12.png,(none)\n"
    )
    keys = {"data.source": "own", "data.labels": "l.csv", "data.dir": "cache"}
    keys["model.backbone"] = tiny_backbone.write(tmp_path / "net") if backbone else ""
    data = loading.load_dataset(settings.resolve(keys), silent)
    assert dict(zip(data.train.paths[10:], data.train.labels[10:], strict=True)) == {
        "new/10.png": 4,
        "more.zip/11.png": 3,
    }
    assert data.unlabeled is None and data.set_aside.paths.tolist() == ["new/12.png"]
