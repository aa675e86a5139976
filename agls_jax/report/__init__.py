"""Plots and pages, made from saved results alone."""

from agls_jax.report.run_report import write_run_report

__all__ = ["write_run_report"]
