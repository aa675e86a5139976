"""Reads a model's saved predictions, whichever framework saved them."""

from agls_jax.predictions.in_memory import InMemory
from agls_jax.predictions.reading import Predictions, ReadOptions, read, read_rivals

__all__ = ["InMemory", "Predictions", "ReadOptions", "read", "read_rivals"]
