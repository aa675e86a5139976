"""Reads a model's saved predictions, whichever framework saved them."""

from agls_jax.predictions.reading import Predictions, ReadOptions, read, read_rivals

__all__ = ["Predictions", "ReadOptions", "read", "read_rivals"]
