"""The frozen backbones in PyTorch: the tests' reference, and the benchmark's rival."""

import json
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file

MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
STD = torch.tensor([0.229, 0.224, 0.225])[:, None, None]


def prepare(images, side: int) -> torch.Tensor:
    """Turns uint8 `[batch, height, width, 3]` into normalised `[batch, 3, side, side]`."""
    pixels = torch.tensor(images).permute(0, 3, 1, 2) / 255
    return (F.interpolate(pixels, (side, side), mode="bicubic").clamp_(0, 1) - MEAN) / STD


def load(path: str | Path, side: int):
    """Returns the network in a safetensors file, as a function of prepared images of this side."""
    tensors = {name: value.float().clone() for name, value in load_file(path).items()}
    if "conv1.weight" in tensors:
        return ResNet18(tensors)
    return Dinov2(tensors, json.loads(Path(path).with_name("config.json").read_text()), side)


class ResNet18:
    """With channels last, and each batch norm folded into its convolution."""

    def __init__(self, tensors: dict):
        self.layers = {}
        for name in (key.removesuffix(".weight") for key in tensors if tensors[key].ndim == 4):
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            mean, var, scale, bias = (
                tensors[f"{norm}.{leaf}"]
                for leaf in ("running_mean", "running_var", "weight", "bias")
            )
            kernel, bias = torch.nn.utils.fuse_conv_bn_weights(
                tensors[f"{name}.weight"], None, mean, var, 1e-5, scale, bias
            )
            self.layers[name] = kernel.contiguous(memory_format=torch.channels_last), bias

    @torch.inference_mode()
    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        x = self._conv("conv1", images.contiguous(memory_format=torch.channels_last), 2)
        x = F.max_pool2d(x, 3, 2, 1).relu_()
        for at in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
            halves = f"{at}.downsample.0" in self.layers
            y = self._conv(f"{at}.conv2", self._conv(f"{at}.conv1", x, 1 + halves).relu_(), 1)
            x = y.add_(self._conv(f"{at}.downsample.0", x, 2) if halves else x).relu_()
        return x.mean((2, 3))

    def _conv(self, name: str, x: torch.Tensor, stride: int) -> torch.Tensor:
        kernel, bias = self.layers[name]
        return F.conv2d(x, kernel, bias, stride, kernel.shape[-1] // 2)


class Dinov2:
    """Its features are the class token and then the mean patch token."""

    def __init__(self, tensors: dict, config: dict, side: int):
        self.tensors, self.config = tensors, config
        self.registers = self.tensors.get("embeddings.register_tokens")
        positions, patch = self.tensors["embeddings.position_embeddings"], self.config["patch_size"]
        grid = positions[:, 1:].mT.unflatten(2, (self.config["image_size"] // patch, -1))
        grid = F.interpolate(
            grid, side // patch, mode="bicubic", antialias=self.registers is not None
        )
        self.positions = grid.flatten(2).mT.contiguous()
        self.first = self.tensors["embeddings.cls_token"] + positions[:, :1]
        if self.registers is not None:
            self.first = torch.cat([self.first, self.registers], 1)

    @torch.inference_mode()
    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        projection = self._layer("embeddings.patch_embeddings.projection")
        x = F.conv2d(images, *projection, stride=self.config["patch_size"]).flatten(2).mT
        x = torch.cat([self.first.expand(len(x), -1, -1), x + self.positions], 1)
        for layer in range(self.config["num_hidden_layers"]):
            at = f"encoder.layer.{layer}"
            attended = self._attention(f"{at}.attention", self._norm(f"{at}.norm1", x))
            x.addcmul_(attended, self.tensors[f"{at}.layer_scale1.lambda1"])
            mixed = self._mlp(f"{at}.mlp", self._norm(f"{at}.norm2", x))
            x.addcmul_(mixed, self.tensors[f"{at}.layer_scale2.lambda1"])
        x = self._norm("layernorm", x)
        return torch.cat([x[:, 0], x[:, self.first.shape[1] :].mean(1)], 1)

    def _layer(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]

    def _norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        epsilon = self.config.get("layer_norm_eps", 1e-6)
        return F.layer_norm(x, x.shape[-1:], *self._layer(name), epsilon)

    def _attention(self, name: str, x: torch.Tensor) -> torch.Tensor:
        heads = (self.config["num_attention_heads"], -1)
        q, k, v = (
            F.linear(x, *self._layer(f"{name}.attention.{part}"))
            .unflatten(2, heads)
            .transpose(1, 2)
            for part in ("query", "key", "value")
        )
        attended = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return F.linear(attended, *self._layer(f"{name}.output.dense"))

    def _mlp(self, name: str, x: torch.Tensor) -> torch.Tensor:
        if self.config.get("use_swiglu_ffn"):
            gate, hidden = F.linear(x, *self._layer(f"{name}.weights_in")).chunk(2, -1)
            return F.linear(F.silu(gate) * hidden, *self._layer(f"{name}.weights_out"))
        hidden = F.gelu(F.linear(x, *self._layer(f"{name}.fc1")))
        return F.linear(hidden, *self._layer(f"{name}.fc2"))
