"""DINOv2's vision transformer (Oquab et al., 2023), frozen, from Hugging Face's files."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from agls_jax.networks.bicubic import resize_bicubic
from agls_jax.networks.weight_files import Shapes, Tensors

_MLP_PART = 768
_MODEL_TYPES = ("dinov2", "dinov2_with_registers")
_PROJECTION = "embeddings.patch_embeddings.projection"


@dataclasses.dataclass(frozen=True)
class Dinov2Config:
    """The keys of `config.json` that determine the features, with Hugging Face's defaults."""

    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    mlp_ratio: float = 4.0
    use_swiglu_ffn: bool = False
    layer_norm_eps: float = 1e-6
    image_size: int = 224
    patch_size: int = 14
    num_register_tokens: int = 0

    @classmethod
    def parse(cls, saved: Any) -> "Dinov2Config":
        """Reads the contents of `config.json`. A ValueError says what is wrong with them."""
        if not isinstance(saved, dict) or saved.get("model_type") not in _MODEL_TYPES:
            raise ValueError(f"its model_type is not {' or '.join(_MODEL_TYPES)}")
        for key, only in {"hidden_act": "gelu", "num_channels": 3, "qkv_bias": True}.items():
            if saved.get(key, only) != only:
                raise ValueError(f"its {key} is {saved[key]!r}, and only {only!r} is supported")
        values = {}
        for field in dataclasses.fields(cls):
            kind: Any = field.type
            value = saved.get(field.name, field.default)
            in_range = isinstance(value, kind | int) and 0 <= value < 2**16
            if not in_range or (field.default and not value):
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
    def mlp_parts(self) -> list[range]:
        """The MLP's hidden units, in runs: a CPU is slower at one wider product."""
        units = range(self.mlp_size)
        return [units[start : start + _MLP_PART] for start in units[::_MLP_PART]]

    @property
    def mlp_layers(self) -> tuple[str, str]:
        names = ("weights_in", "weights_out") if self.use_swiglu_ffn else ("fc1", "fc2")
        return f"mlp.{names[0]}", f"mlp.{names[1]}"


class Block(nn.Module):
    """Attention and an MLP, whose constant factors are all in the weights; see `_block`."""

    config: Dinov2Config
    batch: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Maps `[batch * tokens, width]` to the same."""
        config, width = self.config, x.shape[-1]
        heads = (config.num_attention_heads, width // config.num_attention_heads)
        norm = functools.partial(_standardise, epsilon=config.layer_norm_eps)
        qkv = nn.Dense(3 * width, use_bias=False, name="qkv")(norm(x))
        attended = lax.platform_dependent(
            qkv.reshape(self.batch, -1, 3, *heads),
            self.param("query_bias", nn.initializers.zeros, heads),
            cpu=_attend_head_by_head,
            default=_attend_at_once,
        )
        x += nn.Dense(width, name="projection")(attended.reshape(x.shape))

        normed = norm(x)
        for part, units in enumerate(config.mlp_parts):
            hidden = nn.Dense(len(units), name=f"mlp_in{part}")(normed)
            if config.use_swiglu_ffn:
                hidden *= nn.silu(nn.Dense(len(units), name=f"mlp_gate{part}")(normed))
            else:
                hidden *= 0.5 + 0.5 * lax.erf(hidden * 0.5**0.5)  # `nn.gelu` takes the slower erfc.
            x += nn.Dense(width, use_bias=False, name=f"mlp_out{part}")(hidden)
        return x + self.param("mlp_bias", nn.initializers.zeros, (width,))


class VisionTransformer(nn.Module):
    """Its parameters come from `parameters`, for one size of image."""

    config: Dinov2Config

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        """Maps `[batch, side, side, 3]` to the class token and then the mean patch token."""
        config, batch = self.config, len(images)
        width, patch = config.hidden_size, config.patch_size
        grid, first = images.shape[1] // patch, 1 + config.num_register_tokens
        patches = images.reshape(batch, grid, patch, grid, patch * 3).swapaxes(2, 3)
        x = nn.Dense(width, use_bias=False, name="patches")(patches.reshape(batch * grid**2, -1))
        x = jnp.pad(x.reshape(batch, -1, width), ((0, 0), (first, 0), (0, 0)))
        x = (x + self.param("tokens", nn.initializers.zeros, x.shape[1:])).reshape(-1, width)
        for layer in range(config.num_hidden_layers):
            x = Block(config, batch, name=f"block{layer}")(x)
        scale, bias = self.param("norm", nn.initializers.zeros, (2, width))
        x = (_standardise(x, config.layer_norm_eps) * scale + bias).reshape(batch, -1, width)
        return jnp.concatenate([x[:, 0], x[:, first:].mean(1)], -1)


def _standardise(x: jax.Array, epsilon: float) -> jax.Array:
    """Layer norm without `rsqrt`, which on a CPU rounds a batch's last image differently."""
    mean = x.mean(-1, keepdims=True)
    variance = jnp.maximum((x * x).mean(-1, keepdims=True) - mean * mean, 0)
    return (x - mean) * jnp.exp(-0.5 * jnp.log(variance + epsilon))


def _attend_at_once(qkv: jax.Array, query_bias: jax.Array) -> jax.Array:
    """Maps `[batch, tokens, 3, heads, size]` to `[batch, tokens, heads, size]`."""
    query, key, value = jnp.unstack(qkv, axis=2)
    return jax.nn.dot_product_attention(query + query_bias, key, value, scale=1.0)


