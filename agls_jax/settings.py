"""What preset files import. Users copy those files, so these names stay here."""

from agls_jax.config.presets import load_preset, presets
from agls_jax.config.validation import flatten, resolve

__all__ = ["flatten", "load_preset", "presets", "resolve"]
