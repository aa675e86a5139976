"""ResNet-18's ImageNet weights, converted from PyTorch's names and layout to ours."""

import functools
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from agls_jax.errors import InputError
from agls_jax.networks import build
from agls_jax.networks.weight_files import EXAMPLES, Tensors, Weights, locate

# What ImageNet weights expect of RGB images scaled to [0, 1].
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)

_TORCH_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}


def load(init: str, name: str) -> dict[str, Any]:
    """Returns the variables that `model.init` names; see `locate` and `resnet18_variables`."""
    if name != "resnet18":
        raise InputError(f"model.init works with model.name=resnet18 only, not with {name}")
    weights = locate("model.init", init)
    return resnet18_variables(select_resnet18(weights, weights.read()))


def select_resnet18(weights: Weights, tensors: Tensors) -> Tensors:
    """Returns the tensors of a ResNet-18 without its head, or refuses them."""
    shapes = {
        _torch_key(*path[1:]): shape[::-1]  # Kernels are square.
        for path, shape in _shapes().items()
    }
    expected = f"a timm or torchvision ResNet-18 like {EXAMPLES['model.init']}"
    return weights.select(tensors, shapes, ("layer",), expected)


def resnet18_variables(tensors: Tensors) -> dict[str, Any]:
    """Returns `params` (without the head) and `batch_stats` as NumPy arrays, for RGB images."""
    variables = {}
    for path in _shapes():
        value = tensors[_torch_key(*path[1:])]
        variables[path] = value.transpose(2, 3, 1, 0).copy() if value.ndim == 4 else value
    return traverse_util.unflatten_dict(variables)


@functools.cache
def _shapes() -> dict[tuple[str, ...], tuple[int, ...]]:
    network = build("resnet18", 1, lowering="grouped")
    abstract = jax.eval_shape(lambda: network.init(jax.random.key(0), np.zeros((1, 32, 32, 3))))
    leaves = traverse_util.flatten_dict(abstract)
    return {path: leaf.shape for path, leaf in leaves.items() if path[1] != "head"}


def _torch_key(layer: str, leaf: str) -> str:
    layer = layer.replace("shortcut_bn", "downsample_1").replace("shortcut", "downsample_0")
    return f"{layer.replace('_', '.')}.{_TORCH_LEAVES[leaf]}"
