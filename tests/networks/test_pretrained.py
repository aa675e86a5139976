import re

import huggingface_hub
import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from agls_jax import networks
from agls_jax.errors import InputError
from agls_jax.inference.embedding import embed
from agls_jax.networks import backbones, pretrained
from tests.networks.helpers import assert_close, normal, torch_network, variables_of

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def reference():
    return torch_network("resnet18", 7).eval()


@pytest.fixture
def tensors(reference):
    """The reference's state under torchvision's names."""
    renamed = {"shortcut_bn": "downsample.1", "shortcut": "downsample.0", "head": "fc"}
    return {
        re.sub("|".join(renamed), lambda m: renamed[m[0]], re.sub(r"(?<=\d)_", ".", key)): v.numpy()
        for key, v in reference.state_dict().items()
    }


@pytest.fixture
def path(tmp_path):
    file = tmp_path / "model.safetensors"
    yield file
    file.unlink(missing_ok=True)


def test_a_file_gives_pytorchs_logits(reference, tensors, path):
    save_file(tensors, path)
    variables = pretrained.load(str(path), "resnet18")
    assert "head" not in variables["params"]
    variables["params"]["head"] = {"kernel": tensors["fc.weight"].T, "bias": tensors["fc.bias"]}
    images = normal(2, 45, 38, 3)
    logits = jax.jit(networks.build("resnet18", 7, lowering="cpu").apply)(variables, images)
    assert_close(logits, reference(torch.tensor(images).permute(0, 3, 1, 2)).detach().numpy())


def test_a_folder_with_prefixed_bfloat16_weights_loads(reference, tensors, path):
    save_file({f"module.{k}": v.astype(jax.numpy.bfloat16) for k, v in tensors.items()}, path)
    variables, expected = pretrained.load(str(path.parent), "resnet18"), variables_of(reference)
    del expected["params"]["head"]
    assert_close(variables, expected, 2**-8)
    assert variables["params"]["conv1"]["kernel"].dtype == np.float32


def test_a_hub_name_is_downloaded(tensors, path, monkeypatch):
    save_file(tensors, path)
    hub = {("timm/resnet18.a1_in1k", "model.safetensors"): str(path)}
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(path.parent / "cache"))
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *names, revision: hub[names])
    variables = pretrained.load("timm/resnet18.a1_in1k", "resnet18")
    np.testing.assert_array_equal(variables["params"]["bn1"]["scale"], tensors["bn1.weight"])
    with pytest.raises(InputError, match="could not fetch timm/other from Hugging Face"):
        pretrained.load("timm/other", "resnet18")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("layer2.0.downsample.0.weight", None, "has no 'layer2.0.downsample.0.weight'"),
        ("conv1.weight", np.zeros((64, 3, 3, 3), np.float32), "'conv1.weight' has another shape"),
        ("layer1.2.bn1.bias", np.zeros(64, np.float32), "also has 'layer1.2.bn1.bias'"),
        ("bn1.bias", np.full(64, np.nan, np.float32), "'bn1.bias' in .* is not finite"),
    ],
)
def test_another_network_is_refused(tensors, path, key, value, message):
    save_file({k: v for k, v in {**tensors, key: value}.items() if v is not None}, path)
    with pytest.raises(InputError, match=message):
        pretrained.load(str(path), "resnet18")


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 a pickled checkpoint"])
def test_a_file_of_another_format_is_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"cannot read .* as safetensors"):
        pretrained.load(str(path), "resnet18")


@pytest.mark.parametrize("init", ["weights/resnet.safetensors", "./resnet", "resnet18", "a/b/c"])
def test_a_missing_file_is_not_taken_for_a_hub_name(init):
    with pytest.raises(InputError, match="there is no file"):
        pretrained.load(init, "resnet18")


def test_only_resnet18_has_pretrained_weights():
    with pytest.raises(InputError, match="resnet18 only"):
        pretrained.load("timm/resnet18.a1_in1k", "convnet")


def test_it_serves_as_a_frozen_backbone(tensors, path):
    from benchmarks import torch_backbones

    save_file(tensors, path)
    backbone = backbones.load(str(path))
    assert (backbone.side, backbone.width) == (224, 512)
    images = np.random.default_rng(0).integers(256, size=(3, 20, 31, 3), dtype=np.uint8)
    expected = torch_backbones.load(path, 40)(torch_backbones.prepare(images, 40))
    assert_close(np.concatenate(list(embed(backbone, images, 40))), expected.numpy())
    with pytest.raises(InputError, match=r"data.image_size cannot be 16: .* at least 17"):
        backbone.check_side(16)

    save_file({**tensors, "fc.bias": tensors["fc.bias"] + 1}, path)
    assert backbones.load(str(path)).checksum == backbone.checksum
    save_file({**tensors, "layer1.2.bn1.bias": tensors["bn1.bias"]}, path)
    with pytest.raises(InputError, match=r"^model.backbone: .* is not a timm or torchvision"):
        backbones.load(str(path))
