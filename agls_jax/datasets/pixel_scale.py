"""Decides which value of an array stands for white."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from agls_jax.datasets.conversion import to_numpy
from agls_jax.errors import InputError

_USUAL = (1, 255, 65535)
_MARGIN = 2e-3  # How far rounding may take a value out of the range from 0 to 1.
_TWELVE_BITS = 4095
_CHUNK = 1024


class White(NamedTuple):
    """The value of white, and whether the array's values could well mean another."""

    value: float
    in_doubt: bool = False


@dataclasses.dataclass(frozen=True)
class PixelScale:
    """What is known about an array's scale before its values are seen.

    Attributes:
      stated: the value of white, if the user gave it.
      setting: what a message calls the way to give it.
      train_type: `array_type` of the train images, if they were an array; `train_white` was theirs.
      predicting: the array may be a single dark image, so its darkness says nothing of its scale.
        A whole data set is never that dark.
      black_and_white: the model's train images had hardly any other shade.
    """

    stated: float | None = None
    setting: str = "data.pixel_scale"
    train_type: str = ""
    train_white: float = 255
    predicting: bool = False
    black_and_white: bool = False

    def __post_init__(self) -> None:
        stated = to_numpy(1 if self.stated is None else self.stated, self.setting, "is no number")
        if stated.dtype.kind not in "uif" or stated.ndim or not 0 < stated < np.inf:
            raise InputError(f"{self.setting} must be a number above 0, not {self.stated!r}")

    def trained_on(self, dtype: np.dtype, white: float) -> Self:
        """The scale for the arrays that go with these train images."""
        return dataclasses.replace(self, train_type=array_type(dtype), train_white=white)

    def white(self, values: np.ndarray, name: str) -> White:
        """Returns the stated scale, or else that of the train images, or else a guess."""
        kind = array_type(values.dtype)
        stated = self._stated_for(kind)
        rescaled = stated is not None or (self.train_type == kind and self.train_white != 255)
        if kind == "uint8" and not rescaled:
            return White(255)
        low, high = float(values.min()), float(values.max())
        if not np.isfinite([low, high]).all():
            raise InputError(f"{name} holds NaN or infinity; replace those values.")
        if stated is not None:
            white, expected = White(stated), f"outside 0 to {self.setting}={stated:g}"
        elif self._follows_training(values, high):
            nearly_black = high <= self.train_white / 254 or self._is_dark(values, high)
            white = White(self.train_white, in_doubt=high > 0 and nearly_black)
            expected = f"outside the train images' 0 to {self.train_white:g}"
        else:
            white, expected = self._guess(values, high), "neither 0 to 1 nor 0 to 255"
        if not -_MARGIN <= low <= high <= (1 + _MARGIN) * white.value:
            fix = (
                "Give the pixels without normalising them: training does that itself."
                if low < -_MARGIN
                else f"Give the value of white as {self.setting}."
            )
            raise InputError(
                f"{name} has values from {low:g} to {high:g}, which is {expected}. {fix}"
            )
        return white

    def _stated_for(self, kind: str) -> float | None:
        """The stated white for an array type. That of deeper arrays is not for 8-bit ones."""
        for_others = not self.predicting and self.train_type not in ("", "uint8")
        if self.stated is None or kind == "bool":
            return None
        return None if kind == "uint8" and (self.stated > 255 or for_others) else float(self.stated)

    def _follows_training(self, values: np.ndarray, high: float) -> bool:
        kind, white = array_type(values.dtype), self.train_white
        if kind != self.train_type:
            return white not in _USUAL and high > 1 + _MARGIN
        if kind != "float":  # Or else one bright image would change the scale of the others.
            return True
        if white > 1 and _is_divided_by_255(values, high):
            return False
        return white not in _USUAL or high <= (1 + _MARGIN) * white

    def _guess(self, values: np.ndarray, high: float) -> White:
        kind = array_type(values.dtype)
        if kind == "uint16":
            return White(65535 if high > 255 or self.predicting else 255, 0 < high <= _TWELVE_BITS)
        if kind == "bool":
            return White(1)
        if kind != "float" or high >= 16:
            return White(255)
        if high == 0 or _is_divided_by_255(values, high):
            return White(1)
        if high <= 1 + _MARGIN:
            return White(255 if self._is_dark(values, high) else 1, in_doubt=True)
        # Rescaled images reach a few units too, so such a data set is left to be refused.
        dark = (self.predicting and high >= 2) or _is_whole(values)
        return White(255 if dark else 1, in_doubt=True)

    def _is_dark(self, values: np.ndarray, high: float) -> bool:
        """Whether floats are just 0 and 1, which may be the darkest two of 256 shades."""
        possible = self.predicting and not self.black_and_white and values.dtype.kind == "f"
        return possible and high <= 1 + _MARGIN and _is_whole(values)


def array_type(dtype: np.dtype) -> str:
    """`uint8`, `uint16`, `bool`, `integer` or `float`: arrays of one type share a scale."""
    if dtype.name in ("uint8", "uint16", "bool"):
        return dtype.name
    return "float" if dtype.kind == "f" else "integer"


def is_black_and_white(mean: tuple[float, ...], std: tuple[float, ...]) -> bool:
    """Whether pixels from 0 to 1 have nearly the variance that only 0 and 1 can give them."""
    return all(s**2 >= 0.8 * m * (1 - m) for m, s in zip(mean, std, strict=True))


def _is_divided_by_255(values: np.ndarray, high: float) -> bool:
    fractions = values.dtype.kind == "f" and high <= 1 + _MARGIN and not _is_whole(values)
    return fractions and _is_whole(values, times=255)


def _is_whole(values: np.ndarray, times: int = 1) -> bool:
    tolerance = times * max(float(np.finfo(values.dtype).eps), 1e-6)
    for start in range(0, len(values), _CHUNK):
        chunk = values[start : start + _CHUNK].astype(np.float32) * times
        if np.abs(chunk - np.rint(chunk)).max() > tolerance:
            return False
    return True
