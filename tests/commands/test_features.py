"""Feature vectors and frozen backbones, from `check` through a run to `predict`."""

import csv
import shutil
import types

import numpy as np
import pytest
from PIL import Image

import agls_jax
from agls_jax import settings
from agls_jax.datasets import splits
from agls_jax.main import main
from agls_jax.progress import silent
from agls_jax.runs import model_files
from agls_jax.tasks import loading
from tests import tiny
from tests.networks import tiny_backbone

pytestmark = pytest.mark.usefixtures("no_reports")

CONFIG = {"task": "train", "train.epochs": 3, "train.batch_size": 16}
IMAGES, LABELS = tiny.examples(40)
VECTORS = IMAGES.reshape(40, -1) / 7 - 3


def flags(config):
    return [f"--config.{key}={value}" for key, value in config.items()]


def predicted(run, source, out):
    assert main(["predict", str(run), str(source), f"--out={out}"]) == 0
    return list(csv.DictReader(out.read_text().splitlines()))


@pytest.fixture
def photos(tmp_path):
    for row, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (tmp_path / f"photos/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(tmp_path / f"photos/{label}/{row}.png")
    backbone = tiny_backbone.write(tmp_path / "tiny")
    paths = {"data.source": tmp_path / "photos", "data.dir": tmp_path / "cache"}
    config = CONFIG | {key: str(path) for key, path in paths.items()}
    return types.SimpleNamespace(
        folder=tmp_path / "photos",
        backbone=backbone,
        config=config | {"model.backbone": str(backbone)},
    )


def test_vectors_through_fit_and_predict(tmp_path, capsys):
    config = CONFIG | {"model.backbone": "never/read"}
    model = agls_jax.fit(None, VECTORS, LABELS, VECTORS + 1, config=config, workdir=tmp_path / "r")
    answers = model.predict(VECTORS)
    assert (answers.labels == LABELS).mean() > 0.8
    np.testing.assert_allclose(model.predict(VECTORS[7]).logits, answers.logits[:, 7:8], 1e-5)
    for wrong, message in ((IMAGES, "takes vectors of 64"), (VECTORS[:, 1:], "has 63 features")):
        with pytest.raises(agls_jax.InputError, match=message):
            model.predict(wrong)
    np.save(tmp_path / "pile.npy", VECTORS)
    rows = predicted(tmp_path / "r", tmp_path / "pile.npy", tmp_path / "out.csv")
    assert [int(row["class"]) for row in rows] == answers.labels.tolist()
    assert rows[17]["path"] == f"{tmp_path}/pile.npy[17]"
    assert "for 40 vectors" in capsys.readouterr().out


def test_vectors_are_standardised_without_the_test_set(tmp_path):
    parts = {"train_features": VECTORS, "test_features": VECTORS + 99}
    np.savez(tmp_path / "a.npz", **parts, train_labels=LABELS, test_labels=LABELS)
    np.save(tmp_path / "pile.npy", VECTORS + 2)
    for changes, shift in (
        ({"data.unlabeled": tmp_path / "pile.npy"}, 1),
        ({"data.transductive": True}, 0),
    ):
        config = settings.resolve({"data.source": tmp_path / "a.npz"}, changes)
        dataset = loading.load_dataset(config, silent)
        data = splits.divide(dataset, config.data, seed=0, needs_unlabeled=True)
        spec = loading.describe(config, dataset, data)
        assert (spec.kind, spec.scale) == ("vectors", 1)
        np.testing.assert_allclose(spec.mean, VECTORS.mean(axis=0) + shift, 1e-5)


def test_check_describes_vectors(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("agls_jax.tasks.cost._TIMED_SECONDS", 0)
    np.savez(tmp_path / "a.npz", train_features=VECTORS, train_labels=LABELS)
    command = ["check", *flags(CONFIG | {"data.source": tmp_path / "a.npz"})]
    assert main(command) == 0
    assert "5 classes, vectors of 64 features" in capsys.readouterr().out
    assert main([*command, "--config.model.init=a/b"]) == 2
    assert "the data are feature vectors" in capsys.readouterr().err


def test_check_embeds_nothing_and_says_what_the_run_would(photos, capsys, monkeypatch):
    monkeypatch.setattr("agls_jax.tasks.cost._TIMED_SECONDS", 0)
    monkeypatch.setattr("agls_jax.tasks.embedding_cost._TIMED_SECONDS", 0)
    shutil.copy(photos.folder / "0/0.png", photos.folder / "1/copy.png")
    for _ in range(2):
        assert main(["check", *flags(photos.config)]) == 0
        printed = capsys.readouterr().out
        assert "40 images not in the cache" in printed
        assert "conflicting labels" in printed
    loading.load_dataset(settings.resolve(photos.config), silent)
    assert main(["check", *flags(photos.config)]) == 0
    assert "Embed:   nothing" in capsys.readouterr().out


def test_a_model_with_a_backbone_takes_files_arrays_and_vectors(photos, tmp_path, capsys):
    run, out = tmp_path / "run", tmp_path / "out.csv"
    model = agls_jax.fit(None, IMAGES, LABELS, config=photos.config, workdir=run)
    spec = model_files.load(run).architecture.inputs
    assert (spec.shape, spec.backbone.name, spec.backbone.side) == ((48,), str(photos.backbone), 16)
    features = loading.load_dataset(settings.resolve(photos.config), silent).train.inputs()
    order = np.argsort(LABELS, kind="stable")
    expected = model.predict(IMAGES[order]).confidence
    np.testing.assert_allclose(model.predict(features).confidence, expected, atol=1e-4)
    np.save(tmp_path / "features.npy", features)
    np.save(tmp_path / "images.npy", IMAGES[order])
    for source in (tmp_path / "features.npy", tmp_path / "images.npy", photos.folder):
        rows = predicted(run, source, out)
        np.testing.assert_allclose([float(row["confidence"]) for row in rows], expected, atol=1e-4)
    assert "32 train images of the run" in capsys.readouterr().out
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").write_text("a file, where a folder should be")
    assert [row["class"] for row in predicted(run, photos.folder, out)] == [
        r["class"] for r in rows
    ]


def test_a_copied_model_says_where_its_backbone_goes(photos, tmp_path):
    agls_jax.run(photos.config, tmp_path / "run")
    expected = agls_jax.load(tmp_path / "run").predict(IMAGES).logits
    copy = shutil.copytree(tmp_path / "run/model", tmp_path / "copy")
    moved = photos.backbone.rename(tmp_path / "moved")
    assert len(agls_jax.load(copy).predict(np.zeros(48)).labels) == 1
    with pytest.raises(agls_jax.InputError, match=f"needs its backbone.* folder {copy}/backbone"):
        agls_jax.load(copy).predict(IMAGES)
    tiny_backbone.write(photos.backbone, seed=1)
    with pytest.raises(agls_jax.InputError, match=f"not those .* folder {copy}/backbone"):
        agls_jax.load(copy).predict(IMAGES)
    moved.rename(copy / "backbone")
    np.testing.assert_array_equal(agls_jax.load(copy).predict(IMAGES).logits, expected)


def test_the_time_limit_ends_a_run_while_it_embeds(photos, tmp_path, capsys):
    limited = photos.config | {"checkpoint.time_limit_minutes": 1e-9}
    assert main([f"--workdir={tmp_path / 'run'}", *flags(limited)]) == 75
    assert "features so far saved" in capsys.readouterr().err


def test_agls_does_not_start_from_heads_of_another_backbone(photos, tmp_path):
    agls_jax.run(photos.config, tmp_path / "run")
    other = {"task": "agls", "model.backbone": str(tiny_backbone.write(tmp_path / "b", seed=1))}
    config = photos.config | other | {"agls.start_from": str(tmp_path / "run")}
    with pytest.raises(agls_jax.InputError, match=r"does not fit this run\. model\.backbone"):
        agls_jax.run(config, tmp_path / "second")


def test_a_backbone_is_not_fine_tuned(photos, tmp_path):
    with pytest.raises(agls_jax.InputError, match="leave one empty"):
        agls_jax.run(photos.config | {"model.init": "a/b"}, tmp_path / "run")
