"""The choices that settle how data is read, where its files leave room for doubt."""

import dataclasses
from typing import Self

from agls_jax.config import DataConfig
from agls_jax.datasets.pixel_scale import PixelScale


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read a source.

    Attributes:
      scale: of the pixels in arrays.
      label_column: in a list of images, a column's name or its number from 1; or "" to find it.
      legacy: read as version 0.1.0 did, for a run that it started: each array's scale is guessed
        on its own, and labels come from neither one-hot columns nor the lists inside a folder.
    """

    scale: PixelScale = dataclasses.field(default_factory=PixelScale)
    label_column: str = ""
    legacy: bool = False

    @classmethod
    def of(cls, config: DataConfig, legacy: bool = False) -> Self:
        return cls(PixelScale(config.pixel_scale), str(config.label_column), legacy)

    def following(self, scale: PixelScale) -> Self:
        """The reading for arrays that come after the train images, which have settled `scale`."""
        scale = dataclasses.replace(scale, stated=self.scale.stated)
        return self if self.legacy else dataclasses.replace(self, scale=scale)
