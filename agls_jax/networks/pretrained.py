"""Pretrained ResNet-18 weights, from Hugging Face or a safetensors file in PyTorch's layout."""

import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from safetensors import SafetensorError
from safetensors.numpy import load_file

from agls_jax.errors import InputError
from agls_jax.networks import build

# What ImageNet weights expect of RGB images scaled to [0, 1].
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)

_EXAMPLE = "timm/resnet18.a1_in1k"
_FILE_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")
_TORCH_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}


def load(init: str, name: str) -> dict[str, Any]:
    """Returns `params` (without the head) and `batch_stats` as NumPy arrays, for RGB images.

    `init` is a safetensors file, a folder that holds `model.safetensors`, or a Hugging Face name.
    """
    if name != "resnet18":
        raise InputError(f"model.init works with model.name=resnet18 only, not with {name}")
    tensors = _read(_locate(init))
    refusal = f"model.init: {init} is not a timm or torchvision ResNet-18 like {_EXAMPLE}"

    variables = {}
    for path, shape in _shapes(name).items():
        key = _torch_key(*path[1:])
        if key not in tensors:
            raise InputError(f"{refusal}: it has no '{key}'")
        value = tensors.pop(key).astype(np.float32)
        value = value.transpose(2, 3, 1, 0) if value.ndim == 4 else value
        if value.shape != shape:
            raise InputError(f"{refusal}: its '{key}' has another shape")
        if not np.isfinite(value).all():
            raise InputError(f"model.init: '{key}' in {init} is not finite; use other weights")
        variables[path] = np.ascontiguousarray(value)

    # A deeper ResNet has all the layers of this one, and would load without complaint.
    unused = [k for k in tensors if k.startswith("layer") and not k.endswith("num_batches_tracked")]
    if unused:
        raise InputError(f"{refusal}: it also has '{min(unused)}'")
    return traverse_util.unflatten_dict(variables)


def _locate(init: str) -> Path:
    path = Path(init).expanduser()
    if path.is_dir():
        return path / "model.safetensors"
    if path.exists() or init.endswith(_FILE_SUFFIXES) or not re.fullmatch(r"\w[^/]*/[^/]+", init):
        return path

    from huggingface_hub import hf_hub_download  # slow to import

    try:
        return Path(hf_hub_download(init, "model.safetensors"))
    except Exception as error:  # the hub's own errors, or those of whichever HTTP client it uses
        raise InputError(
            f"model.init: could not fetch {init} from Hugging Face ({type(error).__name__}). "
            "Check the name and the connection, or give the path of its model.safetensors"
        ) from error


def _read(path: Path) -> dict[str, np.ndarray]:
    """Reads the tensors, and drops a prefix such as `module.` that a wrapper gave their names."""
    if not path.is_file():
        raise InputError(
            f"model.init: there is no file {path}; give a safetensors file, "
            f"or a Hugging Face name such as {_EXAMPLE}"
        )
    try:
        tensors = load_file(path)
    except (SafetensorError, OSError, TypeError) as error:
        raise InputError(
            f"model.init: cannot read {path} as safetensors ({error}). "
            "Save a PyTorch model with safetensors.torch.save_model(model, path)"
        ) from error
    first = "layer1.0.conv1.weight"
    prefix = min((key.removesuffix(first) for key in tensors if key.endswith(first)), default="")
    return {key.removeprefix(prefix): value for key, value in tensors.items()}


def _shapes(name: str) -> dict[tuple[str, ...], tuple[int, ...]]:
    network = build(name, 1, lowering="grouped")
    abstract = jax.eval_shape(lambda: network.init(jax.random.key(0), np.zeros((1, 32, 32, 3))))
    leaves = traverse_util.flatten_dict(abstract)
    return {path: leaf.shape for path, leaf in leaves.items() if path[1] != "head"}


def _torch_key(layer: str, leaf: str) -> str:
    layer = layer.replace("shortcut_bn", "downsample_1").replace("shortcut", "downsample_0")
    return f"{layer.replace('_', '.')}.{_TORCH_LEAVES[leaf]}"
