import itertools
import threading

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from agls_jax.errors import InputError
from agls_jax.inference import embedding
from agls_jax.networks import backbones
from tests.networks import tiny_backbone
from tests.networks.helpers import assert_close


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return backbones.load(str(tiny_backbone.write(tmp_path_factory.mktemp("backbone"))))


@pytest.fixture
def fresh():
    """Leaves no compiled backbone before the test, or after it."""
    embedding._program.cache_clear()
    yield
    embedding._program.cache_clear()


def pictures(count):
    rng = np.random.default_rng(0)
    sizes = [(16, 16), (1, 1), (16, 5), *rng.integers(1, 17, (count, 2))][:count]
    return [rng.integers(256, size=(*size, 3), dtype=np.uint8) for size in sizes]


def features(backbone, images):
    return np.concatenate(list(embedding.embed(backbone, images, backbone.side)))


def test_images_of_any_size_get_pytorchs_features_in_order(backbone):
    pytest.importorskip("torch")
    from benchmarks import torch_backbones

    images, reference = pictures(75), torch_backbones.load(f"{backbone.name}/model.safetensors", 16)
    expected = [reference(torch_backbones.prepare(image[None], 16)).numpy() for image in images]
    actual = features(backbone, iter(images))
    assert actual.dtype == np.float32
    assert_close(actual, np.concatenate(expected))


def test_features_do_not_depend_on_the_neighbours(backbone):
    images = pictures(11)
    alone = np.concatenate([features(backbone, [image]) for image in images])
    np.testing.assert_allclose(features(backbone, images), alone, atol=1e-5)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="it is promised for a CPU")
def test_features_that_a_cache_lost_come_back_bit_for_bit(backbone):
    for image in pictures(4):
        assert len(np.unique(features(backbone, [image] * 8), axis=0)) == 1


def test_an_endless_stream_is_read_a_little_ahead_and_can_be_left(backbone):
    read, threads, (image,) = itertools.count(), threading.active_count(), pictures(1)
    batches = embedding.embed(backbone, (image for _ in read), 16)
    done = sum(len(batch) for batch in itertools.islice(batches, 20))
    program = embedding._program(backbone, 16)
    assert next(read) - done < 2 * program.threads * program.batch_size
    batches.close()
    assert threading.active_count() <= threads


def test_it_compiles_once_and_never_for_an_empty_stream(backbone, fresh, caplog):
    assert list(embedding.embed(backbone, [], 16)) == []
    assert embedding._program.cache_info().misses == 0
    with jax.log_compiles():
        for count in (1, 30):
            features(backbones.load(backbone.name), pictures(count))
    assert caplog.text.count("Compiling jit(features)") == 1


def test_each_core_runs_a_batch_at_once(backbone, fresh, monkeypatch):
    monkeypatch.setattr("agls_jax.runtime.machine.cores", lambda: 3)
    program, barrier = embedding._program(backbone, 16), threading.Barrier(3, timeout=60)
    images = pictures(6 * program.batch_size)
    expected, compiled = features(backbone, images), program._compiled

    def together(*arguments):
        barrier.wait()
        return compiled(*arguments)

    program._compiled = together
    np.testing.assert_array_equal(features(backbone, images), expected)


def test_accelerators_share_each_batch(backbone, fresh, monkeypatch):
    images = pictures(1100)
    expected = features(backbone, images)
    embedding._program.cache_clear()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert_close(features(backbone, images), expected)
    assert embedding._program(backbone, 16)._sharding.device_set == set(jax.local_devices())


def test_a_wrong_side_is_refused(backbone):
    with pytest.raises(InputError, match=r"data.image_size cannot be 18"):
        next(embedding.embed(backbone, pictures(1), 18))


def test_weights_that_overflow_are_refused(tmp_path):
    path = tiny_backbone.write(tmp_path) / "model.safetensors"
    save_file(load_file(path) | {"layernorm.weight": np.full(24, 3e38, np.float32)}, path)
    with pytest.raises(InputError, match="gives features that are not finite"):
        features(backbones.load(str(path)), pictures(1))


def test_dinov2_small_gives_the_reference_features(real_data):
    try:
        backbone = backbones.load("facebook/dinov2-small")
    except InputError:
        pytest.skip(
            "facebook/dinov2-small is not in Hugging Face's cache, and tests download nothing"
        )
    actual = features(backbone, np.load(real_data / "cifar10.npz")["test_images"][:6])
    expected = np.load(real_data / "cifar10_dinov2.npz")["test_features"][:6].astype(np.float32)
    lengths = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
    assert ((actual * expected).sum(1) / lengths).min() > 0.9999
