"""The run folder: its files, checkpoints and the returned model."""
