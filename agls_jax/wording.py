"""Phrases that messages share."""

from collections.abc import Sequence


def some(names: Sequence[str], most: int = 5) -> str:
    """Lists the first few names and counts the rest."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def count(number: int, noun: str) -> str:
    """For example "1 image", "1,200 images" or "2 classes"."""
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def dimensions(shape: Sequence[int]) -> str:
    """For example "32x32x3"."""
    return "x".join(map(str, shape))
