"""The config: its keys and their defaults, presets, and validation."""

from agls_jax.config.keys import (
    AglsConfig,
    CalibrationConfig,
    CheckpointConfig,
    Config,
    DataConfig,
    EnsembleConfig,
    ModelConfig,
    SelfTrainConfig,
    StudyConfig,
    TrainConfig,
    get_config,
)

__all__ = [
    "AglsConfig",
    "CalibrationConfig",
    "CheckpointConfig",
    "Config",
    "DataConfig",
    "EnsembleConfig",
    "ModelConfig",
    "SelfTrainConfig",
    "StudyConfig",
    "TrainConfig",
    "get_config",
]
