"""Frozen networks that turn images into features: the values of `model.backbone`."""

import dataclasses
import hashlib
import json
from typing import Any

import jax

from agls_jax.errors import InputError
from agls_jax.networks import build, pretrained, vit, weight_files
from agls_jax.networks.resnet import ResNet18
from agls_jax.networks.weight_files import EXAMPLES, Tensors, Weights

_KEY = "model.backbone"
_SIDE = 224


@dataclasses.dataclass(frozen=True)
class Backbone:
    """Pretrained weights, read and checked but on no device.

    Attributes:
      name: the Hugging Face name, or the absolute path.
      revision: the Hugging Face commit; empty for local weights.
      checksum: SHA-256 of the weights and settings that determine the features.
      side: of the images that it takes by default.
      width: the number of features.
    """

    name: str
    revision: str
    checksum: str
    side: int
    width: int
    tensors: Tensors = dataclasses.field(repr=False, compare=False)

    def check_side(self, side: int) -> None:
        """Refuses a `data.image_size` that the network cannot take."""
        raise NotImplementedError

    def variables(self, side: int) -> dict[str, Any]:
        """Returns, as NumPy arrays, what `features` needs for images of this side."""
        raise NotImplementedError

    def features(self, variables: dict[str, Any], images: jax.Array) -> Any:
        """Maps normalised images `[batch, side, side, 3]` to `[batch, width]`."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class _Dinov2(Backbone):
    config: vit.Dinov2Config

    def check_side(self, side: int) -> None:
        patch = self.config.patch_size
        if side < patch or side % patch:
            raise InputError(
                f"data.image_size cannot be {side}: {self.name} cuts images into patches of "
                f"{patch} pixels. Use a multiple, such as {max(round(side / patch), 1) * patch}"
            )

    def variables(self, side: int) -> dict[str, Any]:
        return {"params": vit.parameters(self.config, self.tensors, side)}

    def features(self, variables: dict[str, Any], images: jax.Array) -> Any:
        return vit.VisionTransformer(self.config).apply(variables, images)


class _ResNet18(Backbone):
    def check_side(self, side: int) -> None:
        if side < ResNet18.smallest_image:
            raise InputError(
                f"data.image_size cannot be {side}: {self.name} needs at least "
                f"{ResNet18.smallest_image}, and was trained on {self.side}"
            )

    def variables(self, side: int) -> dict[str, Any]:
        return pretrained.resnet18_variables(self.tensors)

    def features(self, variables: dict[str, Any], images: jax.Array) -> Any:
        # With no gradient, XLA's convolutions are nearly as fast on a CPU, and compile far sooner.
        network = build("resnet18", 1, lowering="grouped")
        return network.apply(variables, images, method="features")


def load(name: str, revision: str = "") -> Backbone:
    """Reads a DINOv2 or a ResNet-18 from a Hugging Face name, a folder or a safetensors file.

    `revision` pins a Hugging Face commit. Weights in its cache are used without the network.
    """
    weights = weight_files.locate(_KEY, name, revision)
    tensors = weights.read()
    if weight_files.RESNET_MARK in tensors:
        tensors = pretrained.select_resnet18(weights, tensors)
        return _ResNet18(
            weights.name, weights.revision, _checksum({}, tensors), _SIDE, 512, tensors
        )
    if weight_files.DINOV2_MARK not in tensors:
        raise InputError(
            f"{_KEY}: {weights.name} is neither a DINOv2 like {EXAMPLES[_KEY]} nor a "
            f"ResNet-18 like {EXAMPLES['model.init']}. For another model, give its "
            "feature vectors as the data"
        )
    config = _read_config(weights)
    expected = "the DINOv2 that its config.json describes"
    tensors = weights.select(tensors, vit.shapes(config), ("encoder.", "embeddings.reg"), expected)
    checksum, patch = _checksum(dataclasses.asdict(config), tensors), config.patch_size
    side = max(min(_SIDE, config.image_size) // patch, 1) * patch
    width = 2 * config.hidden_size
    return _Dinov2(weights.name, weights.revision, checksum, side, width, tensors, config)


def _read_config(weights: Weights) -> vit.Dinov2Config:
    path = weights.beside("config.json")
    try:
        return vit.Dinov2Config.parse(json.loads(path.read_bytes()))
    except FileNotFoundError as error:
        raise InputError(
            f"{_KEY}: there is no file {path}; put the model's config.json beside its weights"
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(f"{_KEY}: cannot use {path} for a DINOv2: {error}") from error


def _checksum(settings: dict[str, Any], tensors: Tensors) -> str:
    """Stored models and cached features hold this, so it must never change."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for key in sorted(tensors):
        digest.update(key.encode())
        digest.update(tensors[key].data)
    return digest.hexdigest()
