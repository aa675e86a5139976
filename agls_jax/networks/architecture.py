"""The stored description of a network and of what it reads."""

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp

from agls_jax.datasets.dataset import BackboneSpec

USER_MODULE = "own"


@dataclasses.dataclass(frozen=True)
class InputSpec:
    """What one example is, and how it is prepared for the network.

    Attributes:
      kind: images are uint8 and may be augmented; vectors are float32.
      shape: `(height, width, channels)`, or `(features,)`.
      scale: divides the stored values; 255 for images.
      mean, std: of each channel or feature, after scaling.
      resize: how an image of another size is brought to `shape`: `crop` or `stretch`.
      array_type: the train images' type, such as `uint16` or `float`, if they were an array.
      array_white: the value of white in that array, and so in others of its type.
      backbone: the frozen network that makes the vectors, if the user's examples are images.
    """

    kind: Literal["images", "vectors"]
    shape: tuple[int, ...]
    scale: float
    mean: tuple[float, ...]
    std: tuple[float, ...]
    resize: str = "crop"
    array_type: str = ""
    array_white: float = 255
    backbone: BackboneSpec | None = None

    @property
    def dtype(self) -> str:
        return "uint8" if self.kind == "images" else "float32"

    def normalise(self, inputs: jax.Array) -> jax.Array:
        """Maps stored values `[batch, *shape]` to the float32 that a network reads."""
        scaled = inputs.astype(jnp.float32) / self.scale
        return (scaled - jnp.array(self.mean)) / jnp.array(self.std)


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A network by its `model.name`, or `USER_MODULE`, with its inputs and its classes.

    The other fields are options of `BuiltInNetwork`.
    """

    name: str
    inputs: InputSpec
    class_names: tuple[str, ...]
    dtype: str
    dropout: float
    widths: tuple[int, ...] = ()
    mirror: bool = False
