"""Every config key, with its default and its valid values. docs/configuration.md explains them.

The names of tasks, networks, methods and the like are checked against their own tables.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Literal

import ml_collections

Diversity = Literal["init_order", "diff_init", "diff_order", "diff_data", "all_diff", "folds"]


def _key(default: Any, demand: str, accepts: Callable[[float], bool]) -> Any:
    """A numeric key, or a tuple of numbers, each of which must be as `demand` says."""
    return dataclasses.field(default=default, metadata={"demand": demand, "accepts": accepts})


def _at_least(low: float, default: Any) -> Any:
    return _key(default, f"at least {low}", lambda value: low <= value < math.inf)


def _sized(default: int) -> Any:
    """A count that may be given as None. A task sees the number that `sizing` puts in its place."""
    metadata = _at_least(1, default).metadata | {"sized": True}
    return dataclasses.field(default=default, metadata=metadata)


def _positive(default: Any) -> Any:
    return _key(default, "above 0", lambda value: 0 < value < math.inf)


def _fraction(default: Any) -> Any:
    return _key(default, "at least 0 and below 1", lambda value: 0 <= value < 1)


@dataclasses.dataclass(frozen=True)
class DataConfig:
    source: str = ""
    dir: str = "~/.cache/agls_jax"
    unlabeled: str = ""
    transductive: bool = False
    unlabeled_size: int | None = _at_least(0, None)
    train_size: int | None = _at_least(1, None)
    test_fraction: float = _fraction(0.2)
    calibration_fraction: float = _fraction(0.0)
    image_size: int | None = _at_least(1, None)
    resize: Literal["crop", "stretch"] = "crop"
    augment: bool = False
    flip: bool = True
    skip_unreadable: bool = False
    stream: bool | None = None
    label_column: str | int = ""
    pixel_scale: float | None = _positive(None)
    augmentation: Literal["standard", "light", "strong"] = "standard"
    labels: tuple[str, ...] = dataclasses.field(default=(), metadata={"paths": True})
    test_split: Literal["by_class", "by_content"] = "by_class"
    shifted: tuple[str, ...] = dataclasses.field(default=(), metadata={"paths": True})


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    name: str = "convnet"
    init: str = ""
    dropout: float = _fraction(0.0)
    lowering: str = ""
    widths: tuple[int, ...] = _at_least(1, ())
    backbone: str = ""


@dataclasses.dataclass(frozen=True)
class EnsembleConfig:
    size: int = _at_least(1, 2)
    diversity: Diversity = "init_order"
    members_per_device: int | None = _at_least(1, None)


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    epochs: int = _sized(200)
    stop_when_fit: bool = True
    batch_size: int = _sized(64)
    learning_rate: float = _positive(0.05)
    lr_drop_epochs: tuple[int, ...] = _at_least(1, (50, 100, 150))
    optimizer: str = "sgd"
    momentum: float = _fraction(0.9)
    weight_decay: float | None = _at_least(0, 1e-4)
    dtype: Literal["float32", "bfloat16"] = "float32"
    method: str = "cross_entropy"
    smoothing: float = _fraction(0.05)
    entropy_weight: float = _at_least(0, 0.1)
    mixup_alpha: float = _positive(0.2)
    confidnet_epochs: int = _at_least(1, 30)
    confidnet_tune_epochs: int = _at_least(0, 0)
    schedule: str = "steps"
    warmup_epochs: float = _at_least(0, 0.0)
    balance_classes: bool = False


@dataclasses.dataclass(frozen=True)
class AglsConfig:
    rounds: int = _at_least(0, 10)
    min_epochs: int = _at_least(1, 5)
    max_epochs: int = _sized(100)
    lr_drop_epochs: tuple[int, ...] | None = _at_least(0, (3,))
    agreement: Literal["pairs", "self"] = "pairs"
    keep_baseline: bool = True
    start_from: str = ""
    epsilon: str | float = _key(
        "soft", "a rule, or from 0 to 1", lambda value: isinstance(value, str) or 0 <= value <= 1
    )


@dataclasses.dataclass(frozen=True)
class SelfTrainConfig:
    rounds: int = _at_least(0, 4)


@dataclasses.dataclass(frozen=True)
class CalibrationConfig:
    risk: float = _key(0.1, "between 0 and 1", lambda value: 0 < value < 1)


@dataclasses.dataclass(frozen=True)
class StudyConfig:
    seeds: int = _at_least(1, 3)
    repeats: int = _at_least(1, 1)
    controls: bool = True
    epsilons: tuple[float, ...] = _fraction((0.05, 0.1, 0.2, 0.3))
    learning_rates: tuple[float, ...] = _positive((0.1, 0.05))
    weight_decays: tuple[float, ...] = _at_least(0, (0.0, 1e-4))
    batch_sizes: tuple[int, ...] = _at_least(1, (100, 200))
    methods: tuple[str, ...] = (
        "cross_entropy",
        "entropy",
        "mixup",
        "label_smoothing",
        "confidnet",
        "crl",
    )
    shard: int = _at_least(0, 0)
    num_shards: int = _at_least(1, 1)
    train_sizes: tuple[int, ...] = _at_least(2, ())


@dataclasses.dataclass(frozen=True)
class CheckpointConfig:
    every_seconds: float | None = _at_least(0, None)
    time_limit_minutes: float = _at_least(0, 0.0)


@dataclasses.dataclass(frozen=True)
class Config:
    task: str = "agls"
    seed: int = _key(0, "from 0 to 2**31 - 1", lambda value: 0 <= value < 2**31)
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    ensemble: EnsembleConfig = EnsembleConfig()
    train: TrainConfig = TrainConfig()
    agls: AglsConfig = AglsConfig()
    calibration: CalibrationConfig = CalibrationConfig()
    study: StudyConfig = StudyConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()
    self_train: SelfTrainConfig = SelfTrainConfig()


def get_config() -> ml_collections.ConfigDict:
    """Returns the defaults, for a preset to change. Assigning to an unknown key is an error."""
    return ml_collections.ConfigDict(dataclasses.asdict(Config()), type_safe=False).lock()
