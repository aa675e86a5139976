"""Finds and reads safetensors files of PyTorch's weights, on disk or on Hugging Face."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from agls_jax.errors import InputError

EXAMPLES = {"model.init": "timm/resnet18.a1_in1k", "model.backbone": "facebook/dinov2-small"}
# Tensors by which a file's architecture is told.
RESNET_MARK = "layer1.0.conv1.weight"
DINOV2_MARK = "encoder.layer.0.layer_scale1.lambda1"

Tensors = dict[str, np.ndarray]
Shapes = dict[str, tuple[int, ...]]

_WEIGHTS_FILE = "model.safetensors"
_FILE_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")


class Weights(NamedTuple):
    """A safetensors file, and how the user named it.

    Attributes:
      key: the config key that messages name.
      name: the Hugging Face name, or the absolute path of the file or its folder.
      revision: the Hugging Face commit; empty for local weights.
    """

    key: str
    name: str
    revision: str
    path: Path

    def read(self) -> Tensors:
        """Reads the tensors, and drops a prefix such as `module.` that a wrapper gave them."""
        try:
            tensors = load_file(self.path)
        except (SafetensorError, OSError, TypeError, AttributeError) as error:
            fix = (
                "If it is cut off or a Git LFS pointer, download it again. "
                "Save a PyTorch model with safetensors.torch.save_model(model, path)"
            )
            raise InputError(
                f"{self.key}: cannot read {self.path} as safetensors ({error}). "
                + (f"Delete {self.path.resolve()} to fetch it again" if self.revision else fix)
            ) from error
        marks = (RESNET_MARK, DINOV2_MARK)
        prefixes = [key.removesuffix(m) for key in tensors for m in marks if key.endswith(m)]
        prefix = min(prefixes, default="")
        return {key.removeprefix(prefix): value for key, value in tensors.items()}

    def beside(self, file: str) -> Path:
        """Where another file of the same folder or commit is."""
        if self.revision:
            return _fetch(self.key, self.name, self.revision, file)
        return self.path.with_name(file)

    def select(
        self, tensors: Tensors, shapes: Shapes, layers: tuple[str, ...], expected: str
    ) -> Tensors:
        """Returns the tensors that `shapes` lists, in float32.

        Any other whose name starts with one of `layers` is refused, as not of the `expected`
        network: a deeper one has all the same layers, and would load without complaint.
        """
        refusal, selected = f"{self.key}: {self.name} is not {expected}", {}
        for key, shape in shapes.items():
            if key not in tensors:
                raise InputError(f"{refusal}: it has no '{key}'")
            if tensors[key].shape != shape:
                raise InputError(f"{refusal}: its '{key}' has another shape")
            if not jnp.issubdtype(tensors[key].dtype, jnp.floating):
                raise InputError(f"{refusal}: its '{key}' is {tensors[key].dtype}, not floats")
            selected[key] = tensors[key].astype(np.float32, copy=False)
            if not np.isfinite(selected[key]).all():
                raise InputError(
                    f"{self.key}: '{key}' in {self.name} is not finite; use other weights"
                )
        for key in sorted(tensors.keys() - shapes.keys()):
            if key.startswith(layers) and not key.endswith("num_batches_tracked"):
                raise InputError(f"{refusal}: it also has '{key}'")
        return selected


def locate(key: str, name: str, revision: str = "") -> Weights:
    """Finds a safetensors file, a folder's `model.safetensors`, or that of a Hugging Face name."""
    path = Path(os.path.abspath(os.path.expanduser(name)))
    is_path = name.endswith(_FILE_SUFFIXES) or not re.fullmatch(r"\w[^/]*/[^/]+", name)
    if not (is_path or os.path.exists(path)):
        file = _fetch(key, name, revision, _WEIGHTS_FILE)
        return Weights(key, name, file.parent.name, file)
    file = path / _WEIGHTS_FILE if os.path.isdir(path) else path
    if not os.path.isfile(file):
        raise InputError(
            f"{key}: there is no file {file}; give a safetensors file, "
            f"or a Hugging Face name such as {EXAMPLES[key]}"
        )
    return Weights(key, str(path), "", file)


def _fetch(key: str, name: str, revision: str, file: str) -> Path:
    """Returns a file of Hugging Face's cache, where its folder is named after the commit."""
    import huggingface_hub as hub  # slow to import

    pinned = revision or None
    try:
        if isinstance(cached := hub.try_to_load_from_cache(name, file, revision=pinned), str):
            return Path(cached)
        # With no network this fails at once, where a download would retry for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, file, revision=pinned))
        return Path(hub.hf_hub_download(name, file, revision=pinned))
    except Exception as error:  # the hub's own errors, or those of whichever HTTP client it uses
        files = _WEIGHTS_FILE if key == "model.init" else f"config.json and {_WEIGHTS_FILE}"
        raise InputError(
            f"{key}: could not fetch {name} from Hugging Face ({type(error).__name__}). Check the "
            f"name and the connection, or put {files} from https://huggingface.co/{name}/tree/"
            f"{revision or 'main'} in a folder, and set {key} to that folder"
        ) from error
