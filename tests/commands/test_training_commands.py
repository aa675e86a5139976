"""`agls`, `agls check` and `agls predict`, called within this process."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

import agls_jax
from agls_jax.main import main
from agls_jax.runtime import devices
from tests import tiny

NAMES = ("=1+1", "<b>x", "été", "10", "2")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "say what to run"),
        (["--config=digits", "--config.train.epoch=3"], "did you mean 'train.epochs'"),
        (["--config", "digits", "--config.task", "agl"], "did you mean 'agls'"),
        (["--config=digits", "--config.model.name=vgg16_bn"], "too deep"),
        (["--config=digits", "--config.model.lowering=groupd"], "did you mean 'grouped'"),
        (["--config=digits", "--process-id=0"], "together"),
        (["--config=own_data"], "data.source"),
        (["--config=digits", "--workdr=x"], "--workdr"),
        (["predcit"], "did you mean 'predict'"),
        (["predict", "nowhere", "x", "--out=a.csv"], "no model in nowhere"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(words, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words) == 2
    out, err = capsys.readouterr()
    assert message in err and len(err.splitlines()) == 1 and not out
    assert not list(tmp_path.iterdir())


def test_help_shows_our_flags(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    out = capsys.readouterr().out
    assert "--workdir" in out and "agls audit" in out and "logtostderr" not in out


def test_the_default_workdir_is_named_after_the_preset(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["--config=digits", "--config.checkpoint.time_limit_minutes=1e-9"]) == 75
    assert "run again" in capsys.readouterr().err
    assert (tmp_path / "runs/digits/checkpoints").is_dir()


def test_an_unused_gpu_gets_a_warning(monkeypatch):
    monkeypatch.setattr(devices, "_has_unused_gpu", lambda: True)
    monkeypatch.setattr("jax.default_backend", lambda: "cpu")
    events = []
    devices.start(2, events.append)
    assert [event.level for event in events if "GPU" in event.text] == ["warning"]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    root = tmp_path_factory.mktemp("pictures")
    for index, (image, label) in enumerate(zip(*tiny.examples(150), strict=True)):
        (root / "images" / NAMES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(root / "images" / NAMES[label] / f"{index}.png")
    changes = {"data.dir": root / "cache", "train.epochs": 10}
    tiny.run(root / "images", root / "run", changes)
    (root / "images" / "10" / "broken.png").write_text("no image")
    return root


def test_predict_writes_a_row_for_every_file_and_keeps_names_as_text(pictures, tmp_path, capsys):
    out = tmp_path / "out.csv"
    assert main(["predict", str(pictures / "run"), str(pictures / "images"), f"--out={out}"]) == 0
    printed = capsys.readouterr()
    assert "broken.png" in printed.err and "Estimated accuracy" in printed.out
    with out.open(encoding="utf-8") as file:
        *rows, broken = csv.DictReader(file)
    assert (broken["class"], broken["abstain"]) == ("", "True")
    assert {row["class"] for row in rows} == {"'=1+1", *NAMES[1:]}
    assert np.mean([f"/{row['class'].lstrip(chr(39))}/" in row["path"] for row in rows]) > 0.85
    assert "<b>x" not in (pictures / "run/report.html").read_text()


def test_predictions_feed_an_audit(pictures, tmp_path, capsys):
    out = tmp_path / "out.npz"
    assert main(["predict", str(pictures / "run"), str(pictures / "images"), f"--out={out}"]) == 0
    capsys.readouterr()
    assert main(["audit", str(out), "--json"]) == 0
    figures, saved = json.loads(capsys.readouterr().out)["metrics"], np.load(out)
    assert figures["accuracy"] == pytest.approx((saved["predicted"] == saved["labels"]).mean())
    assert figures["hard_agreement"] == pytest.approx(saved["agreement"].mean())


def test_predict_warns_of_a_shift_and_never_overwrites_its_input(pictures, tmp_path, capsys):
    run, path = str(pictures / "run"), tmp_path / "in.npz"
    noise = np.random.default_rng(0).integers(0, 256, (400, *tiny.SHAPE), np.uint8)
    for images, shifted in ((tiny.examples(400, seed=5)[0], False), (noise, True)):
        np.savez(path, unlabeled_images=images)
        assert main(["predict", run, str(path), f"--out={tmp_path / 'out.csv'}"]) == 0
        assert ("shifted" in capsys.readouterr().out) == shifted
    assert main(["predict", run, str(path), f"--out={path}"]) == 2
    np.testing.assert_array_equal(np.load(path)["unlabeled_images"], noise)


def test_check_shows_the_data_and_what_would_stop_the_run(pictures, tmp_path, capsys):
    flags = tiny.flags(pictures / "images", tmp_path / "run", {"data.dir": pictures / "cache"})
    assert main(["check", *flags]) == 2
    assert "unreadable: " in capsys.readouterr().out
    assert main(["check", *flags, "--config.data.skip_unreadable"]) == 0
    out = capsys.readouterr().out
    assert "été" in out and "at most 18 member-epochs" in out
    assert not (tmp_path / "run").exists()


def test_check_times_a_network_that_diverges(source, tmp_path, capsys):
    assert main(["check", *tiny.flags(source, tmp_path, {"train.learning_rate": 1e30})]) == 0
    assert "member-epochs" in capsys.readouterr().out


@pytest.mark.usefixtures("no_reports")
def test_a_confidnet_model_predicts_with_its_head(source, tmp_path, capsys):
    changes = {"task": "train", "train.method": "confidnet", "train.confidnet_epochs": 4}
    assert main(tiny.flags(source, tmp_path, changes)) == 0
    rows = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.strip()]
    assert "baseline" in rows and "calibrated" not in rows  # It applies no temperature.
    losses = [row["loss"] for row in tiny.history(tmp_path) if row["stage"] == "ConfidNet"]
    assert len(losses) == 4 and losses[-1] < losses[0]
    answers = agls_jax.load(tmp_path).predict(tiny.examples(45, seed=1)[0])
    saved = np.load(tmp_path / "predictions/test.npz")
    np.testing.assert_allclose(answers.confidence, saved["confidence"], atol=1e-5)
    assert not np.allclose(answers.confidence, answers.probabilities.max(axis=1), atol=0.01)
