import numpy as np
import pytest

from agls_jax.datasets.dataset import Split
from agls_jax.training.train_set import TrainSet
from benchmarks import few_labels, steps
from tests import tiny


def test_the_control_sees_as_many_images_as_self_training():
    labelled, pile = (Split.from_arrays(*tiny.examples(size)) for size in (20, 100))
    member, rounds, seen = tiny.members()[0], [{"epochs": 6}], 6 * 20
    for taken in (20, 100):
        labels = np.where(np.arange(100) < taken, 0, -1)[None]
        train_set = TrainSet(labelled, labelled.labels, pile=pile, pseudo_labels=labels)
        seen += 3 * len(train_set.rows_of(0, member))
        rounds.append({"epochs": 3, "taken": taken})
    assert (
        steps.control_epochs({"data": {"train": {"examples": 20}}, "rounds": rounds}) == seen / 20
    )


def test_steps_share_a_seeds_labels_and_run_once(source, tmp_path, monkeypatch, capsys):
    labels = []

    def run_agls(arrays, flags, workdir):
        labels.append((workdir.name, arrays["train_images"].tobytes()))
        workdir.mkdir(parents=True)
        figures = {"accuracy": 0.5 + int(workdir.name[-1]) / 10, "ece": 0.1}
        return {"calibrated": figures}, 0, type("Usage", (), {"ru_utime": 50, "ru_stime": 10})

    monkeypatch.setattr(few_labels, "run_agls", run_agls)
    argv = [str(source), "--labels=10", "--pile=30", "--thesis=svhn", f"--out={tmp_path}/a"]
    for _ in range(2):
        steps.main([*argv, "--seeds", "0", "1", "--steps", "agls", "fast"])
    assert len(labels) == 6 and len(set(labels)) == len({images for _, images in labels}) == 2
    # AGLS's time includes its baseline's.
    assert "| the thesis's AGLS | 2 | 55.0 ± 7.1 | 0.100 | 2.0 | 2.0 |" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="other arguments"):
        steps.main([*argv, "--labels=20"])
