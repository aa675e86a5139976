import csv
import shutil

import numpy as np
import pytest
from PIL import Image

import agls_jax
from agls_jax import InputError, Stopped
from agls_jax.config import DataConfig
from agls_jax.datasets import sources
from agls_jax.main import main
from agls_jax.progress import silent
from agls_jax.report import terminal_summary
from agls_jax.report.shifted import findings
from agls_jax.runs.folder import RunFolder
from tests import tiny
from tests.networks import tiny_backbone
from tests.tasks.test_studies import stop_at_row

TRAIN = {"task": "train", "train.epochs": 1}
STUDIES = {
    "ggde": {"study.batch_sizes": (16,), "study.learning_rates": (0.1,), "study.weight_decays": 0},
    "smoothing": {"study.seeds": 1, "study.epsilons": (0.1,), "agls.rounds": 1},
    "refinement": {"study.seeds": 1, "study.methods": "cross_entropy,label_smoothing"},
    "train_size": {"study.seeds": 2, "study.train_sizes": (16, 32)},
}


def write(path, images, labels, **more):
    np.savez(path, test_images=images, test_labels=labels, **more)
    return path


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """The test set again, and darker images under wrong labels."""
    folder, (images, labels) = tmp_path_factory.mktemp("shifted"), tiny.examples(60, seed=5)
    same = write(folder / "same.npz", *tiny.examples(45, seed=1))
    return same, write(folder / "<b>dark.v2.npz", images // 2, (labels + 1) % tiny.CLASSES)


def test_a_shifted_set_is_scored_as_the_test_set_is_and_changes_nothing(
    source, sets, finished, tmp_path
):
    summary = tiny.run(source, tmp_path, {"data.shifted": sets})
    same, dark = summary["shifted"].values()
    assert list(summary["shifted"]) == ["same", "<b>dark.v2"]
    for key in ("baseline", "selected", "calibrated", "temperature", "abstention"):
        assert summary[key] == finished.summary[key]
    assert same | {"round": summary["selected"]["round"]} == same | summary["selected"]
    assert same["calibrated"] == summary["calibrated"]
    for row in summary["rounds"]:
        assert row["shifted"]["same"]["accuracy"] == pytest.approx(row["accuracy"], abs=1e-6)

    with np.load(sets[1]) as stored:
        right = (
            agls_jax.load(tmp_path).predict(stored["test_images"]).labels == stored["test_labels"]
        )
    assert (dark["examples"], dark["accuracy"]) == (60, right.mean())
    saved = tmp_path / "predictions/shifted_<b>dark.v2.npz"
    assert agls_jax.audit(saved).to_dict()["metrics"]["ece"] == pytest.approx(dark["ece"])
    page = (tmp_path / "report.html").read_text()
    assert "shifted set &lt;b&gt;dark.v2" in page and "<b>dark" not in page
    assert (tmp_path / "plots/shifted_reliability.png").exists()
    assert f"accuracy is {dark['accuracy']:.3f}" in terminal_summary.describe(summary, tmp_path)

    assert main(["predict", str(tmp_path), str(sets[0]), f"--out={saved}"]) == 2
    before = saved.read_bytes()
    saved.write_bytes(before[:100])
    assert tiny.run(source, tmp_path, {"data.shifted": sets}) == summary
    assert saved.read_bytes() == before


@pytest.mark.parametrize("task", STUDIES)
def test_every_study_tabulates_a_shifted_set_as_it_does_the_test_set(task, source, sets, tmp_path):
    changes = STUDIES[task] | {"task": task, "train.epochs": 1, "data.shifted": sets}
    summary = tiny.run(source, tmp_path, changes)
    same, dark = summary["shifted"].values()
    for ours, expected in zip(same["table"], summary["table"], strict=True):
        assert ours == pytest.approx(expected, abs=1e-5)
    assert dark["table"] != summary["table"]
    with (tmp_path / "table.csv").open() as file:
        names = [row["shifted"] for row in csv.DictReader(file)]
    assert names == [name for name in ("", "same", "<b>dark.v2") for _ in summary["table"]]
    assert "Shifted set &lt;b&gt;dark.v2: Results" in (tmp_path / "report.html").read_text()
    assert list(tmp_path.glob("plots/shifted_same_*.png"))


@pytest.mark.usefixtures("no_reports")
def test_a_shifted_set_may_move_but_not_change(source, sets, tmp_path):
    with pytest.raises(Stopped):
        tiny.run(source, tmp_path / "run", {"data.shifted": sets[0]}, stop_at_row(5))
    with pytest.raises(InputError, match=r"data differs \(data.shifted same\)"):
        changed = shutil.copy(sets[1], tmp_path / "same.npz")
        tiny.run(source, tmp_path / "run", {"data.shifted": changed})
    moved = shutil.copy(sets[0], tmp_path / "same.npz")
    summary = tiny.run(source, tmp_path / "run", {"data.shifted": moved})
    assert all("shifted" in row for row in summary["rounds"])


@pytest.mark.usefixtures("no_reports")
def test_classes_are_matched_by_name_and_what_cannot_count_is_left_out(source, tmp_path):
    images, labels = tiny.examples(45, seed=1)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder := tmp_path / "v1.1" / ("other" if index < 5 else str(label))).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(image[..., 0]).save(folder / f"{index}.png")
    reverse = write(
        tmp_path / "reverse.npz",
        images,
        4 - labels,
        class_names=list("43210"),
        unlabeled_images=images[:3],
    )
    train = tiny.examples(70)
    mixed = write(tmp_path / "mixed.npz", *map(np.concatenate, zip(train, (images, labels))))  # noqa: B905
    changes = TRAIN | {"data.unlabeled_size": 0, "data.dir": tmp_path / "cache"}
    changes["data.shifted"] = f"{tmp_path}/v1.1/,{reverse},{mixed}"
    summary = tiny.run(source, tmp_path / "run", changes)
    found = summary["shifted"]
    assert {name: each["examples"] for name, each in found.items()} == {
        "v1.1": 40,
        "reverse": 45,
        "mixed": 45,
    }
    assert found["reverse"]["nll"] == found["mixed"]["nll"] == summary["baseline"]["nll"]
    assert any("without 5 that have none" in note for note in summary["notes"])
    assert any("70 of the 115 images of the shifted set mixed" in w for w in summary["warnings"])


