import numpy as np

from agls_jax.config import DataConfig
from agls_jax.datasets import arrays, splits
from agls_jax.datasets.survey import Copy, survey
from tests.datasets.images import load, noise, save, tree


def look(dataset, **options):
    divided = splits.divide(dataset, DataConfig(**options), seed=0, needs_unlabeled=False)
    return survey(dataset, divided)


def test_a_folder_with_every_fault(tmp_path):
    ants = [f"train/ant/{number}.png" for number in range(12)]
    root = tree(tmp_path / "set", *ants, "train/bee/a.png", "train/bee/b.png", "test/bee/a.png")
    leak = save(root / "test/bee/copy.bmp", (3, 100, 200))
    (root / "train/bee/empty.png").touch()
    facts = look(load(root, skip_unreadable=True))
    assert facts.sizes == {"train": 14, "test": 2}
    assert facts.counts == {"train": [12, 2], "test": [0, 2]}
    assert (facts.tiny_classes, facts.imbalance) == ({"bee": 2}, 6)
    assert [file.reason for file in facts.unreadable] == ["the file is empty"]
    pair = [Copy("train", str(root / ants[3]), "ant"), Copy("test", str(leak), "bee")]
    assert facts.duplicates == facts.conflicts == [pair]
    assert len(facts.warnings) == 5


def test_duplicates_in_arrays_are_named_by_row_and_transduction_is_none():
    train, test = noise(24, 4, 5, 3), noise(4, 4, 5, 3, seed=1)
    given = {"train_images": train, "train_labels": np.arange(24) % 2}
    dataset = arrays.build({**given, "test_images": test, "test_labels": [0, 1, 0, 1]})
    train[2] = train[0]
    assert look(dataset, transductive=True).warnings == ()
    test[3] = train[17]
    facts = look(dataset, transductive=True)
    assert [[copy.name for copy in group] for group in facts.duplicates] == [
        ["train_images[17]", "test_images[3]"]
    ]
    assert facts.conflicts == []
