"""Train deep ensembles with Agreement Guided Label Smoothing, and learn how far to trust them."""

import importlib
from typing import TYPE_CHECKING, Any

from agls_jax.errors import InputError, Stopped

if TYPE_CHECKING:
    from agls_jax import metrics, posthoc
    from agls_jax.api import fit, load, run
    from agls_jax.audit_api import audit

__version__ = "0.2.0.dev0"
__all__ = ["InputError", "Stopped", "audit", "fit", "load", "metrics", "posthoc", "run"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that auditing predictions never waits for JAX."""
    if name in ("metrics", "posthoc"):
        return importlib.import_module(f"agls_jax.{name}")
    if name == "audit":
        return importlib.import_module("agls_jax.audit_api").audit
    if name in ("fit", "load", "run"):
        return getattr(importlib.import_module("agls_jax.api"), name)
    raise AttributeError(f"module 'agls_jax' has no attribute '{name}'")