@pytest.mark.usefixtures("no_reports")
def test_calibration_images_are_left_out_and_those_of_the_pile_are_named(tmp_path):
    images, labels = tiny.examples(50, seed=5)
    held_out = {"val_images": images[:20], "val_labels": labels[:20]}
    source = tiny.write_data(tmp_path / "data.npz", unlabeled_images=images[40:], **held_out)
    changes = {
        "data.unlabeled_size": None,
        "data.shifted": write(tmp_path / "x.npz", images, labels),
    }
    summary = tiny.run(source, tmp_path / "run", TRAIN | changes)
    assert summary["shifted"]["x"]["examples"] == 30
    said = " ".join(summary["warnings"])
    assert "20 of the 50 images of the shifted set x are also calibration images" in said
    assert "10 of the 30 images of the shifted set x are also in the unlabelled set" in said


@pytest.mark.parametrize(
    ("examples", "accuracy", "ece", "noise", "risk", "tone"),
    [
        (50, 0.82, 0.10, 0.13, 0.12, "plain"),
        (50, 0.60, 0.10, 0.13, 0.12, "bad"),
        (5000, 0.99, 0.02, 0.01, 0.01, "plain"),
        (5000, 0.90, 0.10, 0.01, 0.05, "bad"),
        (5000, 0.90, 0.02, 0.01, 0.12, "bad"),
    ],
)
def test_a_set_fails_only_beyond_sampling_error(examples, accuracy, ece, noise, risk, tone):
    test = {"accuracy": 0.9, "ece": 0.02, "hard_agreement": None, "member_accuracy": 0.9}
    figures = {
        "calibrated": test | {"ece": ece, "accuracy": accuracy},
        "accuracy_interval": (0.8, 1),
    }
    figures |= {"examples": examples, "ece_noise_limit": noise}
    figures["abstention"] = {"test_coverage": 1, "test_risk": risk}
    summary = {"calibrated": test, "abstention": {"threshold": 0.5, "risk": 0.1}}
    summary["data"] = {"test": {"examples": 1000}}
    (found,) = findings(summary | {"shifted": {"x": figures}})
    assert found["tone"] == tone


@pytest.mark.parametrize(("classes", "found"), [(("cat", "dog"), [0, 1]), (("cat", "Cat"), [1])])
def test_letter_case_counts_only_if_it_tells_classes_apart(classes, found, tmp_path):
    images, _ = tiny.examples(10)
    np.savez(
        tmp_path / "own.npz", train_images=images, train_labels=[0, 1] * 5, class_names=classes
    )
    other = write(tmp_path / "other.npz", images[:2], ["Cat", "DOG"])
    dataset = sources.load(DataConfig(source=f"{tmp_path}/own.npz", shifted=(str(other),)), silent)
    assert dataset.shifted["other"].labels.tolist() == found


@pytest.mark.usefixtures("no_reports")
def test_self_training_scores_shifted_images_through_a_backbone(source, sets, tmp_path):
    tiny_backbone.write(tmp_path / "backbone", num_hidden_layers=1)
    changes = {"task": "self_train", "self_train.rounds": 1, "data.shifted": sets[0]}
    changes |= {"model.backbone": tmp_path / "backbone", "data.dir": tmp_path / "cache"}
    summary = tiny.run(source, tmp_path / "run", changes, module=None)
    assert summary["shifted"]["same"]["nll"] == pytest.approx(summary["selected"]["nll"], abs=1e-4)
    assert summary["rounds"][0]["shifted"]["same"]["accuracy"] == summary["baseline"]["accuracy"]


def test_a_run_without_a_test_set_reports_its_shifted_vectors(tmp_path):
    features, labels = tiny.vectors(60, seed=3)
    np.savez(path := tmp_path / "site.npz", features=features, labels=labels)
    config = TRAIN | {"data.test_fraction": 0, "data.shifted": path}
    model = agls_jax.fit(None, *tiny.vectors(40), config=config, workdir=tmp_path / "run")
    figures = RunFolder(tmp_path / "run").read_summary()["shifted"]["site"]
    assert figures["accuracy"] == (model.predict(features).labels == labels).mean()
    assert "Shifted sets" in (tmp_path / "run/report.html").read_text()


def test_a_shifted_set_that_cannot_be_scored_is_refused_before_training(source, sets, tmp_path):
    images, labels = tiny.examples(70)
    np.save(tmp_path / "pile.npy", images)
    for shifted, message in (
        (tmp_path / "absent.npz", "absent.npz does not exist"),
        ((sets[0], shutil.copy(sets[0], tmp_path)), "would both be reported as 'same'"),
        (tmp_path / "pile.npy", "nothing in .*pile.npy is labelled"),
        (write(tmp_path / "pets.npz", images, ["cat"] * 70), "one of the run's classes"),
        (write(tmp_path / "seen.npz", images, labels), "of seen are train images too"),
    ):
        with pytest.raises(InputError, match=message):
            changes = TRAIN | {"data.shifted": shifted, "data.unlabeled_size": 0}
            tiny.run(source, tmp_path / "run", changes)
    assert not (tmp_path / "run").exists()
