"""DINOv2's vision transformer (Oquab et al., 2023), frozen, from Hugging Face's files."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from agls_jax.networks.pretrained import Shapes, Tensors

_BICUBIC_A = -0.75


@dataclasses.dataclass(frozen=True)
class Config:
    """The keys of `config.json` that determine the features, with Hugging Face's defaults."""

    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    mlp_ratio: float = 4.0
    use_swiglu_ffn: bool = False
    layer_norm_eps: float = 1e-6
    image_size: int = 224
    patch_size: int = 14

    @classmethod
    def parse(cls, saved: Any) -> "Config":
        """Reads the contents of `config.json`. A ValueError says what is wrong with them."""
        if not isinstance(saved, dict) or saved.get("model_type") != "dinov2":
            raise ValueError("its model_type is not 'dinov2'")
        for key, only in {"hidden_act": "gelu", "num_channels": 3, "qkv_bias": True}.items():
            if saved.get(key, only) != only:
                raise ValueError(f"its {key} is {saved[key]!r}, and only {only!r} is supported")
        values = {}
        for field in dataclasses.fields(cls):
            kind: Any = field.type
            value = saved.get(field.name, field.default)
            if not isinstance(value, kind | int) or not (kind is bool or 0 < value < 2**31):
                raise ValueError(f"its {field.name} cannot be {value!r}")
            values[field.name] = kind(value)
        config = cls(**values)
        if config.hidden_size % config.num_attention_heads:
            raise ValueError("its num_attention_heads does not divide its hidden_size")
        if config.image_size < config.patch_size:
            raise ValueError("its image_size is less than its patch_size")
        return config

    @property
    def mlp_size(self) -> int:
        size = int(self.hidden_size * self.mlp_ratio)
        return (int(size * 2 / 3) + 7) // 8 * 8 if self.use_swiglu_ffn else size

    @property
    def mlp_layers(self) -> tuple[str, str]:
        names = ("weights_in", "weights_out") if self.use_swiglu_ffn else ("fc1", "fc2")
        return f"mlp.{names[0]}", f"mlp.{names[1]}"


