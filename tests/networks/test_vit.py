import jax
import numpy as np
import pytest

from agls_jax.networks import backbones, vit
from agls_jax.networks.bicubic import resize_bicubic
from tests.networks import tiny_backbone
from tests.networks.helpers import assert_close, normal

REGISTERS = {"model_type": "dinov2_with_registers", "num_register_tokens": 2}


@pytest.mark.parametrize(
    ("side", "changes"),
    [
        (12, {"image_size": 28, "layer_norm_eps": 0.1, "mlp_ratio": 40}),
        (20, {"mlp_ratio": 50, "use_swiglu_ffn": True, "num_hidden_layers": 1}),
        (12, {"image_size": 28, "num_hidden_layers": 1, **REGISTERS}),
    ],
)
def test_features_are_pytorchs(tmp_path, side, changes):
    torch = pytest.importorskip("torch")
    from benchmarks import torch_backbones

    backbone = backbones.load(str(tiny_backbone.write(tmp_path, **changes)))
    images = normal(5, side, side, 3)
    reference = torch_backbones.load(tmp_path / "model.safetensors", side)
    expected = reference(torch.tensor(images).permute(0, 3, 1, 2)).numpy()
    assert_close(jax.jit(backbone.features)(backbone.variables(side), images), expected, 1e-5)


@pytest.mark.parametrize("shape", [(37, 37, 5), (3, 16, 2), (16, 7, 3), (1, 1, 3), (16, 16, 1)])
def test_resizing_is_pytorchs(shape):
    torch = pytest.importorskip("torch")
    grid = normal(*shape)
    batch = torch.tensor(grid).permute(2, 0, 1)[None]
    expected = torch.nn.functional.interpolate(batch, (16, 16), mode="bicubic")[0].permute(1, 2, 0)
    assert_close(resize_bicubic(grid, 16), expected.numpy(), 1e-5)


@pytest.mark.parametrize("scale", [1, 30])
def test_an_accelerators_attention_is_the_cpus(scale):
    qkv, bias = scale * normal(2, 7, 3, 4, 5), normal(4, 5)
    with jax.default_matmul_precision("highest"):
        assert_close(vit._attend_at_once(qkv, bias), jax.jit(vit._attend_head_by_head)(qkv, bias))


def test_an_accelerator_gets_no_loop(tmp_path):
    backbone = backbones.load(str(tiny_backbone.write(tmp_path)))
    traced = jax.jit(backbone.features).trace(backbone.variables(16), normal(2, 16, 16, 3))
    for platform in ("cpu", "cuda", "tpu"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert ("stablehlo.while" in text) == (platform == "cpu")


@pytest.mark.parametrize(
    ("width", "layers", "heads", "swiglu", "millions"),
    [
        (384, 12, 6, False, 22),
        (768, 12, 12, False, 87),
        (1024, 24, 16, False, 304),
        (1536, 40, 24, True, 1136),
    ],
)
def test_the_four_models_have_their_sizes(width, layers, heads, swiglu, millions):
    config = vit.Dinov2Config(width, layers, heads, use_swiglu_ffn=swiglu, image_size=518)
    assert round(sum(map(np.prod, vit.shapes(config).values())) / 1e6) == millions
