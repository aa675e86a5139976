"""A tiny DINOv2 with random weights, in Hugging Face's files."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from agls_jax.networks import vit

CONFIG = {
    "model_type": "dinov2",
    "hidden_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "mlp_ratio": 2,
    "image_size": 16,
    "patch_size": 4,
}


def write(folder, seed=0, **changes):
    """Writes a backbone of side 16 and 48 features, but for `changes` to its config."""
    config, rng, tensors = CONFIG | changes, np.random.default_rng(seed), {}
    for name, shape in vit.shapes(vit.Dinov2Config.parse(config)).items():
        values = rng.standard_normal(shape, np.float32)
        if name.endswith("weight") and len(shape) > 1:
            tensors[name] = values * values[0].size ** -0.5
        else:
            tensors[name] = 0.2 * values + name.endswith(("weight", "lambda1"))
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "config.json").write_text(json.dumps(config))
    save_file(tensors, Path(folder, "model.safetensors"))
    return folder


def as_dinov2(cache):
    """Hugging Face's cache, with small random weights under DINOv2's name."""
    model, commit = Path(cache, "models--facebook--dinov2-small"), "0" * 40
    sizes = {"hidden_size": 96, "num_hidden_layers": 1, "image_size": 8, "patch_size": 8}
    write(model / "snapshots" / commit, **sizes)
    (model / "refs").mkdir()
    (model / "refs/main").write_text(commit)
    return str(cache)
