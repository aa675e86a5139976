"""Presets. Each states what differs from the defaults in `agls_jax.config`."""
