import numpy as np
import pytest

from agls_jax.config import DataConfig
from agls_jax.datasets import sources, vectors
from agls_jax.datasets.dataset import Split
from agls_jax.datasets.unlabeled_images import read_images
from agls_jax.errors import InputError
from tests.datasets.images import load, noise, save

FEATURES = np.random.default_rng(0).normal(3, 2, (6, 5)).astype(np.float32)
LABELS = np.array([0, 2, 1, 1, 0, 2])


def npz(tmp_path, **arrays):
    np.savez(tmp_path / "set.npz", **{"train_features": FEATURES, "train_labels": LABELS} | arrays)
    return tmp_path / "set.npz"


def changed(value, dtype=np.float64):
    features = FEATURES.astype(dtype)
    features[4, 1] = features[5, 0] = value
    return features


def test_every_part_is_read_and_its_rows_named(tmp_path):
    held_out = {"test_features": FEATURES[:4], "test_labels": LABELS[:4]}
    held_out |= {"val_features": FEATURES[:3], "val_labels": LABELS[:3]}
    source = npz(tmp_path, **held_out, unlabeled_features=FEATURES[:2])
    dataset = load(source)
    assert dataset.notes == ()
    for (name, split), size in zip(dataset.parts().items(), (6, 4, 3, 2), strict=True):
        np.testing.assert_array_equal(split.inputs(), FEATURES[:size])
        assert split.paths[1] == f"{source}:{name}[1]"


def test_a_test_set_without_labels_keeps_its_name_as_the_pile(tmp_path):
    dataset = load(npz(tmp_path, test_features=FEATURES))
    assert dataset.test is None
    assert dataset.unlabeled.paths[0].endswith("set.npz:test[0]")
    assert "taken as unlabelled vectors" in dataset.notes[0]


@pytest.mark.parametrize("dtype", ["f2", "f8", ">f4", "i8", "u1", "?"])
def test_numbers_of_any_type_become_float32(tmp_path, dtype):
    given = np.asfortranarray((FEATURES > 3).astype(dtype))
    inputs = load(npz(tmp_path, train_features=given)).train.inputs()
    assert inputs.dtype == np.float32
    np.testing.assert_array_equal(inputs, given)


def test_rows_of_floats_are_vectors_where_no_key_says_images(tmp_path):
    np.savez(tmp_path / "a.npz", X=FEATURES, y=LABELS)
    assert load(tmp_path / "a.npz").train.shape == (5,)
    given = sources.from_arrays(FEATURES.tolist(), LABELS, FEATURES[:2], DataConfig())
    assert (given.train.shape, len(given.unlabeled)) == ((5,), 2)
    np.savez(tmp_path / "b.npz", train_images=FEATURES, train_labels=LABELS)
    with pytest.raises(InputError, match=r"reshape it .* as train_features"):
        load(tmp_path / "b.npz")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"train_features": changed(np.nan)}, "train_features, row 4, feature 1: nan is not"),
        ({"test_features": changed(-np.inf, "f2")}, "test_features, row 4, feature 1: -inf"),
        ({"train_features": changed(1e39)}, "row 4, feature 1: 1e.39 is too large for float32"),
        ({"unlabeled_features": FEATURES[:, :4]}, "has 4 features, and the train vectors have 5"),
        ({"train_features": FEATURES[:, 0]}, r"vectors are \[examples, features\]"),
        ({"train_features": FEATURES[:0]}, "holds no vectors"),
        ({"train_features": FEATURES.astype(str)}, "array of numbers"),
        ({"train_features": np.full((6, 5), 0.1)}, "nothing to learn from"),
        ({"train_labels": LABELS[:5]}, "there are 6 vectors"),
        ({"test_images": noise(2, 4, 4)}, "but also test_images"),
    ],
)
def test_bad_vectors_are_refused_by_name(tmp_path, arrays, message):
    with pytest.raises(InputError, match=message):
        load(npz(tmp_path, **arrays))


def test_a_table_of_vectors_is_told_how_to_save_them(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.tile(FEATURES, 8), delimiter=",")
    with pytest.raises(InputError, match="40 columns are feature vectors, save them in an"):
        load(tmp_path / "a.csv")


def test_images_beside_features_are_read_as_they_always_were(tmp_path):
    dataset = load(npz(tmp_path, train_images=noise(6, 4, 4)))
    assert (dataset.train.shape, dataset.train.paths) == ((4, 4, 1), None)
    assert "train_features not used" in dataset.notes[0]


def test_keys_for_images_are_noted(tmp_path):
    (note,) = load(npz(tmp_path), image_size=32, augment=True).notes
    assert note.endswith("feature vectors: data.image_size, data.augment.")


def test_statistics_are_of_all_splits_and_survive_a_large_mean(monkeypatch):
    monkeypatch.setattr("agls_jax.datasets.dataset._CHUNK_BYTES", 10)
    features = FEATURES * np.float32([1, 1e-3, 1e6, 1, 1]) + np.float32([1e5, 0, 0, 0, 0])
    whole = Split.from_arrays(features)
    found = vectors.statistics([whole.take([0]), whole.take(np.s_[1:])])
    np.testing.assert_allclose(found.mean, features.mean(axis=0, dtype=float), 1e-6)
    np.testing.assert_allclose(found.std, features.std(axis=0, dtype=float), 1e-6)
    assert found.notes() == []


def test_constant_features_are_named_and_magnify_nothing(tmp_path):
    rounding = np.where(LABELS, 1000, np.nextafter(np.float32(1000), np.float32(0)))
    features = np.column_stack([FEATURES, np.zeros(6), rounding, 1e-12 * LABELS])
    dataset = load(npz(tmp_path, train_features=features))
    assert dataset.notes[0].endswith("(counting from 0): 5, 6, 7.")
    assert (vectors.statistics([dataset.train]).std[5:] > 0.5).all()


def test_inputs_of_a_model_of_vectors(tmp_path):
    def read(path):
        return read_images(path, shape=(5,), resize="crop", class_names="012").split

    np.save(tmp_path / "one.npy", FEATURES[3])
    assert read(tmp_path / "one.npy").paths.tolist() == [f"{tmp_path}/one.npy[0]"]
    source = npz(tmp_path, test_features=FEATURES[:4], test_labels=LABELS[:4])
    assert read(source).paths[3] == f"{source}:test[3]"
    assert read(source).labels.tolist() == LABELS[:4].tolist()
    np.save(tmp_path / "images.npy", noise(2, 5, 5))
    for images in (tmp_path / "images.npy", save(tmp_path / "a.png")):
        with pytest.raises(InputError, match="takes vectors of 5 features"):
            read(images)


def test_vectors_given_to_a_model_of_images(tmp_path):
    def read(path):
        return read_images(path, shape=(8, 8, 1), resize="crop")

    with pytest.raises(InputError, match="holds feature vectors, and the model takes images"):
        read(npz(tmp_path))
    np.save(tmp_path / "signed.npy", -FEATURES)
    with pytest.raises(InputError, match="do not suit this model"):
        read(tmp_path / "signed.npy")
    np.savez(tmp_path / "grey.npz", x=np.full((4, 6), 0.2), other=0)
    assert "one grey image" in read(tmp_path / "grey.npz").warnings[-1]
