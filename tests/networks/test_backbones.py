import json
import shutil

import huggingface_hub
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from agls_jax.errors import InputError
from agls_jax.networks import backbones
from tests.networks import tiny_backbone
from tests.networks.helpers import assert_close

NAME, OLD, NEW = "someone/tiny", "a" * 40, "b" * 40
BIAS = "encoder.layer.1.norm2.bias"


@pytest.fixture
def folder(tmp_path):
    return tiny_backbone.write(tmp_path / "tiny")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The folder of NAME in an empty Hugging Face cache. Any request to the hub fails the test."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    for request in ("get_hf_file_metadata", "hf_hub_download"):
        monkeypatch.setattr(huggingface_hub, request, lambda *_, **__: pytest.fail("a request"))
    return tmp_path / "hub" / "models--someone--tiny"


def load(path):
    return backbones.load(str(path))


def change_tensors(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors")


def change_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(tiny_backbone.CONFIG | changes))


def test_a_folder_or_its_file_loads_under_its_absolute_path(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    backbone, of_file = load("tiny"), load("tiny/model.safetensors")
    assert (backbone.name, backbone.revision) == (str(folder), "")
    assert (backbone.side, backbone.width) == (16, 48)
    assert (of_file.name, of_file.checksum) == (f"{folder}/model.safetensors", backbone.checksum)


@pytest.mark.parametrize(("size", "patch", "side"), [(518, 14, 224), (18, 4, 16), (300, 30, 210)])
def test_the_default_side_is_one_that_it_takes(tmp_path, size, patch, side):
    backbone = load(tiny_backbone.write(tmp_path, image_size=size, patch_size=patch))
    assert backbone.side == side
    backbone.check_side(side)


@pytest.mark.parametrize(("side", "nearest"), [(0, 4), (3, 4), (21, 20)])
def test_a_side_must_be_whole_patches(folder, side, nearest):
    with pytest.raises(InputError, match=f"data.image_size cannot be {side}: .* as {nearest}$"):
        load(folder).check_side(side)


def test_the_checksum_follows_what_determines_the_features(folder):
    checksum = load(folder).checksum
    change_config(folder, transformers_version="5", mlp_ratio=2.0, layer_norm_eps=1e-6)
    change_tensors(folder, lambda tensors: {f"dinov2.{key}": tensors[key] for key in tensors})
    change_tensors(folder, lambda tensors: tensors | {"classifier.bias": np.zeros(3)})
    assert load(folder).checksum == checksum
    change_config(folder, num_attention_heads=2)
    assert load(folder).checksum != checksum
    assert load(tiny_backbone.write(folder, seed=1)).checksum != checksum


def test_the_checksum_that_stored_models_hold_stays_the_same(folder):
    change_tensors(folder, lambda tensors: {key: np.ones_like(tensors[key]) for key in tensors})
    assert load(folder).checksum.startswith("68528c0535b77211")


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, np.float64])
def test_other_floats_load(folder, dtype):
    expected = load(folder).variables(16)
    change_tensors(folder, lambda tensors: {key: tensors[key].astype(dtype) for key in tensors})
    variables = load(folder).variables(16)
    assert variables["params"]["block0"]["qkv"]["kernel"].dtype == np.float32
    assert_close(variables, expected, 0.02)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        (BIAS, None, f"has no '{BIAS}'"),
        (BIAS, np.zeros(25, np.float32), "has another shape"),
        (BIAS, np.zeros(24, np.int8), "is int8, not floats"),
        (BIAS, np.full(24, np.inf, np.float16), "is not finite"),
        ("embeddings.register_tokens", np.zeros((1, 4, 24), np.float32), "also has"),
        ("encoder.layer.0.layer_scale1.lambda1", None, "neither a DINOv2 .* nor a ResNet-18"),
    ],
)
def test_wrong_tensors_are_refused(folder, key, value, message):
    change_tensors(folder, lambda t: {k: v for k, v in (t | {key: value}).items() if v is not None})
    with pytest.raises(InputError, match=f"^model.backbone: .*{message}"):
        load(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "vit"}, "model_type is not dinov2"),
        ({"hidden_act": "relu"}, "hidden_act is 'relu'"),
        ({"patch_size": [4, 4]}, r"patch_size cannot be \[4, 4\]"),
        ({"patch_size": 0}, "patch_size cannot be 0"),
        ({"patch_size": 17}, "less than its patch_size"),
        ({"layer_norm_eps": float("nan")}, "layer_norm_eps cannot be nan"),
        ({"num_attention_heads": 5}, "does not divide"),
        ({"num_hidden_layers": 1}, "also has 'encoder.layer.1"),
        ({"num_hidden_layers": 3}, "has no 'encoder.layer.2"),
        ({"hidden_size": 48}, "another shape"),
    ],
)
def test_a_wrong_config_is_refused(folder, changes, message):
    change_config(folder, **changes)
    with pytest.raises(InputError, match=f"^model.backbone: .*config.json.*{message}"):
        load(folder)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_a_cut_or_missing_file_is_named(folder, file):
    (folder / file).write_bytes((folder / file).read_bytes()[:-9])
    with pytest.raises(InputError, match=f"^model.backbone: cannot .*{file}"):
        load(folder)
    (folder / file).unlink()
    with pytest.raises(InputError, match=f"^model.backbone: there is no file .*{file}"):
        load(folder)


def test_cached_commits_load_without_the_network(folder, cache):
    shutil.copytree(folder, cache / "snapshots" / OLD)
    tiny_backbone.write(cache / "snapshots" / NEW, seed=1)
    (cache / "refs").mkdir()
    (cache / "refs" / "main").write_text(NEW)
    latest, pinned = backbones.load(NAME), backbones.load(NAME, OLD)
    assert (latest.name, latest.revision, pinned.revision) == (NAME, NEW, OLD)
    assert latest.checksum != pinned.checksum == load(folder).checksum

    (cache / "snapshots" / NEW / "model.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match=f"Delete .*{NEW}.* to fetch it again"):
        backbones.load(NAME)


def test_both_files_are_downloaded_from_one_commit(cache, monkeypatch):
    requests = []

    def download(name, file, revision):
        requests.append((name, file, revision))
        source = tiny_backbone.write(cache.parent / "source")
        (cache / "snapshots" / NEW).mkdir(parents=True, exist_ok=True)
        return shutil.copy(source / file, cache / "snapshots" / NEW)

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert backbones.load(NAME).revision == NEW
    assert requests == [(NAME, "model.safetensors", None), (NAME, "config.json", NEW)]


@pytest.mark.parametrize(("revision", "page"), [("", "main"), (OLD, OLD)])
def test_with_no_network_it_says_what_to_put_where(cache, monkeypatch, revision, page):
    def unreachable(url):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", unreachable)
    with pytest.raises(InputError) as error:
        backbones.load(NAME, revision)
    assert (
        f"put config.json and model.safetensors from https://huggingface.co/{NAME}/tree/{page} "
        "in a folder, and set model.backbone to that folder"
    ) in str(error.value)