class Block(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        config, (batch, tokens, width) = self.config, x.shape
        norm = nn.LayerNorm(config.layer_norm_eps, use_bias=False, use_scale=False)
        qkv = nn.Dense(3 * width, name="qkv")(norm(x))
        q, k, v = jnp.moveaxis(qkv.reshape(batch, tokens, 3, config.num_attention_heads, -1), 2, 0)
        attended = jax.nn.dot_product_attention(q, k, v, scale=1.0)
        x += nn.Dense(width, name="projection")(attended.reshape(x.shape))
        hidden = nn.Dense(config.mlp_size * (1 + config.use_swiglu_ffn), name="mlp_in")(norm(x))
        if config.use_swiglu_ffn:
            gate, hidden = jnp.split(hidden, 2, -1)
            hidden *= nn.silu(gate)
        else:
            hidden = nn.gelu(hidden, approximate=False)
        return x + nn.Dense(width, name="mlp_out")(hidden)


class VisionTransformer(nn.Module):
    """Its parameters come from `parameters`, for one size of image."""

    config: Config

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        """Maps `[batch, side, side, 3]` to the class token and then the mean patch token."""
        config, batch = self.config, len(images)
        width, patch = config.hidden_size, config.patch_size
        grid = images.shape[1] // patch
        patches = images.reshape(batch, grid, patch, grid, patch * 3).swapaxes(2, 3)
        x = nn.Dense(width, use_bias=False, name="patches")(patches.reshape(batch, grid**2, -1))
        x = jnp.pad(x, ((0, 0), (1, 0), (0, 0)))
        x += self.param("tokens", nn.initializers.zeros, x.shape[1:])
        for layer in range(config.num_hidden_layers):
            x = Block(config, name=f"block{layer}")(x)
        x = nn.LayerNorm(config.layer_norm_eps, name="norm")(x)
        return jnp.concatenate([x[:, 0], x[:, 1:].mean(1)], -1)


def shapes(config: Config) -> Shapes:
    """The tensors that are read, under Hugging Face's names."""
    width, patch, (mlp_in, mlp_out) = config.hidden_size, config.patch_size, config.mlp_layers
    block = {
        "norm1": (width,),
        "norm2": (width,),
        **{f"attention.attention.{name}": (width, width) for name in ("query", "key", "value")},
        "attention.output.dense": (width, width),
        mlp_in: (config.mlp_size * (1 + config.use_swiglu_ffn), width),
        mlp_out: (width, config.mlp_size),
    }
    layers = {"embeddings.patch_embeddings.projection": (width, 3, patch, patch)}
    listed: Shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + (config.image_size // patch) ** 2, width),
    }
    weights: Shapes = {**layers, "layernorm": (width,)}
    for layer in range(config.num_hidden_layers):
        weights |= {f"encoder.layer.{layer}.{name}": shape for name, shape in block.items()}
        listed |= {f"encoder.layer.{layer}.layer_scale{n}.lambda1": (width,) for n in (1, 2)}
    for name, shape in weights.items():
        listed |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return listed


def parameters(config: Config, tensors: Tensors, side: int) -> dict[str, Any]:
    """Turns the tensors of `shapes` into the parameters for images of this side."""
    width, projection = config.hidden_size, "embeddings.patch_embeddings.projection"
    positions = tensors["embeddings.position_embeddings"][0]
    grid = positions[1:].reshape(config.image_size // config.patch_size, -1, width)
    patches = resize_bicubic(grid, side // config.patch_size).reshape(-1, width)
    first = tensors["embeddings.cls_token"][0] + positions[0]
    return {
        "patches": {
            "kernel": tensors[f"{projection}.weight"].transpose(2, 3, 1, 0).reshape(-1, width)
        },
        "tokens": np.concatenate([first, patches + tensors[f"{projection}.bias"]]),
        **{f"block{n}": _block(config, tensors, n) for n in range(config.num_hidden_layers)},
        "norm": {"scale": tensors["layernorm.weight"], "bias": tensors["layernorm.bias"]},
    }


def _block(config: Config, tensors: Tensors, layer: int) -> dict[str, Any]:
    """Folds the layer norms' scales and biases, and all other scales, into the dense layers."""

    def tensor(name: str) -> np.ndarray:
        return tensors[f"encoder.layer.{layer}.{name}"]

    def dense(name: str, norm: str = "", scale: Any = 1.0) -> Tensors:
        kernel, bias = tensor(f"{name}.weight").T, tensor(f"{name}.bias")
        if norm:
            bias = bias + np.einsum("i,io->o", tensor(f"{norm}.bias"), kernel)
            kernel = tensor(f"{norm}.weight")[:, None] * kernel
        return {"kernel": kernel * scale, "bias": bias * scale}

    head_size, (mlp_in, mlp_out) = (
        config.hidden_size // config.num_attention_heads,
        config.mlp_layers,
    )
    query = dense("attention.attention.query", "norm1", head_size**-0.5)
    key, value = (dense(f"attention.attention.{name}", "norm1") for name in ("key", "value"))
    return {
        "qkv": jax.tree.map(lambda *parts: np.concatenate(parts, -1), query, key, value),
        "projection": dense("attention.output.dense", scale=tensor("layer_scale1.lambda1")),
        "mlp_in": dense(mlp_in, "norm2"),
        "mlp_out": dense(mlp_out, scale=tensor("layer_scale2.lambda1")),
    }


def resize_bicubic(grid: np.ndarray, side: int) -> np.ndarray:
    """Resizes `[height, width, channels]` to float32 `[side, side, channels]`, as PyTorch does.

    That is Keys' kernel with a = -0.75, repeated edges and no antialiasing. `jax.image.resize`
    and Pillow differ in all three.
    """
    grid, a = grid.astype(np.float32), _BICUBIC_A
    for axis in (1, 0):
        size = grid.shape[axis]
        if size == side:
            continue
        centres = (np.arange(side) + 0.5) * size / side - 0.5
        taps = np.floor(centres).astype(int) + np.arange(-1, 3)[:, None]
        d = np.abs(taps - centres)
        weights = np.where(d < 1, ((a + 2) * d - a - 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2)
        values = np.moveaxis(grid, axis, 0)[taps.clip(0, size - 1)]
        grid = np.moveaxis(np.einsum("ts,tsoc->soc", weights.astype(np.float32), values), 0, axis)
    return grid