def _attend_head_by_head(qkv: jax.Array, query_bias: jax.Array) -> jax.Array:
    """The same for a CPU: one head's scores stay in the cache, and nothing is transposed."""
    batch, tokens, _, heads, size = qkv.shape

    def attend(index: jax.Array, attended: jax.Array) -> jax.Array:
        image, head = jnp.divmod(index, heads)
        query, key, value = (qkv[image, :, part, head] for part in range(3))
        scores = (query + query_bias[head]) @ key.T
        weights = jnp.exp(scores - scores.max(1, keepdims=True))
        result = weights @ value / weights.sum(1, keepdims=True)
        return lax.dynamic_update_slice(attended, result[None, :, None], (image, 0, head, 0))

    return lax.fori_loop(
        0, batch * heads, attend, jnp.zeros((batch, tokens, heads, size), qkv.dtype)
    )


def shapes(config: Dinov2Config) -> Shapes:
    """The tensors that are read, under Hugging Face's names."""
    width, patch, (mlp_in, mlp_out) = config.hidden_size, config.patch_size, config.mlp_layers
    block: Shapes = {
        "norm1": (width,),
        "norm2": (width,),
        **{f"attention.attention.{name}": (width, width) for name in ("query", "key", "value")},
        "attention.output.dense": (width, width),
        mlp_in: (config.mlp_size * (1 + config.use_swiglu_ffn), width),
        mlp_out: (width, config.mlp_size),
    }
    listed: Shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + (config.image_size // patch) ** 2, width),
    }
    if config.num_register_tokens:
        listed["embeddings.register_tokens"] = (1, config.num_register_tokens, width)
    layers: Shapes = {_PROJECTION: (width, 3, patch, patch), "layernorm": (width,)}
    for layer in range(config.num_hidden_layers):
        layers |= {f"encoder.layer.{layer}.{name}": shape for name, shape in block.items()}
        listed |= {f"encoder.layer.{layer}.layer_scale{n}.lambda1": (width,) for n in (1, 2)}
    for name, shape in layers.items():
        listed |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return listed


def parameters(config: Dinov2Config, tensors: Tensors, side: int) -> dict[str, Any]:
    """Turns the tensors of `shapes` into the parameters for images of this side."""
    width, cells = config.hidden_size, side // config.patch_size
    positions = tensors["embeddings.position_embeddings"][0]
    grid = positions[1:].reshape(config.image_size // config.patch_size, -1, width)
    tokens = [tensors["embeddings.cls_token"][0] + positions[0]]
    if config.num_register_tokens:  # These were trained with antialiasing, which is JAX's rule.
        tokens.append(tensors["embeddings.register_tokens"][0])
        grid = np.asarray(jax.image.resize(grid, (cells, cells, width), "cubic"))
    else:
        grid = resize_bicubic(grid, cells)
    tokens.append(grid.reshape(-1, width) + tensors[f"{_PROJECTION}.bias"])
    kernel = tensors[f"{_PROJECTION}.weight"].transpose(2, 3, 1, 0)
    return {
        "patches": {"kernel": kernel.reshape(-1, width)},
        "tokens": np.concatenate(tokens),
        **{f"block{n}": _block(config, tensors, n) for n in range(config.num_hidden_layers)},
        "norm": np.stack([tensors["layernorm.weight"], tensors["layernorm.bias"]]),
    }


def _block(config: Dinov2Config, tensors: Tensors, layer: int) -> dict[str, Any]:
    """Folds into each dense layer the scale and bias before it, and the scale after it.

    The keys' bias cancels in the softmax, and the values' passes through it to the projection.
    """

    def tensor(name: str) -> np.ndarray:
        return tensors[f"encoder.layer.{layer}.{name}"]

    def dense(name: str, scale: Any = 1.0, bias: Any = 0.0, after: Any = 1.0) -> Tensors:
        weight = tensor(f"{name}.weight")
        return {
            "kernel": (weight * scale).T * after,
            "bias": ((weight * bias).sum(1) + tensor(f"{name}.bias")) * after,
        }

    norm1, norm2 = ((tensor(f"norm{n}.weight"), tensor(f"norm{n}.bias")) for n in (1, 2))
    scale1, scale2 = (tensor(f"layer_scale{n}.lambda1") for n in (1, 2))
    heads, (mlp_in, mlp_out) = config.num_attention_heads, config.mlp_layers
    query = dense("attention.attention.query", *norm1, after=(heads / config.hidden_size) ** 0.5)
    key, value = (dense(f"attention.attention.{name}", *norm1) for name in ("key", "value"))
    up, down = dense(mlp_in, *norm2), dense(mlp_out, after=scale2)
    block = {
        "qkv": {"kernel": np.hstack([part["kernel"] for part in (query, key, value)])},
        "query_bias": query["bias"].reshape(heads, -1),
        "projection": dense("attention.output.dense", bias=value["bias"], after=scale1),
        "mlp_bias": down["bias"],
    }
    for part, units in enumerate(config.mlp_parts):
        block[f"mlp_out{part}"] = {"kernel": down["kernel"][units]}
        for half, name in enumerate(("gate", "in") if config.use_swiglu_ffn else ("in",)):
            columns = np.add(units, half * config.mlp_size)
            block[f"mlp_{name}{part}"] = {leaf: up[leaf][..., columns] for leaf in up}
    return block
