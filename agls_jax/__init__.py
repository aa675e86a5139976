"""Train deep ensembles with Agreement Guided Label Smoothing, and learn how far to trust them."""

__version__ = "0.1.0"
